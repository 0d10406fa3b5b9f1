from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

def expect(
    initial: _Floats,
    transitions: _Floats,
    likelihoods: _Floats,
    contexts: NDArray[np.int32],
    symbols: NDArray[np.int32],
    starts: NDArray[np.intp],
) -> tuple[_Floats, _Floats, _Floats, _Floats]: ...
