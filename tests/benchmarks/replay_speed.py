"""Times `eyesup replay` as a whole process, beside python-can merely reading the same log.

    python -m tests.benchmarks.replay_speed [SHARED] [--hours 10]

The long files repeat the real RAV4 minute, and take about 1.5 GB in a temporary folder.
"""

import argparse
import subprocess
import sys
import tempfile
from itertools import islice, product
from pathlib import Path

from cython_core.samples import Signal
from edge.drives import Reading, read_drives
from firmware_bridge.canbus.adapters import import_can
from firmware_bridge.canbus.logs import read_frames
from firmware_bridge.canbus.plan import plan_to_bytes
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.streams import in_time_order, joined
from firmware_bridge.tables.writer import write_table
from tests.drives import Drive

MINUTE_NS = 60_000_000_000
# Without asammdf, whose import would flatter us.
READ_ONLY = (
    "import sys; sys.modules['asammdf'] = None; import can\n"
    "for _ in can.LogReader(sys.argv[1]): pass"
)
# A child's peak memory starts from its parent's, so a small process must stand between.
MEASURE = (
    "import os, sys; pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ,"
    " file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)])\n"
    "_, status, used = os.wait4(pid, 0)\n"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)\n"
    "sys.exit(status != 0)"
)


def measure(*arguments, repeats=1):
    """The least CPU seconds, and the peak memory in MB."""
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    runs = [subprocess.check_output(command, text=True).split() for _ in range(repeats)]
    return min((float(cpu_s), float(memory_mb)) for cpu_s, memory_mb in runs)


def write_candump(path, frames, minutes):
    tails = [(t // 1000, f") can0 {key:03X}#{data.hex()}\n") for t, _, key, data in frames]
    tails = [(f"{us // 10**6}", f".{us % 10**6:06}{tail}") for us, tail in tails if us < 60e6]
    with path.open("w") as file:
        for minute in range(minutes):
            starts = {str(second): f"({60 * minute + second}" for second in range(60)}
            file.write("".join([starts[second] + tail for second, tail in tails]))


def write_long_table(path, samples, minutes):
    signals = sorted(set(samples["signal"].tolist()))
    with write_table(path, list(map(Signal, signals))) as table:
        for minute in range(minutes):
            moved = samples.copy()
            moved["time_ns"] += minute * MINUTE_NS
            table.write(moved)


def report(name, duration_s, path, *options, peer=False, repeats=1):
    cpu_s, memory_mb = measure("-m", "edge", "replay", path, *options, "--json", repeats=repeats)
    line = f"{name:<34}{cpu_s:7.2f} s{duration_s / cpu_s:9,.0f}x real time{memory_mb:6.0f} MB"
    if peer:
        peer_s, _ = measure("-c", READ_ONLY, path, repeats=repeats)
        line += f"   python-can {peer_s:.2f} s, ratio {cpu_s / peer_s:.2f}"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, nargs="?", default=Path("../shared"))
    parser.add_argument("--hours", type=int, default=10)
    arguments = parser.parse_args()
    dbc = arguments.shared / "data/comma2k19-rav4/toyota_new_mc_pt.dbc"
    log, plan = dbc.with_name("drive.log.gz"), load_plan("toyota-rav4", {"main": dbc})
    frames = list(read_frames(log))
    car = next(read_drives([log], Reading(plan))).samples()
    gaze = Drive(60, None, [(30, 4), (45, 1.5)]).as_angles().samples()
    minute = in_time_order(joined([car, gaze]))
    can = import_can()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "plan.json").write_bytes(plan_to_bytes(plan))
        saved, compiled = (
            ("--vehicle", folder / "plan.json"),
            ("--vehicle", "toyota-rav4", "--dbc", dbc),
        )
        report("100-Car table", 7590, arguments.shared / "data/100car/signals.csv.gz", repeats=3)
        report("RAV4 minute, vehicle file", 60, log, *compiled, peer=True, repeats=5)
        report("RAV4 minute, saved plan", 60, log, *saved, peer=True, repeats=5)
        write_candump(folder / "short.log", frames, 10)
        report("candump, 10 min", 600, folder / "short.log", *compiled, peer=True, repeats=3)
        for suffix, minutes in product((".asc", ".blf"), (1, 10)):
            path = folder / f"short{suffix}"
            with can.Logger(path) as writer:
                for message in islice(can.LogReader(folder / "short.log"), minutes * len(frames)):
                    writer(message)
            name = f"{suffix[1:].upper()}, {minutes} min"
            report(name, 60 * minutes, path, *compiled, peer=True, repeats=3)
        for hours in (1, arguments.hours):
            write_candump(folder / "long.log", frames, 60 * hours)
            report(
                f"candump, {hours} h", 3600 * hours, folder / "long.log", *saved, peer=hours == 1
            )
            (folder / "long.log").unlink()
            write_long_table(folder / "long.csv", minute[minute["time_ns"] < MINUTE_NS], 60 * hours)
            report(f"table of 13 signals, {hours} h", 3600 * hours, folder / "long.csv")
        ticks = "--ticks", folder / "ticks.csv"
        report("the same with --ticks", 3600 * hours, folder / "long.csv", *ticks)


if __name__ == "__main__":
    main()
