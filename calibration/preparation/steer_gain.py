"""The steer gain c and each car's straight-ahead angle: yaw rate = c v (angle - straight ahead)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from calibration.estimate import NORMAL_QUANTILE, Estimate, Unidentified
from calibration.preparation.snippets import LEAST_SPEED_MPS
from calibration.preparation.tracks import Track, filled
from cython_core.arrays import Floats, Integers
from cython_core.planner import STEP_S

# Means over half a second average out the sensors' noise and their delays against each other.
_BLOCK_STEPS = 12
_BLOCKS_PER_CLUSTER = 10
_LEAST_BLOCKS = 40
# Speed times angle, in m rad/s. Beyond this the car is turning, and not keeping its lane.
_HARDEST_STEERING = 8.0
_WIDEST_MARGIN = 0.3
_MOST_UNDERSTEER = 0.005
_OTHER_CAR = 0.25
_REAL_CARS_PER_M = (0.002, 0.2)


class SteerGain(NamedTuple):
    gain_per_m: Estimate
    straight_ahead_rad: dict[str, float]
    """By source."""
    usual_speed_mps: float
    """Where `gain_per_m` holds."""
    understeer: float
    other_cars: dict[str, float]
    """The sources whose own gain is clearly another, each with that gain."""

    def model_angle(self, angle_rad: Floats, speed_mps: Floats, source: str) -> Floats:
        """The angle that would turn the model's car, whose gain is constant, as this one turned."""
        relative = _relative_gain(speed_mps, self.understeer, self.usual_speed_mps)
        return (angle_rad - self.straight_ahead_rad[source]) * relative


class _Blocks(NamedTuple):
    speed: Floats
    steering: Floats
    yaw_rate: Floats
    source: Integers


def fit_steer_gain(tracks: Sequence[Track]) -> SteerGain:
    """Robust least squares on the yaw-rate sensor, or else on how the lane's heading changes."""
    sources = sorted({track.source for track in tracks})
    by_sensor = _blocks(tracks, sources, lambda track: _between_steps(track.yaw_rate_radps))
    by_lane = _blocks(tracks, sources, _yaw_rate_in_lane)
    blocks = by_sensor if len(by_sensor.speed) >= _LEAST_BLOCKS else by_lane
    if len(blocks.speed) < _LEAST_BLOCKS:
        raise Unidentified("under 20 s of steering angle with a yaw rate or a lane's heading")
    usual_mps = float(np.median(blocks.speed))
    understeer = _understeer(blocks, usual_mps)
    blocks, by_lane = (_at_usual_gain(one, understeer, usual_mps) for one in (blocks, by_lane))
    gain, steering, residual, weights = _regress(blocks, np.ones(len(blocks.speed)), rounds=10)
    excitation = max(float(weights @ steering**2), 1e-300)
    scores = np.bincount(
        np.arange(len(weights)) // _BLOCKS_PER_CLUSTER, weights * steering * residual
    )
    # The weights follow the residuals, which flattens the loss by this factor.
    flattening = np.mean(weights * (2 * weights - 1)) / np.mean(weights)
    margin = float(NORMAL_QUANTILE * np.linalg.norm(scores) / excitation / flattening)
    if not margin < _WIDEST_MARGIN * abs(gain):
        raise Unidentified("the steering varies too little against the yaw rate's noise")
    if not _REAL_CARS_PER_M[0] < gain < _REAL_CARS_PER_M[1]:
        raise Unidentified(f"it comes out as {gain:.2g} per m: a sign or a unit is wrong")
    # A yaw-rate sensor's bias would pass for an offset of the wheel, so the lane has the say.
    offsets = _offsets(blocks, gain) | _offsets(by_lane, gain)
    return SteerGain(
        Estimate(gain, gain - margin, gain + margin),
        {sources[index]: offset for index, offset in offsets.items()},
        usual_mps,
        understeer,
        {sources[index]: own for index, own in _other_gains(blocks, gain, steering, residual)},
    )


def _other_gains(
    blocks: _Blocks, gain: float, steering: Floats, residual: Floats
) -> list[tuple[int, float]]:
    counts, excitation = np.bincount(blocks.source), np.bincount(blocks.source, steering**2) + 1e-30
    excess = np.bincount(blocks.source, steering * residual) / excitation
    scores = steering * (residual - excess[blocks.source] * steering)
    error = np.sqrt(np.bincount(blocks.source, scores**2)) / excitation
    other = (counts >= _LEAST_BLOCKS) & (abs(excess) > _OTHER_CAR * gain + 3 * error)
    return [(int(index), gain + float(excess[index])) for index in np.flatnonzero(other)]


