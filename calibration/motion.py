"""The lane-keeping model's step, for arrays."""

import numpy as np

from cython_core.arrays import Floats
from cython_core.planner import STEP_S


def step_matrices(speed_mps: Floats, curvature_per_m: Floats, steer_gain: float) -> Floats:
    """For each step, the (3, 5) map from (offset, heading, angle, 1, rate) to the next state."""
    travel = speed_mps * STEP_S
    turn, bend = steer_gain * travel, curvature_per_m * travel
    zero, one = np.zeros_like(travel), np.ones_like(travel)
    rows = [
        [one, travel, travel * turn / 2, -travel * bend / 2, travel * turn * STEP_S / 6],
        [zero, one, turn, -bend, turn * STEP_S / 2],
        [zero, zero, one, zero, one * STEP_S],
    ]
    return np.moveaxis(np.array(rows), -1, 0)


def as_matrices(beliefs: Floats) -> Floats:
    """Beliefs of three numbers as 2x2 covariances."""
    return beliefs[..., [[0, 1], [1, 2]]]
