"""Finds wrong signs and units from the physics that ties one signal to another."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import Indicator, Signal
from edge.doctor.findings import FLIP, Finding

Curve = NDArray[np.float64]
# Each signal on one grid of STEP_S, smoothed; NaN where it is missing.
Curves = Mapping[Signal, Curve]

STEP_S = 0.1
_LEAST_STEPS = 100
_LEAST_SPEED_MPS = 3.0
# Correlations from which a sign, and a ratio, can be trusted.
_SIGN_SHOWS, _RATIO_SHOWS = 0.45, 0.7
_ABOUT_EQUAL = (0.7, 1.45)
_MIX_UPS = {
    "degrees and radians": 180 / math.pi,
    "g and m/s2": 9.80665,
    "km/h and m/s": 3.6,
    "mph and m/s": 1 / 0.44704,
    "km/h and mph": 1.609344,
}


class Relation(NamedTuple):
    """`effect` rises with `cause(curves)`, by a ratio in `ratios` if that is stated.

    A wrong sign is one of the `suspects`'. `mix_ups` are the units that could be confused.
    """

    effect: Signal
    suspects: tuple[Signal, ...]
    cause_name: str
    cause: Callable[[Curves], Curve]
    least_spread: float
    ratios: tuple[float, float] | None = _ABOUT_EQUAL
    mix_ups: tuple[str, ...] = ()


def _rate(curve: Curve, largest: float) -> Curve:
    """Steps, such as a change of lane or of the car ahead, are left out with their surroundings."""
    rate: Curve = np.gradient(curve, STEP_S)
    near_step = np.convolve(np.abs(rate) > largest, np.ones(5), "same") > 0
    return np.where(near_step, np.nan, rate)


def _driving(curves: Curves) -> Curve:
    speed = np.abs(curves[Signal.SPEED])
    return np.where((speed > _LEAST_SPEED_MPS) & ~(curves[Signal.REVERSE] > 0), speed, np.nan)


def _drift(curves: Curves) -> Curve:
    centre = -(curves[Signal.LEFT_LINE] + curves[Signal.RIGHT_LINE]) / 2
    offset = curves[Signal.LANE_OFFSET]
    return _rate(np.where(np.isnan(offset), centre, offset), 1.5)


def _side(curves: Curves) -> Curve:
    indicator = curves[Signal.INDICATOR].round(3)
    return np.select([indicator == Indicator.LEFT, indicator == Indicator.RIGHT], [1, -1], np.nan)


RELATIONS = (
    Relation(
        Signal.ACCELERATION,
        (Signal.ACCELERATION,),
        "the change of speed",
        lambda curves: _rate(_driving(curves), 40),
        0.15,
        mix_ups=("g and m/s2", "km/h and m/s", "mph and m/s", "km/h and mph"),
    ),
    # The steer gain: 1 / (wheelbase x steering ratio), less with speed.
    Relation(
        Signal.YAW_RATE,
        (Signal.STEERING_ANGLE, Signal.YAW_RATE),
        "speed x steering_angle",
        lambda curves: _driving(curves) * curves[Signal.STEERING_ANGLE],
        0.05,
        (0.004, 0.05),
        ("degrees and radians",),
    ),
    Relation(
        Signal.STEERING_RATE,
        (Signal.STEERING_ANGLE, Signal.STEERING_RATE),
        "the change of steering_angle",
        lambda curves: _rate(curves[Signal.STEERING_ANGLE], math.inf),
        0.003,
        (0.3, 3),
        ("degrees and radians",),
    ),
    Relation(
        Signal.YAW_RATE,
        (Signal.LANE_CURVATURE, Signal.YAW_RATE),
        "speed x lane_curvature",
        lambda curves: _driving(curves) * curves[Signal.LANE_CURVATURE],
        0.003,
    ),
    Relation(Signal.YAW_RATE, (Signal.INDICATOR, Signal.YAW_RATE), "indicator", _side, 0.5, None),
    Relation(
        Signal.LANE_HEADING,
        (Signal.LANE_HEADING, Signal.LANE_OFFSET),
        "the drift in the lane / speed",
        lambda curves: _drift(curves) / _driving(curves),
        0.001,
        (0.4, 2.5),
        ("degrees and radians",),
    ),
    Relation(
        Signal.LATERAL_SPEED,
        (Signal.LATERAL_SPEED, Signal.LANE_OFFSET),
        "the drift in the lane",
        _drift,
        0.02,
        (0.4, 2.5),
    ),
    Relation(
        Signal.LEAD_RELATIVE_SPEED,
        (Signal.LEAD_RELATIVE_SPEED,),
        "the change of lead_distance",
        lambda curves: _rate(curves[Signal.LEAD_DISTANCE], 15),
        0.2,
        (0.5, 2),
        ("km/h and m/s", "mph and m/s"),
    ),
    Relation(
        Signal.ACCELERATION,
        (Signal.ACCELERATION, Signal.BRAKE),
        "the release of the brake",
        lambda curves: _driving(curves) * 0 - curves[Signal.BRAKE],
        0.2,
        None,
    ),
    Relation(
        Signal.GAZE_YAW,
        (Signal.GAZE_YAW, Signal.HEAD_YAW),
        "head_yaw",
        lambda curves: curves[Signal.HEAD_YAW],
        0.05,
        None,
    ),
    Relation(
        Signal.GAZE_PITCH,
        (Signal.GAZE_PITCH, Signal.HEAD_PITCH),
        "head_pitch",
        lambda curves: curves[Signal.HEAD_PITCH],
        0.05,
        None,
    ),
)


class Fit(NamedTuple):
    ratio: float
    correlation: float


class RelationCheck:
    """Sums each relation's moments, window by window, so that a sensor's drift does not count."""

    def __init__(self) -> None:
        self._steps = [0] * len(RELATIONS)
        self._moments = np.zeros((len(RELATIONS), 2, 2))

    def add(self, curves: Curves) -> None:
        for index, relation in enumerate(RELATIONS):
            pairs = np.array([relation.cause(curves), curves[relation.effect]])
            pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
            if pairs.size:
                pairs -= pairs.mean(axis=1, keepdims=True)
                self._steps[index] += pairs.shape[1]
                self._moments[index] += pairs @ pairs.T

    def findings(self, present: set[Signal]) -> Iterator[Finding]:
        fits = [(relation, self._fit(index)) for index, relation in enumerate(RELATIONS)]
        wrong = [r for r, fit in fits if fit and fit.correlation < 0]
        # A signal that agrees with another is cleared, unless that would clear all of them.
        cleared = {s for r, fit in fits if fit and fit.correlation > 0 for s in r.suspects}
        for index, (relation, fit) in enumerate(fits):
            if fit is None:
                if self._steps[index]:
                    text = f"{_subject(relation)}: too little movement, or too loose, to check"
                    yield Finding("note", "unchecked", _names(relation.suspects), text)
            elif fit.correlation > 0:
                yield _judge_ratio(relation, fit)
            else:
                suspects = [s for s in relation.suspects if s in present]
                suspects = [s for s in suspects if s not in cleared] or suspects
                blame = {s: sum(s in other.suspects for other in wrong) for s in suspects}
                names = _names(tuple(s for s in suspects if blame[s] == max(blame.values())))
                yield Finding(
                    "problem",
                    "sign",
                    names,
                    f"{' or '.join(names)} has the wrong sign ({_subject(relation)}: "
                    f"r = {fit.correlation:.2f}); {_advice(names)}",
                )

    def _fit(self, index: int) -> Fit | None:
        (causes, product), (_, effects) = self._moments[index]
        steps = self._steps[index]
        if steps < _LEAST_STEPS or causes < steps * RELATIONS[index].least_spread ** 2:
            return None
        correlation = product / math.sqrt(causes * effects) if effects else 0.0
        return Fit(product / causes, correlation) if abs(correlation) >= _SIGN_SHOWS else None


def _judge_ratio(relation: Relation, fit: Fit) -> Finding:
    text = f"{_subject(relation)}: ratio {fit.ratio:.3g}, r = {fit.correlation:.2f}"
    if relation.ratios is None:
        return Finding("ok", "sign", _names(relation.suspects), text)
    low, high = relation.ratios
    # Noise in the cause flattens the fit, by at most the square of the correlation.
    if fit.ratio <= high and fit.ratio / fit.correlation**2 >= low:
        return Finding("ok", "sign and unit", _names(relation.suspects), text)
    off_by = abs(math.log(fit.ratio / math.sqrt(low * high)))
    if fit.correlation < _RATIO_SHOWS and off_by < math.log(10):
        return Finding("ok", "sign", _names(relation.suspects), text)
    misses = {name: abs(off_by - math.log(_MIX_UPS[name])) for name in relation.mix_ups}
    nearest = min(misses, key=misses.__getitem__, default=None)
    hint = "check their units and scales"
    if nearest and misses[nearest] < math.log(high / low) / 2:
        hint = f"are {nearest} mixed up?"
    suspects = relation.suspects + (Signal.SPEED,) * ("speed" in relation.cause_name)
    text = f"{text}, but {low:g} to {high:g} is usual; {hint}"
    return Finding("problem", "unit", _names(suspects), text)


def _subject(relation: Relation) -> str:
    return f"{relation.effect.name.lower()} against {relation.cause_name}"


def _names(signals: tuple[Signal, ...]) -> tuple[str, ...]:
    return tuple(signal.name.lower() for signal in signals)


def _advice(names: tuple[str, ...]) -> str:
    if len(names) > 1:
        return "left and up must be positive in both"
    return "correct its `values`" if names[0] in ("indicator", "brake") else FLIP
