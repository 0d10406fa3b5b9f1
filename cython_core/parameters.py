"""The driver model's parameters. docs/model.md says what each one means."""

import math
from dataclasses import dataclass

from cython_core.limits import require_within


@dataclass(frozen=True)
class Reward:
    """Reward per step: four weights on squares, then the side task's gain and a switch's cost."""

    offset: float
    lateral_speed: float
    steering_angle: float
    steering_rate: float
    off_road: float
    switch: float

    def __post_init__(self) -> None:
        require_within(self, -1e9, 0, "offset", "lateral_speed", "steering_angle")
        require_within(self, -1e9, -1e-9, "steering_rate")
        require_within(self, -100, 100, "off_road")
        require_within(self, -100, 0, "switch")


@dataclass(frozen=True)
class ProcessVariance:
    """Noise added in each step, in m², (m/s)² and rad²."""

    offset: float
    lateral_speed: float
    heading: float

    def __post_init__(self) -> None:
        require_within(self, 0, 1e3, "offset", "lateral_speed", "heading")


@dataclass(frozen=True)
class SensorVariance:
    """How the driver senses the lane, in m² and rad². Zero is exactly; infinite is not at all."""

    offset: float
    heading: float

    def __post_init__(self) -> None:
        require_within(self, 0, math.inf, "offset", "heading")


@dataclass(frozen=True)
class ModelParameters:
    """All that the solver needs to know of a driver and a car. `steer_gain` is per metre."""

    steer_gain: float
    reward: Reward
    process_variance: ProcessVariance
    on_road_variance: SensorVariance
    off_road_variance: SensorVariance

    def __post_init__(self) -> None:
        require_within(self, 1e-6, 10, "steer_gain")
        if math.isinf(self.on_road_variance.offset):
            raise ValueError(
                "on_road_variance.offset must be finite: "
                "a driver who never sees the lane has no steady belief"
            )
