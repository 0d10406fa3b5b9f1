"""The emulated machine's half of arm64_instructions.py: counts, and prints one line of JSON."""

import ctypes
import json
import os
import pickle
import statistics
import struct
from pathlib import Path

from edge.monitor import build_tables, create_monitor
from edge.profile import load_profile

PERF_EVENT_OPEN = 241
TYPE_HARDWARE, INSTRUCTIONS = 0, 1
EXCLUDE_KERNEL, EXCLUDE_HYPERVISOR = 1 << 5, 1 << 6
WORK = Path("/work")


def open_counter():
    flags = EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR
    attributes = struct.pack("IIQ24xQ16x", TYPE_HARDWARE, 64, INSTRUCTIONS, flags)
    arguments = map(ctypes.c_long, (0, -1, -1, 0))
    library = ctypes.CDLL(None, use_errno=True)
    descriptor = library.syscall(ctypes.c_long(PERF_EVENT_OPEN), attributes, *arguments)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "no instruction counter")
    return descriptor


def count_each(counter, function, calls):
    """Each call's instructions, one reading of the counter included, and its result."""
    read, counted = os.read, []
    for first, second in calls:
        before = read(counter, 8)
        result = function(first, second)
        after = read(counter, 8)
        counted.append((int.from_bytes(after, "little") - int.from_bytes(before, "little"), result))
    return counted


def summary(counts):
    return {"calls": len(counts), "median": statistics.median_low(counts), "worst": max(counts)}


def main():
    counter = open_counter()
    peer = ctypes.CDLL(WORK / "peer.so")
    peer.count_solve.argtypes, peer.count_solve.restype = [ctypes.c_int] * 2, ctypes.c_long
    peer.prepare()
    rows = {"dense C peer, one solve": summary([peer.count_solve(counter, n) for n in range(21)])}

    profile = load_profile()
    monitor = create_monitor(profile, tables=build_tables(profile))
    for name, drives in pickle.loads((WORK / "ticks.pickle").read_bytes()).items():
        counted = []
        for drive in drives:
            monitor.reset()
            counted += count_each(counter, monitor.tick, drive)
        rows[f"{name}, every tick"] = summary([count for count, _ in counted])
        rows[f"{name}, mid-glance"] = summary([n for n, result in counted if result.glance_s > 0])
    print("COUNTS", json.dumps(rows))


if __name__ == "__main__":
    main()
