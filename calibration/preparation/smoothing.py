"""The car's true motion from its noisy sensors, with the noise of both fitted by EM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from calibration.estimate import NORMAL_QUANTILE, Estimate, Unidentified
from calibration.motion import step_matrices
from calibration.preparation.runs import true_runs, widened
from calibration.preparation.snippets import LEAST_SPEED_MPS
from calibration.preparation.steer_gain import SteerGain
from calibration.preparation.tracks import SLOWEST_LANE_PERIOD_S, Track, filled
from calibration.workers import Workers
from cython_core.arrays import Floats
from cython_core.planner import STEP_S
from cython_core.smoother import smooth

_SHORTEST_STEPS = 50
_LEAST_STEPS = 500
_EM_STEPS = 3
_WIDEST_LOG_MARGIN = 1.0


class _Noise(NamedTuple):
    """Variances of a smoother's three states: before any measurement, and at the least."""

    prior: Floats
    least: Floats
    most_steps: int
    """More would sharpen the fit by less than matters."""


_LANE = _Noise(np.array([4, 1e-2, 1e-4]), np.array([1e-10, 1e-13, 1e-16]), 120_000)
# The wheel takes the same smoother, as an angle and its trend.
_WHEEL = _Noise(np.array([100, 1e-2, 0]), np.array([1e-12, 1e-14, 1e-30]), 20_000)


class _Series(NamedTuple):
    distance: Floats
    push: Floats
    measured: Floats


@dataclass(frozen=True)
class MotionModel:
    steering: SteerGain
    wheel_variances: Floats
    lane_variances: Floats
    process_variance: dict[str, Estimate]
    """Of `offset` and `heading`, where the drives tell them from the camera's noise."""

    def states(self, track: Track) -> Floats:
        """Smoothed offset, heading, steering angle and curvature; NaN where they are unknown."""
        states = np.full((len(track.away), 4), np.nan)
        for part in _stretches(track, self.steering):
            angle = _angle(track, part, self.steering, self.wheel_variances)
            series = _lane_series(track, part, angle, self.steering.gain_per_m.value)
            states[part, [0, 1, 3]] = smooth(*series, self.lane_variances, _LANE.prior)[0]
            states[part, 2] = angle
        return states


def recorded_states(track: Track) -> Floats:
    """As `MotionModel.states`, but just as they were recorded."""
    offset, heading, curvature = (filled(column, track.lane_followed) for column in track.lane.T)
    return np.column_stack([offset, heading, track.steering_angle_rad, curvature])


def fit_motion(tracks: Sequence[Track], steering: SteerGain, workers: Workers) -> MotionModel:
    stretches = [(track, part) for track in tracks for part in _stretches(track, steering)]
    if sum(part.stop - part.start for _, part in stretches) < _LEAST_STEPS:
        raise Unidentified(why_no_lane(tracks))
    wheel = [_wheel_series(t.steering_angle_rad[part]) for t, part in _sample(stretches, _WHEEL)]
    wheel_variances, _ = _fit_variances(wheel, _WHEEL, Workers())
    lane = [
        _lane_series(t, part, _angle(t, part, steering, wheel_variances), steering.gain_per_m.value)
        for t, part in _sample(stretches, _LANE)
    ]
    variances, margins = _fit_variances(lane, _LANE, workers if not workers.client else Workers())
    process = {
        name: Estimate(*(variances[index] * np.exp([0, -margins[index], margins[index]])).tolist())
        for index, name in enumerate(("offset", "heading"))
        if margins[index] < _WIDEST_LOG_MARGIN
    }
    return MotionModel(steering, wheel_variances, variances, process)


def why_no_lane(tracks: Sequence[Track]) -> str:
    periods_s = [track.lane_period_s for track in tracks if np.isfinite(track.lane_period_s)]
    if not periods_s:
        return "no lane offset was recorded"
    if (period_s := np.median(periods_s)) > SLOWEST_LANE_PERIOD_S:
        return f"the lane changes only every {period_s:.1f} s, and 4 frames a second are needed"
    return "under 20 s have both a lane and a steering angle"


def _stretches(track: Track, steering: SteerGain) -> list[slice]:
    usable = track.lane_followed & np.isfinite(track.steering_angle_rad)
    usable &= (track.speed_mps >= LEAST_SPEED_MPS) & ~track.reversing
    usable &= ~widened(track.lane_jump, 12, 12) & (track.source in steering.straight_ahead_rad)
    return [part for part in true_runs(usable) if part.stop - part.start >= _SHORTEST_STEPS]


