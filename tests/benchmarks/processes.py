"""Times whole processes, and makes long inputs for them from the real RAV4 minute."""

import subprocess
import sys
from typing import NamedTuple

from cython_core.samples import Signal
from edge.drives import Reading, read_drives
from firmware_bridge.canbus.logs import read_frames
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.streams import in_time_order, joined
from firmware_bridge.tables.writer import write_table
from tests.drives import Drive

MINUTE_NS = 60_000_000_000
# A child's peak memory starts from its parent's, so a small process must stand between.
MEASURE = """
import os, sys, time
started_s = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(pid, 0)
print(time.perf_counter() - started_s, used.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    """The memory is that of the largest process."""

    wall_s: float
    peak_mb: float


def measure(*arguments, repeats=1):
    """The quickest run of `python ARGUMENTS`."""
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    runs = [subprocess.check_output(command).split() for _ in range(repeats)]
    return min(Cost(*map(float, run)) for run in runs)


class Rav4Minute:
    def __init__(self, shared):
        self.dbc = shared / "data/comma2k19-rav4/toyota_new_mc_pt.dbc"
        self.log = self.dbc.with_name("drive.log.gz")
        self.plan = load_plan("toyota-rav4", {"main": self.dbc})
        self.options = "--vehicle", "toyota-rav4", "--dbc", self.dbc
        self.frames = list(read_frames(self.log))

    def write_candump(self, path, minutes):
        tails = [(t // 1000, f") can0 {key:03X}#{data.hex()}\n") for t, _, key, data in self.frames]
        tails = [(f"{us // 10**6}", f".{us % 10**6:06}{tail}") for us, tail in tails if us < 60e6]
        with path.open("w") as file:
            for minute in range(minutes):
                starts = {str(second): f"({60 * minute + second}" for second in range(60)}
                file.write("".join([starts[second] + tail for second, tail in tails]))
        return path

    def write_table(self, path, minutes):
        """With simulated gaze and head angles at 60 Hz."""
        car = next(read_drives([self.log], Reading(self.plan))).samples()
        gaze = Drive(60, None, [(30, 4), (45, 1.5)]).as_angles().samples()
        samples = in_time_order(joined([car, gaze]))
        samples = samples[samples["time_ns"] < MINUTE_NS]
        with write_table(path, list(map(Signal, sorted(set(samples["signal"].tolist()))))) as table:
            for _ in range(minutes):
                table.write(samples)
                samples["time_ns"] += MINUTE_NS
        return path
