from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from cython_core.arrays import Floats, Integers
from cython_core.planner import Driver

GRADIENT_SIZE: int

class SteeringLoss(IntEnum):
    LIKELIHOOD = 0
    REGRET = 1
    GAP = 2

class GazeLoss(IntEnum):
    IGNORED = 0
    RESTRICTED = 1
    UNRESTRICTED = 2

def snippet_losses(
    driver: Driver,
    rows: Floats,
    starts: Integers,
    first_ages: Integers,
    new_road: NDArray[np.uint8],
    steering: SteeringLoss,
    gaze: GazeLoss,
    best_rows: Floats | None = None,
) -> tuple[Floats, Floats]: ...
def receding_steering_losses(
    driver: Driver,
    rows: Floats,
    starts: Integers,
    first_ages: Integers,
    nodes: Floats,
    corners: NDArray[np.int32],
    shares: Floats,
    steering: SteeringLoss,
) -> tuple[Floats, Floats]: ...
def receding_gaze_losses(
    driver: Driver, nodes: Floats, starts: Integers, counts: Floats | None = None
) -> tuple[Floats, Floats]: ...
