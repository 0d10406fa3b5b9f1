from typing import NamedTuple, Self, final

from cython_core.parameters import ModelParameters

LONGEST_HORIZON: int
LONGEST_GLANCE_TICKS: int

class Solution(NamedTuple):
    srmce_switch_probability: float
    sropt_switch_advantage: float
    steering_feedback: tuple[float, float, float, float]
    steering_feedforward: float
    steering_variance: float

class SolverError(ValueError): ...

@final
class Solver:
    def __new__(cls, parameters: ModelParameters, horizon: int = 50) -> Self: ...
    @property
    def parameters(self) -> ModelParameters: ...
    def belief(self, speed_mps: float, eyes_off_ticks: int = 0) -> tuple[float, float, float]: ...
    def return_probability(
        self,
        speed_mps: float,
        acceleration_mps2: float,
        steer_gain_per_m: float,
        belief: tuple[float, float, float],
    ) -> float: ...
    def solution(
        self,
        speed_mps: float,
        acceleration_mps2: float = 0.0,
        curvature_per_m: float = 0.0,
        eyes_off_ticks: int = 0,
    ) -> Solution: ...
    def threshold_s(self, speed_mps: float, warning_index: float) -> float: ...
