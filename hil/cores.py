"""What the kernel has counted on the cores that the rig may use."""

import os
from pathlib import Path
from typing import NamedTuple


class CoreTimes(NamedTuple):
    """Since boot, summed over the cores. `stolen_s` is what a hypervisor withheld."""

    idle_s: float
    stolen_s: float


def core_times() -> CoreTimes:
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    lines = Path("/proc/stat").read_text(encoding="ascii").splitlines()
    rows = [row for row in map(str.split, lines) if row[0] in names]
    idle, waiting, stolen = (sum(int(row[column]) for row in rows) for column in (4, 5, 8))
    per_s = os.sysconf("SC_CLK_TCK")
    return CoreTimes((idle + waiting) / per_s, stolen / per_s)
