"""Saves every policy's decisions on a drive. Run as a script on both architectures.

Usage: decide.py OUT.npz PLAN-OR-NOTHING FILE...
"""

import platform
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.drives import Reading, read_drives
from edge.monitor import Policy, build_tables, create_monitor
from edge.profile import load_profile
from edge.replay import replay_drive
from firmware_bridge.canbus.vehicle import load_plan

if __name__ == "__main__":
    output, plan, *files = sys.argv[1:]
    profile = load_profile()
    tables = build_tables(profile)
    monitors = {policy.name: create_monitor(profile, policy, tables=tables) for policy in Policy}
    decisions = {name: [] for name in monitors}
    for drive in read_drives(list(map(Path, files)), Reading(load_plan(plan) if plan else None)):
        chunks = list(drive.chunks)
        for name, monitor in monitors.items():
            decisions[name] += replay_drive(monitor, replace(drive, chunks=iter(chunks)))
    joined = {name: np.concatenate(parts) for name, parts in decisions.items()}
    np.savez(output, machine=platform.machine(), **joined)
