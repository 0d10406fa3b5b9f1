"""Scores one clip's warnings against its events. docs/risk.md defines the score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calibration.comparison.panel import Panel
from cython_core.samples import Signal, Zone
from edge.drives import Chunk, Drive
from edge.replay import replay_drive
from firmware_bridge.errors import InputError
from firmware_bridge.streams import Samples, joined, picked

MOVING_MPS = 20 / 3.6
WINDOW_S = (-3.0, 1.0)
LEAST_AWAY_S = 1.0
# Time is not quiet from this long before an event until this long after it.
BUSY_S = (-10.0, 300.0)

Times = NDArray[np.int64]


class Score(NamedTuple):
    caught: int
    quiet_warnings: int
    quiet_warned_s: float
    lead_times_s: list[float]


@dataclass(frozen=True)
class Rows:
    """The rows at which a clip is scored: each labelled gaze, or else each tick."""

    times_ns: Times
    row_s: float
    # Bit n is set while the panel's policy n warns.
    warned: NDArray[np.uint32]
    quiet: NDArray[np.bool_]
    # For each event with the driver looking away: its time, and the moving rows of its window.
    windows: list[tuple[int, NDArray[np.intp]]]

    @property
    def quiet_s(self) -> float:
        return np.count_nonzero(self.quiet) * self.row_s

    def score(self, policy: int) -> Score:
        active = self.warned & (1 << policy) != 0
        begin_rows = np.flatnonzero(np.diff(active, prepend=False) & active)
        lead_times_s = []
        for event_ns, rows in self.windows:
            for row in rows[active[rows]][:1]:
                began = begin_rows[np.searchsorted(begin_rows, row, "right") - 1]
                lead_times_s.append(float(event_ns - self.times_ns[began]) / 1e9)
        warned_s = np.count_nonzero(active & self.quiet) * self.row_s
        return Score(len(lead_times_s), int(self.quiet[begin_rows].sum()), warned_s, lead_times_s)


def replay_rows(panel: Panel, drive: Drive, events_s: Sequence[float]) -> Rows:
    kept: dict[Signal, list[Samples]] = {Signal.GAZE_ZONE: [], Signal.SPEED: []}

    def keeping(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            for signal, parts in kept.items():
                wanted = np.flatnonzero(chunk.samples["signal"] == signal)
                parts.append(picked(chunk.samples, wanted))
            yield chunk

    ticked = [
        (decisions["time_ns"].copy(), decisions["zone"].copy())
        for decisions in replay_drive(panel, Drive(drive.clip, keeping(drive.chunks)))
    ]
    rows_ns, zones = map(np.concatenate, zip(*ticked, strict=True))
    warned = np.frombuffer(panel.warned, np.uint32)
    labels = joined(kept.pop(Signal.GAZE_ZONE))
    if len(labels) > 1:
        warned = warned[np.searchsorted(rows_ns, labels["time_ns"], "right") - 1]
        rows_ns, zones = labels["time_ns"], labels["value"]
    row_s = _period_ns(rows_ns) / 1e9
    moving = _speeds_mps(joined(kept.pop(Signal.SPEED)), rows_ns) >= MOVING_MPS
    away = (zones > Zone.ROAD) & (zones < Zone.UNKNOWN)
    quiet, windows = moving.copy(), []
    for event_s in events_s:
        first_s, last_s = rows_ns[0] / 1e9, rows_ns[-1] / 1e9
        if not first_s - BUSY_S[1] <= event_s <= last_s + BUSY_S[1]:
            raise InputError(
                f"the event at {event_s:.3f} s lies far outside "
                f"{f'clip {drive.clip!r:.40}' if drive.clip else 'the drive'}, which runs from "
                f"{first_s:.3f} to {last_s:.3f} s; give events on the drive's own clock"
            )
        quiet[_rows_between(rows_ns, event_s, BUSY_S)] = False
        window = _rows_between(rows_ns, event_s, WINDOW_S)
        rows = window.start + np.flatnonzero(moving[window])
        if away[rows].sum() * row_s >= LEAST_AWAY_S - 1e-6:
            windows.append((round(event_s * 1e9), rows))
    return Rows(rows_ns, row_s, warned, quiet, windows)


def _rows_between(rows_ns: Times, event_s: float, span_s: tuple[float, float]) -> slice:
    """Both ends included, to the microsecond."""
    start_ns, end_ns = (round((event_s + shift_s) * 1e9) for shift_s in span_s)
    return slice(*np.searchsorted(rows_ns, [start_ns - 1000, end_ns + 1000]).tolist())


def _period_ns(times_ns: Times) -> float:
    return float(np.median(np.diff(times_ns))) if len(times_ns) > 1 else 0.0


def _speeds_mps(speeds: Samples, rows_ns: Times) -> NDArray[np.float64]:
    """The latest speed at each row, or NaN where the next sample is overdue."""
    if not len(speeds):
        return np.full(len(rows_ns), np.nan)
    latest = np.searchsorted(speeds["time_ns"], rows_ns, "right") - 1
    age_ns = rows_ns - speeds["time_ns"][latest]
    fresh = (latest >= 0) & (age_ns < max(_period_ns(speeds["time_ns"]), 1e8) - 1000)
    return np.where(fresh, np.abs(speeds["value"][latest]), np.nan)
