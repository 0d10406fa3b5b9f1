"""One drive's samples, resampled to the model's step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from calibration.preparation.runs import ages
from cython_core.arrays import Flags, Floats, Integers
from cython_core.planner import STEP_S
from cython_core.samples import Indicator, Signal, Zone
from cython_core.signals import KINDS
from firmware_bridge.streams import Samples

_PAUSE_NS = 10 * 10**9
# Rounding in a file must not move a sample to the next step.
_CLOCK_SLACK_S = 1e-3
_LANE_GAP_S = 0.5
# A camera slower than this says too little of the motion between its frames.
SLOWEST_LANE_PERIOD_S = 0.25
_LEAST_LANE_QUALITY = 0.5
_LANE_JUMP_M = 1.5
_LOW, _HIGH = np.array([(KINDS[signal].low, KINDS[signal].high) for signal in Signal]).T


@dataclass(frozen=True)
class Track:
    """Arrays with one row a step. NaN is a missing value."""

    name: str
    source: str
    """The file that it came from, which stands for one car."""
    speed_mps: Floats
    acceleration_mps2: Floats
    yaw_rate_radps: Floats
    steering_angle_rad: Floats
    lane: Floats
    """Offset, heading and curvature, at the steps nearest to the camera's frames."""
    lane_seen: Flags
    lane_period_s: float
    lane_jump: Flags
    gaze_labelled: bool
    """Whether the zones came with the file, and not from the car's classifier."""
    gaze_known: Flags
    away: Flags
    display: NDArray[np.int16]
    """An index into `displays`, whose first name is the empty one of no display."""
    displays: tuple[str, ...]
    indicating: Flags
    reversing: Flags
    assisted: Flags
    warned: Flags

    @property
    def glance_age(self) -> Integers:
        return ages(self.away)

    @property
    def lane_followed(self) -> Flags:
        """Where a camera that is fast enough sees the lane."""
        return self.lane_seen & (self.lane_period_s <= SLOWEST_LANE_PERIOD_S)


def filled(values: Floats, where: Flags) -> Floats:
    """`values` with their gaps interpolated, and NaN outside `where`."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return values
    return np.where(where, np.interp(np.arange(len(values)), known, values[known]), np.nan)


def split_at_pauses(samples: Samples) -> list[Samples]:
    """The stretches of a clip between long silences, which would only fill the grid with NaN."""
    return np.split(samples, np.flatnonzero(np.diff(samples["time_ns"]) > _PAUSE_NS) + 1)


def resample(
    grid: "Grid",
    name: str,
    source: str,
    displays: Sequence[str] = (),
    as_given: bool = False,
    classified: Floats | None = None,
) -> Track:
    """`as_given` takes gaze and lane at their word.

    `classified` is the zone at each step, for a drive that has only directions of gaze.
    """
    speed = grid.interpolated(Signal.SPEED)
    zone = grid.held(Signal.GAZE_ZONE, KINDS[Signal.GAZE_ZONE].timeout_s)
    if classified is not None:
        zone = np.append(classified, classified[-1])[: len(zone)]
    known = np.isfinite(zone) & (zone != Zone.UNKNOWN)
    known &= as_given | (zone != Zone.CLOSED)
    lane, seen, period_s, jump = _lane(grid, speed, as_given)
    indicator = grid.held(Signal.INDICATOR)
    display = np.nan_to_num(grid.held(Signal.DISPLAY) + 1).astype(np.int16)
    return Track(
        name=name,
        source=source,
        speed_mps=speed,
        acceleration_mps2=_acceleration(grid, speed),
        yaw_rate_radps=grid.interpolated(Signal.YAW_RATE),
        steering_angle_rad=grid.interpolated(Signal.STEERING_ANGLE),
        lane=lane,
        lane_seen=seen,
        lane_period_s=period_s,
        lane_jump=jump,
        gaze_labelled=classified is None,
        gaze_known=known,
        away=known & (zone != Zone.ROAD),
        display=display,
        displays=("", *displays, *map(str, range(len(displays), display.max()))),
        indicating=(indicator == Indicator.LEFT) | (indicator == Indicator.RIGHT),
        reversing=grid.held(Signal.REVERSE) > 0,
        assisted=grid.held(Signal.STEERING_ASSIST) > 0,
        warned=grid.held(Signal.WARNING_ACTIVE) > 0,
    )


class Grid:
    """Signals at times a step apart, from the first sample to the last."""

    def __init__(self, samples: Samples) -> None:
        signals = samples["signal"].astype(np.uint8)
        order, counts = np.argsort(signals, kind="stable"), np.bincount(signals, None, len(Signal))
        self._starts = [0, *np.cumsum(counts).tolist()]
        self._times_s = (samples["time_ns"][order] - samples["time_ns"][0]) * 1e-9
        self._values = values = samples["value"][order]
        values[(values < _LOW.repeat(counts)) | (values > _HIGH.repeat(counts))] = np.nan
        steps = round(self._times_s.max() / STEP_S) + 1
        self.times_s: Floats = np.arange(steps) * STEP_S

    def __contains__(self, signal: Signal) -> bool:
        return self._starts[signal] < self._starts[signal + 1]

    def series(self, signal: Signal) -> tuple[Floats, Floats]:
        """The signal's own times and values, with NaN for what is implausible."""
        part = slice(self._starts[signal], self._starts[signal + 1])
        return self._times_s[part], self._values[part]

    def held(self, signal: Signal, timeout_s: float = np.inf, at_s: Floats | None = None) -> Floats:
        at_s = self.times_s if at_s is None else at_s
        times_s, values = self.series(signal)
        if not len(values):
            return np.full(len(at_s), np.nan)
        latest = np.searchsorted(times_s, at_s + _CLOCK_SLACK_S) - 1
        fresh = (latest >= 0) & (at_s - times_s[latest] <= timeout_s)
        return np.where(fresh, values[latest], np.nan)

    def interpolated(self, signal: Signal) -> Floats:
        times_s, values = _valid(*self.series(signal))
        if not len(values):
            return np.full(len(self.times_s), np.nan)
        # Tables of one row a second are common for speed, so allow for a slow, even rate.
        covered = self.covered(
            times_s, max(KINDS[signal].timeout_s, 1.1 * (signal == Signal.SPEED))
        )
        return np.where(covered, np.interp(self.times_s, times_s, values), np.nan)

    def covered(self, times_s: Floats, longest_gap_s: float) -> Flags:
        """The steps that lie at a sample, or between two that are close enough."""
        bounded = np.concatenate([[-np.inf], times_s, [np.inf]])
        after = np.searchsorted(bounded, self.times_s)
        to_next, from_last = bounded[after] - self.times_s, self.times_s - bounded[after - 1]
        at_sample = np.fmin(to_next, from_last) <= STEP_S / 2
        return np.asarray(at_sample | (to_next + from_last <= longest_gap_s))

    def placed(self, times_s: Floats, values: Floats) -> Floats:
        """Each sample at its nearest step, and NaN between."""
        result = np.full(len(self.times_s), np.nan)
        steps = np.rint(times_s / STEP_S).astype(np.int64)
        if (steps[1:] == steps[:-1]).any():
            nearest_last = np.argsort(-abs(times_s - steps * STEP_S), kind="stable")
            steps, values = steps[nearest_last], values[nearest_last]
        result[steps] = values
        return result


