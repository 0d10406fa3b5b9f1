from typing import Self, final

from cython_core.arrays import Floats
from cython_core.parameters import ModelParameters, SensorVariance

STEP_S: float

@final
class Driver:
    def __new__(
        cls,
        parameters: ModelParameters,
        soft: bool = True,
        noise_ratio: float = 1.0,
        anchor: SensorVariance | None = None,
        fits_sensing: bool = False,
    ) -> Self: ...
    def policies(self, speed_mps: Floats, curvature_per_m: Floats) -> Floats: ...
    def belief_rewards(self, speed_mps: Floats) -> Floats: ...
    def stepped(self, beliefs: Floats, speed_mps: float, away: bool) -> Floats: ...
    def beliefs(self, speed_mps: Floats, oldest: int) -> Floats: ...

@final
class Planner:
    def __new__(cls, driver: Driver, horizon: int, running: int, oldest: int) -> Self: ...
