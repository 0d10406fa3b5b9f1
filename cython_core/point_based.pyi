from typing import Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.intp]

@final
class Backups:
    def __new__(
        cls,
        first_outcome: _Indices,
        likelihoods: _Floats,
        next_visible: _Indices,
        contexts: _Indices,
        rewards: _Floats,
        visible: _Indices,
        beliefs: _Floats,
    ) -> Self: ...
    def plan(
        self, ahead: _Floats, candidates: _Indices, first_candidate: _Indices
    ) -> NDArray[np.intc]: ...
    def follow(self, ahead: _Floats) -> _Floats: ...