def _valid(times_s: Floats, values: Floats) -> tuple[Floats, Floats]:
    finite = np.isfinite(values)
    return times_s[finite], values[finite]


def _acceleration(grid: Grid, speed_mps: Floats) -> Floats:
    """The sensor's, or else the speed's slope, averaged over half a second."""
    measured = grid.interpolated(Signal.ACCELERATION)
    if (missing := np.isnan(measured)).any():
        slope = np.gradient(speed_mps, STEP_S) if len(speed_mps) > 1 else 0
        measured = np.nan_to_num(np.where(missing, slope, measured))
    return np.asarray(uniform_filter1d(measured, 13, mode="nearest"))


def _lane(grid: Grid, speed_mps: Floats, as_given: bool) -> tuple[Floats, Flags, float, Flags]:
    times_s, offset_m = _trusted(grid, *_offset(grid))
    lane = np.column_stack(
        [
            grid.placed(times_s, offset_m),
            grid.placed(*_trusted(grid, *grid.series(Signal.LANE_HEADING))),
            grid.placed(*_trusted(grid, *grid.series(Signal.LANE_CURVATURE))),
        ]
    )
    if np.isnan(lane[:, 1]).all():
        lateral_speed = grid.placed(*_trusted(grid, *grid.series(Signal.LATERAL_SPEED)))
        lane[:, 1] = lateral_speed / np.fmax(speed_mps, 1)
    # Some cameras repeat their last value until the next frame, so count changes and not samples.
    changes_s = times_s if as_given else times_s[1:][np.diff(offset_m) != 0]
    period_s = float(np.median(np.diff(changes_s))) if len(changes_s) > 1 else np.inf
    jump = (abs(np.diff(offset_m)) > _LANE_JUMP_M) & (
        np.diff(times_s) <= KINDS[Signal.LANE_OFFSET].timeout_s
    )
    jumps = np.isfinite(grid.placed(times_s[1:][jump], offset_m[1:][jump]))
    return lane, grid.covered(times_s, _LANE_GAP_S), period_s, jumps


def _offset(grid: Grid) -> tuple[Floats, Floats]:
    """The offset from the lane's centre, or else what the two lines make it."""
    times_s, offset_m = grid.series(Signal.LANE_OFFSET)
    if len(times_s):
        return times_s, offset_m
    times_s, left_m = grid.series(Signal.LEFT_LINE)
    return times_s, -(left_m + grid.held(Signal.RIGHT_LINE, _LANE_GAP_S, times_s)) / 2


def _trusted(grid: Grid, times_s: Floats, values: Floats) -> tuple[Floats, Floats]:
    for signal in (Signal.LANE_QUALITY, Signal.LEFT_LINE_QUALITY, Signal.RIGHT_LINE_QUALITY):
        if signal in grid:
            values = np.where(grid.held(signal, at_s=times_s) < _LEAST_LANE_QUALITY, np.nan, values)
    return _valid(times_s, values)
