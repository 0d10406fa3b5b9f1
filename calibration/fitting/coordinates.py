"""The numbers that the optimiser moves, and the profile that they stand for.

Each is scaled so that a change of 1 matters. Weights and precisions are log(1 + size / unit):
logarithmic where they count, yet able to reach zero, which for a precision is "not sensed".
"""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from itertools import compress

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
        self._begun = np.concatenate([astuple(start.reward), [1, 1], variances])
        values = np.concatenate([self._begun[: len(_RANGES)], _inverse(variances)])
        self.origin = np.clip(self._point(values), self.lower, self.upper)

    def mask(self, names: Iterable[str]) -> Flags:
        return np.isin(self.names, list(names))

    def runaway(self, point: Floats, free: Flags) -> list[str]:
        """The free values at a limit that only a loss with no minimum leads to."""
        endless = self.mask([*WEIGHTS, OFF_ROAD, SCALE]) & (point == self.upper)
        endless |= self._linear & (point == self.lower)
        return list(compress(self.names, endless & free))

    def values(self, point: Floats) -> Floats:
        """By name, as a profile has them: sensing as variances."""
        values = self._natural(point)
        return np.concatenate([values[: len(_RANGES)], _inverse(values[len(_RANGES) :])])

    def profile(self, point: Floats) -> Profile:
        """The start, with each value that has moved, and with every display."""
        values = np.where(point != self.origin, self.values(point), self._begun)
        values[:4] = np.fmax(values[:4] * values[7], -1e9)
        pairs = values[len(_RANGES) :].reshape(-1, 2).tolist()
        senses = {d: SensorVariance(*pair) for d, pair in zip(self.displays, pairs, strict=True)}
        return replace(
            self.start,
            reward=Reward(*(values[:6] + 0.0).tolist()),
            off_road_variance=senses.pop("", self.start.off_road_variance),
            displays=self.start.displays | senses,
        )

    def noise_ratio(self, point: Floats) -> float:
        return float(self._natural(point)[6])

    def gradient(self, point: Floats, by_display: Floats) -> Floats:
        """The gradient by coordinates, from the kernels' for each display."""
        values, total = self._natural(point), by_display.sum(axis=0)
        by_value = np.concatenate([total[:7], [total[:4] @ values[:4]], by_display[:, 7:].ravel()])
        by_value[:4] *= values[7]
        return np.asarray(by_value * np.where(self._linear, self._units, values + self._units))

    def _natural(self, point: Floats) -> Floats:
        return np.asarray(self._units * np.where(self._linear, point, np.expm1(point)))

    def _point(self, values: Floats) -> Floats:
        ratios = values / self._units
        return np.asarray(np.where(self._linear, ratios, np.log1p(abs(ratios))))


def _inverse(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(1 / values)