def _sample(stretches: list[tuple[Track, slice]], noise: _Noise) -> list[tuple[Track, slice]]:
    """About `most_steps`, spread evenly over the study."""
    pieces = [
        (track, slice(start, min(start + 1500, part.stop)))
        for track, part in stretches
        for start in range(part.start, part.stop - _SHORTEST_STEPS + 1, 1500)
    ]
    steps = sum(part.stop - part.start for _, part in pieces)
    return pieces[:: int(np.ceil(steps / noise.most_steps))]


def _wheel_series(angle_rad: Floats) -> _Series:
    measured = np.full((len(angle_rad), 3), np.nan)
    measured[:, 0] = angle_rad
    return _Series(np.ones(len(angle_rad)), np.zeros((len(angle_rad), 2)), measured)


def _angle(track: Track, part: slice, steering: SteerGain, variances: Floats) -> Floats:
    smoothed = smooth(*_wheel_series(track.steering_angle_rad[part]), variances, _WHEEL.prior)[0]
    return steering.model_angle(smoothed[:, 0], track.speed_mps[part], track.source)


def _lane_series(track: Track, part: slice, angle_rad: Floats, steer_gain: float) -> _Series:
    speed_mps, rate = track.speed_mps[part], np.diff(angle_rad, append=angle_rad[-1]) / STEP_S
    steps = step_matrices(speed_mps, np.zeros_like(speed_mps), steer_gain)
    push = steps[:, :2, 2] * angle_rad[:, None] + steps[:, :2, 4] * rate[:, None]
    return _Series(speed_mps * STEP_S, np.ascontiguousarray(push), track.lane[part])


def _expect(series: Sequence[_Series], variances: Floats, prior: Floats) -> Floats:
    """The E step: the loss, then its gradient by each variance's logarithm."""
    results = [smooth(*one, variances, prior)[1:] for one in series]
    return np.asarray(sum(np.append(loss, slope * variances) for loss, slope in results))


def _fit_variances(series: list[_Series], noise: _Noise, workers: Workers) -> tuple[Floats, Floats]:
    """Process variances, then the sensors', and the margin of each one's logarithm.

    EM crawls where a sensor's noise dwarfs the process noise. So after its first steps a
    quasi-Newton method takes over, on the gradient that the same E step gives.
    """
    measured = np.vstack([one.measured for one in series])
    counts = np.r_[[len(measured)] * 3, np.isfinite(measured).sum(axis=0)]
    shares = workers.batches(series)

    def expect(logarithms: Floats) -> tuple[float, Floats]:
        total = np.sum(workers.map(_expect, shares, np.exp(logarithms), noise.prior), axis=0)
        return total[0], total[1:]

    def per_hundred_steps(logarithms: Floats) -> tuple[float, Floats]:
        loss, slope = expect(logarithms)
        return 100 * loss / len(measured), 100 * slope / len(measured)

    changes = [np.diff(column[np.isfinite(column)]) for column in measured.T]
    jitter = np.array([np.quantile(abs(c), 0.9) ** 2 / 5 if len(c) else 0 for c in changes])
    jitter = np.where(counts[3:] > 0, jitter, noise.prior * 1e-5)
    least, most = np.log(np.tile(noise.least, 2)), np.log(np.tile(noise.prior + noise.least, 2))
    point = np.clip(np.log(np.r_[jitter / 10, jitter] + 1e-300), least, most)
    for _ in range(_EM_STEPS):
        growth = 1 - 2 * expect(point)[1] / np.fmax(counts, 1)
        point = np.clip(point + np.log(np.fmax(growth, 1e-3)), least, most)
    point = minimize(
        per_hundred_steps,
        point,
        jac=True,
        method="SLSQP",
        bounds=Bounds(least, most),
        options={"ftol": 1 / len(measured), "maxiter": 200},
    ).x
    slope = expect(point)[1]
    hessian = np.array([expect(point + step)[1] - slope for step in 0.01 * np.eye(6)]) / 0.01
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    return np.exp(point), NORMAL_QUANTILE * np.sqrt(axes**2 @ (1 / np.fmax(curvatures, 0.01)))
