"""The numbers that the optimiser moves, and the profile that they stand for.

Each is scaled so that a change of 1 matters. Weights and precisions are log(1 + size / unit):
logarithmic where they count, yet able to reach zero, which for a precision is "not sensed".
"""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace

import numpy as np

from cython_core.arrays import Flags, Floats
from cython_core.parameters import Reward, SensorVariance
from edge.profile import Profile

WEIGHTS = (
    "reward.offset",
    "reward.lateral_speed",
    "reward.steering_angle",
    "reward.steering_rate",
)
OFF_ROAD, SWITCH = "reward.off_road", "reward.switch"
REWARDS = (*WEIGHTS, OFF_ROAD, SWITCH)
NOISE_RATIO = "steering_noise_ratio"
"""The steering's variance as a multiple of the model's. No part of a profile."""
SCALE = "steering_scale"
"""A factor on all four weights, which is all that glances alone show of them."""

# unit, least, most
_RANGES = {
    "reward.offset": (-0.02, 0, -1e6),
    "reward.lateral_speed": (-0.2, 0, -1e6),
    "reward.steering_angle": (-1.0, 0, -1e6),
    "reward.steering_rate": (-0.01, -1e-3, -1e6),
    OFF_ROAD: (0.1, -3, 3),
    SWITCH: (1, -30, 0),
    NOISE_RATIO: (1e-5, 1e-4, 1e4),
    SCALE: (0.002, 1e-5, 1e4),
}
_PRECISION_UNITS = (0.1, 100)
_MOST_PRECISE = (1e4, 1e8)


def sensor_names(display: str) -> tuple[str, str]:
    section = f"displays.{display}" if display else "off_road_variance"
    return f"{section}.offset", f"{section}.heading"


def sensing(profile: Profile, display: str) -> SensorVariance:
    return profile.displays.get(display, profile.off_road_variance)


class Coordinates:
    def __init__(self, start: Profile, displays: Sequence[str]) -> None:
        self.start, self.displays = start, tuple(displays)
        self.sensors = tuple(name for display in displays for name in sensor_names(display))
        self.names = (*_RANGES, *self.sensors)
        # Nobody senses the lane as well when looking away from it.
        best = np.fmin(0.9 * _inverse(np.array(astuple(start.on_road_variance))), _MOST_PRECISE)
        sensors = [(unit, 0, most) for unit, most in zip(_PRECISION_UNITS, best, strict=True)]
        self._units, least, most = np.array([*_RANGES.values(), *sensors * len(displays)]).T
        self._linear = self.mask([OFF_ROAD, SWITCH])
        self.lower, self.upper = self._point(least), self._point(most)
        variances = np.ravel([astuple(sensing(start, display)) for display in displays])
        values = np.concatenate([astuple(start.reward), [1, 1], _inverse(variances)])
        self.origin = np.clip(self._point(values), self.lower, self.upper)

    def mask(self, names: Iterable[str]) -> Flags:
        return np.isin(self.names, list(names))

    def values(self, point: Floats) -> Floats:
        """By name, as a profile has them: sensing as variances."""
        values = self._natural(point)
        return np.concatenate([values[: len(_RANGES)], _inverse(values[len(_RANGES) :])])

    def profile(self, point: Floats) -> Profile:
        """The start, with each value that has moved."""
        moved = point != self.origin
        values = self.values(point)
        rewards = np.where(moved[:6], values[:6], astuple(self.start.reward))
        rewards[:4] = np.fmax(rewards[:4] * (values[7] if moved[7] else 1), -1e9)
        profile = replace(self.start, reward=Reward(*(rewards + 0.0).tolist()))
        for index, display in enumerate(self.displays):
            pair = self._pair(index)
            if moved[pair].any():
                old = astuple(sensing(self.start, display))
                new = SensorVariance(*np.where(moved[pair], values[pair], old).tolist())
                if display:
                    profile = replace(profile, displays=profile.displays | {display: new})
                else:
                    profile = replace(profile, off_road_variance=new)
        # A display that stays as it began must not follow a default that has moved.
        if profile.off_road_variance != self.start.off_road_variance:
            begun = {display: sensing(self.start, display) for display in self.displays if display}
            profile = replace(profile, displays=begun | profile.displays)
        return profile

    def noise_ratio(self, point: Floats) -> float:
        return float(self._natural(point)[6])

    def gradient(self, point: Floats, by_display: Floats) -> Floats:
        """The gradient by coordinates, from the kernels' for each display."""
        values, total = self._natural(point), by_display.sum(axis=0)
        by_value = np.concatenate([total[:7], [total[:4] @ values[:4]], by_display[:, 7:].ravel()])
        by_value[:4] *= values[7]
        return np.asarray(by_value * np.where(self._linear, self._units, values + self._units))

    def _pair(self, index: int) -> slice:
        return slice(len(_RANGES) + 2 * index, len(_RANGES) + 2 * index + 2)

    def _natural(self, point: Floats) -> Floats:
        return np.asarray(self._units * np.where(self._linear, point, np.expm1(point)))

    def _point(self, values: Floats) -> Floats:
        ratios = values / self._units
        return np.where(self._linear, ratios, np.log1p(abs(ratios)))


def _inverse(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(1 / values)
