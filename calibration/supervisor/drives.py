"""Turns drives into logs, by reading back what the car's own tick observed each second."""

from collections.abc import Iterable

import numpy as np

from calibration.supervisor.fitting import Log
from edge.replay import Decisions
from edge.supervisor.driving import DRIVING

_SHIFTS = 4 * np.arange(1 + len(DRIVING.variables), dtype=np.uint32)


def log_of(stretches: Iterable[Decisions]) -> Log:
    """A step for each second in which the car moved and the gaze was known."""
    packed = [part["observation"][part["observation"] != 0] for part in stretches]
    steps = np.concatenate([np.zeros(0, np.uint32), *packed])
    return (steps[:, None] >> _SHIFTS & 15).astype(np.int8) - np.int8(1)
