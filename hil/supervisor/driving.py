"""Driving as a task for the supervisor: the simulator's independent drivers, and the car's tick.

These drivers drift in and out of side tasks, get absorbed in them, and heed warnings less as they
grow annoyed or drowsy. None of that is measured, and no two drivers have the same habits.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from calibration.supervisor.drives import log_of
from cython_core.arrays import Floats
from edge.decision import Stage
from edge.monitor import TICK_NS, build_tables, create_monitor
from edge.profile import load_profile
from edge.supervisor.driving import DRIVING, PHYSIOLOGY
from edge.supervisor.model import Model
from hil.simulation.drive import Drive, Simulation
from hil.simulation.settings import Sensors, Traffic, draw_habits
from hil.supervisor.task import Episodes, Task, rule

DRIVE_S = 600
STRATA = 20
LONG_GLANCE_S = 2.0
RANDOMISED_SHARE = 0.4

_TICKS_A_SECOND = 1_000_000_000 // TICK_NS
_tables = cache(build_tables)


def run_drives(model: Model | None, seeds: range, physiology: bool, tire: bool = True) -> Episodes:
    """Returns are by the hour, from the true glances. Without a model, actions are random."""
    profile = load_profile()
    monitor = create_monitor(replace(profile, supervisor=model), tables=_tables(profile))
    sensors = Sensors(
        "zone",
        _TICKS_A_SECOND,
        lane_camera=False,
        heart_rate=physiology,
        interventions=0 if model else RANDOMISED_SHARE,
    )
    logs, rows = [], []
    for seed in seeds:
        monitor.reset()
        habits = draw_habits(seed, seed // 2 % STRATA, STRATA)
        habits = habits if tire else replace(habits, drowsiness=None)
        drive = Simulation(habits, Traffic(), sensors, seed=seed, monitor=monitor).advance(DRIVE_S)
        logs.append(log_of([drive.decisions]))
        rows.append(_tally(drive))
    hourly = {name: np.array([row[name] for row in rows]) * 3600 / DRIVE_S for name in rows[0]}
    returns: Floats = np.sum([r.weight * hourly[f"{r.name}_s"] for r in DRIVING.rewards], axis=0)
    return Episodes(logs, returns, hourly)


def _tally(drive: Drive) -> dict[str, float]:
    """A second counts towards the highest stage that the driver met in it."""
    lengths_s = np.diff(drive.glances())
    stages = drive.truth["stage"].reshape(-1, _TICKS_A_SECOND).max(1)
    return {
        "long_glance_s": np.maximum(lengths_s - LONG_GLANCE_S, 0).sum(),
        **{f"{s.name.lower()}_s": (stages == s).sum() for s in Stage if s != Stage.SILENT},
        "lane_departures": len(drive.lane_departures()),
    }


TASK = Task(
    structure=DRIVING,
    unit="points an hour",
    physiology=PHYSIOLOGY,
    run=run_drives,
    batch=2 * STRATA,
    logs=240,
    episodes=200,
    rules={"fixed": rule(DRIVING, lambda _: Stage.SILENT)},
)
WITHOUT_DROWSINESS = replace(TASK, run=partial(run_drives, tire=False))
