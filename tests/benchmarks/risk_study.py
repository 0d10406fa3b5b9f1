"""What each part of the risk adds, on the 100-Car conflicts and with the simulated driver.

python -m tests.benchmarks.risk_study ../shared/data/100car
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.comparison.compare import tally
from calibration.comparison.events import read_events
from calibration.comparison.variants import Variant
from edge.drives import read_drives
from edge.monitor import Policy, create_monitor
from edge.profile import load_profile
from hil.simulation.drive import Simulation
from hil.simulation.settings import Habits, Sensors, Traffic
from tests.drives import run, shared_tables, spans_s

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


def monitors():
    profile = load_profile()
    made = {
        name: create_monitor(replace(profile, risk=replace(profile.risk, **changes)))
        for name, changes in PARTS.items()
    }
    timer = create_monitor(profile, Policy.EOR, tables=shared_tables(profile))
    return made | {"2 s timer": timer}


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
    folder, made = Path(sys.argv[1]), monitors()
    variants = [Variant(Policy.DEFAULT, name, True, monitor) for name, monitor in made.items()]
    drives = read_drives([folder / "signals.csv.gz"])
    real = tally(drives, read_events(folder / "conflicts.csv"), variants)
    quiet_h = real.exposure[:, 1].sum() / 3600
    busy, attentive = simulated(made, Habits(), 60), simulated(made, Habits(tasks_per_hour=0), 20)
    for name, (caught, warnings, _) in zip(made, real.counts.sum(axis=0), strict=True):
        count, unwarned, departures = busy[name]
        print(
            f"{name:27} 100-Car: {caught:2.0f} caught, {warnings / quiet_h:4.1f}/h; simulated: "
            f"{unwarned} of {departures} unwarned, {count / 60:.1f}/h, "
            f"attentive {attentive[name][0] / 20:.2f}/h"
        )
