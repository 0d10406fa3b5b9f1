from typing import Self, final

from cython_core.parameters import ModelParameters
from cython_core.solver import Solver

SPEED_RANGE_MPS: tuple[float, float]
ACCELERATION_RANGE_MPS2: tuple[float, float]
STEER_GAIN_RANGE_PER_M: tuple[float, float]

@final
class Tables:
    def __new__(
        cls, parameters: ModelParameters, warning_index: float, stored: bytes | None = None
    ) -> Self: ...
    def __bytes__(self) -> bytes: ...
    @property
    def solver(self) -> Solver: ...
    @property
    def warning_index(self) -> float: ...
    @property
    def worst_error(self) -> float: ...
    @property
    def too_coarse(self) -> bool: ...
    def return_probability(
        self,
        speed_mps: float,
        acceleration_mps2: float,
        steer_gain_per_m: float,
        belief: tuple[float, float, float],
    ) -> float: ...
    def switch_probability(
        self, speed_mps: float, acceleration_mps2: float, eyes_off_ticks: int
    ) -> float: ...
    def threshold_s(self, speed_mps: float, steer_gain_per_m: float) -> float: ...
