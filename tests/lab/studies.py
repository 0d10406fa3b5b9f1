"""Simulated studies whose truth is known, for the tests and for the measured results."""

from dataclasses import astuple, replace

import numpy as np

from calibration.evaluation.policies import RationalDriver, at_display
from calibration.fitting.methods import fit
from cython_core.parameters import Reward, SensorVariance
from edge.profile import load_profile
from firmware_bridge.tables.writer import write_table
from hil.simulation.drive import Simulation
from hil.simulation.settings import Sensors, Traffic
from tests.lab.model_drives import model_drives, road

THESIS = replace(load_profile("thesis"), on_road_variance=SensorVariance(0, 0))
FAR_FROM_THESIS = replace(THESIS, reward=Reward(-3, -1, -60, -30, 0.4, -1))
DISPLAYS = {
    "high": SensorVariance(1.2, np.inf),
    "centre": SensorVariance(3, np.inf),
    "low": SensorVariance(10, np.inf),
}
WITH_DISPLAYS = replace(load_profile("test-track"), displays=DISPLAYS)
# The simulated driver sets off knowing exactly where the car is.
_SETTLING_S = 5


def thesis_drives(count, seed, speed_kmh=50, curvature_per_m=0.0014, profile=THESIS, soft=True):
    """The scenario of thesis 4.5."""
    driver = RationalDriver(profile, receding=False, soft=soft)
    track = road(speed_kmh / 3.6, curvature_per_m)
    return model_drives(driver, track, count, np.random.default_rng(seed))


def fit_as_given(drives, method="exact"):
    return fit(drives, FAR_FROM_THESIS, method, receding=False, sensors=False, cautious=False)


def save(path, drive):
    with write_table(path, list(drive.signals)) as table:
        table.write(drive.samples())
    return path


def reward_error(profile, truth=THESIS):
    return np.mean(abs(np.array(astuple(profile.reward)) / astuple(truth.reward) - 1))


def write_study(path, truth, drives, seconds=25, seed=0, noise=0, speeds_kmh=(50, 130)):
    """The simulator's model driver, who solves afresh at each step, with the speed changing."""
    random, names = np.random.default_rng(seed), list(truth.displays)
    sensors = Sensors("zone", 25, noise=noise, display=0 if names else None)
    with write_table(path, sensors.signals(), clips=True, displays=names) as table:
        for number in range(drives):
            first_kmh = random.uniform(*speeds_kmh)
            speeds = (0, first_kmh), (_SETTLING_S + seconds, first_kmh + random.uniform(-15, 15))
            display = number % len(names) if names else None
            simulation = Simulation(
                at_display(truth, names[display]) if names else truth,
                Traffic(speeds_kmh=speeds, lead_vehicle=False, lane_changes=False),
                replace(sensors, display=display),
                seed=seed * 100_000 + number,
            )
            simulation.advance(_SETTLING_S)
            table.write(simulation.advance(seconds).samples, clip=str(number))
    return path