def _regress(blocks: _Blocks, weights: Floats, rounds: int) -> tuple[float, Floats, Floats, Floats]:
    """The gain, the steering less its offsets, the residuals, and the weights that they earn."""
    for _ in range(rounds):
        steering = _less_offsets(blocks.steering, blocks, weights)
        yaw_rate = _less_offsets(blocks.yaw_rate, blocks, weights)
        gain = float(weights @ (steering * yaw_rate) / max(float(weights @ steering**2), 1e-300))
        residual = yaw_rate - gain * steering
        weights = 1 / (1 + (residual / (5 * np.median(abs(residual)) + 1e-12)) ** 2)
    return gain, steering, residual, weights


def _understeer(blocks: _Blocks, usual_mps: float) -> float:
    """K in a gain that falls as 1 / (1 + K v²), or 0 where that explains next to nothing."""
    weights = _regress(blocks, np.ones(len(blocks.speed)), rounds=3)[3]

    def misfit(understeer: float) -> float:
        residual = _regress(_at_usual_gain(blocks, understeer, usual_mps), weights, rounds=1)[2]
        return float(weights @ residual**2)

    best = minimize_scalar(misfit, bounds=(0, _MOST_UNDERSTEER), options={"xatol": 1e-6})
    return float(best.x) if best.fun < 0.9 * misfit(0) else 0.0


def _relative_gain(speed_mps: Floats, understeer: float, usual_mps: float) -> Floats:
    return (1 + understeer * usual_mps**2) / (1 + understeer * speed_mps**2)


def _at_usual_gain(blocks: _Blocks, understeer: float, usual_mps: float) -> _Blocks:
    relative = _relative_gain(blocks.speed, understeer, usual_mps)
    return blocks._replace(speed=blocks.speed * relative, steering=blocks.steering * relative)


def _between_steps(values: Floats) -> Floats:
    return (values[1:] + values[:-1]) / 2


def _yaw_rate_in_lane(track: Track) -> Floats:
    heading, curvature = (filled(column, track.lane_followed) for column in track.lane.T[1:])
    return np.asarray(np.diff(heading) / STEP_S + (curvature * track.speed_mps)[:-1])


def _blocks(
    tracks: Sequence[Track], sources: list[str], yaw_rate: Callable[[Track], Floats]
) -> _Blocks:
    numbers, parts = {source: number for number, source in enumerate(sources)}, []
    for track in tracks:
        forward = (track.speed_mps >= LEAST_SPEED_MPS) & ~track.reversing
        speed = np.where(forward, track.speed_mps, np.nan)[:-1]
        steps = np.array([speed, speed * _between_steps(track.steering_angle_rad), yaw_rate(track)])
        count = len(speed) // _BLOCK_STEPS
        means = steps[:, : count * _BLOCK_STEPS].reshape(3, count, _BLOCK_STEPS).mean(axis=2)
        parts.append(np.vstack([means, np.full(count, numbers[track.source])]))
    table = np.hstack(parts)
    table = table[:, np.isfinite(table[2]) & (abs(table[1]) < _HARDEST_STEERING)]
    return _Blocks(table[0], table[1], table[2], table[3].astype(np.int64))


def _per_speed(values: Floats, blocks: _Blocks, weights: Floats) -> Floats:
    """Each source's least-squares factor from speed to `values`."""
    weighted = weights * blocks.speed
    total = np.fmax(np.bincount(blocks.source, weighted * blocks.speed), 1e-300)
    return np.asarray(np.bincount(blocks.source, weighted * values) / total)


def _less_offsets(values: Floats, blocks: _Blocks, weights: Floats) -> Floats:
    return values - _per_speed(values, blocks, weights)[blocks.source] * blocks.speed


def _offsets(blocks: _Blocks, gain: float) -> dict[int, float]:
    offsets = _per_speed(
        blocks.steering - blocks.yaw_rate / gain, blocks, np.ones_like(blocks.speed)
    )
    return {int(source): float(offsets[source]) for source in np.unique(blocks.source)}
