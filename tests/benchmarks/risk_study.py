"""What each part of the risk adds, on the 100-Car conflicts and with the simulated driver.

python -m tests.benchmarks.risk_study ../shared/data/100car
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.comparison.compare import tally
from calibration.comparison.events import read_events
from calibration.comparison.variants import variants_of
from edge.drives import read_drives
from edge.monitor import Policy, create_monitor
from edge.profile import load_profile
from hil.simulation.drive import Simulation
from hil.simulation.settings import Habits, Sensors, Traffic
from tests.drives import run, spans_s

PARTS = {
    "default": {},
    "without lane": {"lane_chance": 1},
    "without headway": {"headway_chance": 1},
    "without either": {"lane_chance": 1, "headway_chance": 1},
    "without the lead's braking": {"lead_braking_mps2": 0},
    "without the zone's weight": {"side_glance_weight": 1},
}
# The design was chosen on seeds below 100.
FIRST_SEED = 100


def setups():
    profile = load_profile()
    made = {
        name: (Policy.DEFAULT, replace(profile, risk=replace(profile.risk, **changes)))
        for name, changes in PARTS.items()
    }
    return made | {"2 s timer": (Policy.EOR, profile)}


def real(folder, policy, profile):
    """The conflicts caught, and the warnings an hour in quiet time."""
    variants = [variant for variant in variants_of(policy, profile) if variant.as_set]
    drives, events = read_drives([folder / "signals.csv.gz"]), read_events(folder / "conflicts.csv")
    result = tally(drives, events, create_monitor(profile), variants)
    ((caught, warnings, _),) = result.counts.sum(axis=0)
    return caught, warnings / result.exposure[:, 1].sum() * 3600


def simulated(monitors, habits, hours):
    """By name: warnings, departures unwarned from 3 to 0.7 s before them, and all departures.

    Every monitor watches the same drives, whose driver hears none of them.
    """
    counts = {name: np.zeros(3, int) for name in monitors}
    for seed in range(FIRST_SEED, FIRST_SEED + hours):
        drive = Simulation(habits, Traffic(), Sensors(), seed=seed).advance(3600)
        ticks = np.round(drive.lane_departures()[:, 0] * 25).astype(int)
        for name, monitor in monitors.items():
            monitor.reset()
            stage = run(monitor, drive.samples, 3600)["stage"]
            unwarned = sum(not stage[max(tick - 75, 0) : tick - 17].any() for tick in ticks)
            counts[name] += len(spans_s(stage)), unwarned, len(ticks)
    return counts


if __name__ == "__main__":
    made = {name: create_monitor(profile, policy) for name, (policy, profile) in setups().items()}
    busy, attentive = simulated(made, Habits(), 60), simulated(made, Habits(tasks_per_hour=0), 20)
    for name, setup in setups().items():
        caught, per_hour = real(Path(sys.argv[1]), *setup)
        count, unwarned, departures = busy[name]
        print(
            f"{name:27} 100-Car: {caught:2.0f} caught, {per_hour:4.1f}/h; simulated: "
            f"{unwarned} of {departures} unwarned, {count / 60:.1f}/h, "
            f"attentive {attentive[name][0] / 20:.2f}/h"
        )
