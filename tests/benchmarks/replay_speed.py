"""Times `eyesup replay` as a whole process, beside python-can merely reading the same log.

python -m tests.benchmarks.replay_speed
"""

import tempfile
from itertools import islice, product
from pathlib import Path

from firmware_bridge.canbus.adapters import import_can
from tests.benchmarks.processes import Rav4Minute, measure
from tests.conftest import SHARED

# Without asammdf, whose import would flatter us.
READ_ONLY = (
    "import sys; sys.modules['asammdf'] = None; import can\n"
    "for _ in can.LogReader(sys.argv[1]): pass"
)


def report(name, path, *options, repeats=5):
    ours = measure("-m", "edge", "replay", path, *options, "--json", repeats=repeats)
    peer = measure("-c", READ_ONLY, path, repeats=repeats)
    ratio = ours.wall_s / peer.wall_s
    print(f"| {name} | {ours.wall_s:.2f} s | {peer.wall_s:.2f} s | {ratio:.2f} |", flush=True)


def main(folder):
    rav4, can = Rav4Minute(SHARED), import_can()
    report("candump, 1 min, gzipped", rav4.log, *rav4.options)
    long_log = rav4.write_candump(folder / "long.log", 10)
    report("candump, 10 min", long_log, *rav4.options)
    for suffix, minutes in product((".asc", ".blf"), (1, 10)):
        path = folder / f"drive{suffix}"
        with can.Logger(path) as writer:
            for message in islice(can.LogReader(long_log), minutes * len(rav4.frames)):
                writer(message)
        report(f"{suffix[1:].upper()}, {minutes} min", path, *rav4.options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
