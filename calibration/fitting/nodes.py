"""The grid of situations at which a receding-horizon policy is solved."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cython_core.arrays import Floats

_SPEED_RATIO = 1.06
_SLOWEST_MPS = 1.0
_ACCELERATION_STEP_MPS2 = 1.0
_ACCELERATION_STEPS = 6
_COLUMNS = 2 * _ACCELERATION_STEPS + 2


class Blend(NamedTuple):
    """Step i lies among the four `nodes[corners[i]]`, and takes `shares[i]` of each."""

    nodes: Floats
    """Speed and acceleration."""
    corners: NDArray[np.int32]
    shares: Floats


def blend(speed_mps: Floats, acceleration_mps2: Floats) -> Blend:
    """Bilinear in log speed and acceleration, over only those nodes that the steps touch."""
    row = np.log(np.fmax(speed_mps / _SLOWEST_MPS, 1)) / np.log(_SPEED_RATIO)
    column = acceleration_mps2 / _ACCELERATION_STEP_MPS2 + _ACCELERATION_STEPS
    (faster, row), (harder, column) = np.modf(row), np.modf(column.clip(0, _COLUMNS - 2))
    shares = np.column_stack(
        [(1 - faster) * (1 - harder), (1 - faster) * harder, faster * (1 - harder), faster * harder]
    )
    offsets = np.array([0, 1, _COLUMNS, _COLUMNS + 1], np.int32)
    keys = (row * _COLUMNS + column).astype(np.int32)[:, None] + offsets * (shares > 0)
    used = np.bincount(keys.ravel()) > 0
    rows, columns = np.divmod(np.flatnonzero(used), _COLUMNS)
    nodes = np.column_stack(
        [
            _SLOWEST_MPS * _SPEED_RATIO**rows,
            (columns - _ACCELERATION_STEPS) * _ACCELERATION_STEP_MPS2,
        ]
    )
    return Blend(nodes, (np.cumsum(used, dtype=np.int32) - 1)[keys], shares)
