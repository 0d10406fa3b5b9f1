"""Scores one clip's warnings against its events. docs/risk.md defines the score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import Signal, Zone
from edge.monitor import TICK_NS, Monitor
from edge.replay import DECISION, Decisions
from firmware_bridge.streams import Samples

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
class Stretch:
    """Unbroken driving, and the rows at which it is scored: each labelled gaze, or each tick."""

    samples: Samples
    first_tick_ns: int
    rows_ns: Times
    row_s: float
    quiet: NDArray[np.bool_]
    # For each event with the driver looking away: its time, and the moving rows of its window.
    windows: list[tuple[int, NDArray[np.intp]]]

    @property
    def quiet_s(self) -> float:
        return float(self.quiet.sum()) * self.row_s

    def score(self, monitor: Monitor) -> Score:
        needed = [*np.flatnonzero(self.quiet)[-1:], *(rows[-1] for _, rows in self.windows)]
        if not needed:
            return Score(0, 0, 0.0, [])
        rows_ns = self.rows_ns[: max(needed) + 1]
        decisions = _decide(monitor, self.samples, self.first_tick_ns, int(rows_ns[-1]))
        active = decisions["stage"][(rows_ns - self.first_tick_ns) // TICK_NS] > 0
        begins = active & ~np.r_[False, active[:-1]]
        begin_rows = np.flatnonzero(begins)
        lead_times_s = []
        for event_ns, rows in self.windows:
            for row in rows[active[rows]][:1]:
                began = begin_rows[np.searchsorted(begin_rows, row, "right") - 1]
                lead_times_s.append(float(event_ns - rows_ns[began]) / 1e9)
        quiet = self.quiet[: len(active)]
        warned_s = float((active & quiet).sum()) * self.row_s
        return Score(len(lead_times_s), int((begins & quiet).sum()), warned_s, lead_times_s)


def prepare(samples: Samples, events_s: Sequence[float], classifier: Monitor) -> Stretch:
    """`classifier` gives the zones of a drive that has directions but no labels."""
    first_ns, last_ns = int(samples["time_ns"][0]), int(samples["time_ns"][-1])
    labels = samples[samples["signal"] == Signal.GAZE_ZONE]
    if len(labels) > 1:
        rows_ns, zones = labels["time_ns"], labels["value"]
    else:
        decisions = _decide(classifier, samples, first_ns, last_ns)
        rows_ns, zones = decisions["time_ns"], decisions["zone"]
    row_s = _period_ns(rows_ns) / 1e9
    moving = _speeds_mps(samples, rows_ns) >= MOVING_MPS
    away = (zones > Zone.ROAD) & (zones < Zone.UNKNOWN)
    quiet, windows = moving.copy(), []
    for event_s in events_s:
        quiet[_rows_between(rows_ns, event_s, BUSY_S)] = False
        window = _rows_between(rows_ns, event_s, WINDOW_S)
        rows = window.start + np.flatnonzero(moving[window])
        if away[rows].sum() * row_s >= LEAST_AWAY_S - 1e-6:
            windows.append((round(event_s * 1e9), rows))
    return Stretch(samples, first_ns, rows_ns, row_s, quiet, windows)


def _decide(monitor: Monitor, samples: Samples, first_ns: int, last_ns: int) -> Decisions:
    decisions = np.empty((last_ns - first_ns) // TICK_NS + 1, DECISION)
    monitor.reset()
    monitor.run(samples, first_ns, decisions)
    return decisions


def _rows_between(rows_ns: Times, event_s: float, span_s: tuple[float, float]) -> slice:
    """Both ends included, to the microsecond."""
    start_ns, end_ns = (round((event_s + shift_s) * 1e9) for shift_s in span_s)
    return slice(*np.searchsorted(rows_ns, [start_ns - 1000, end_ns + 1000]).tolist())


def _period_ns(times_ns: Times) -> float:
    return float(np.median(np.diff(times_ns))) if len(times_ns) > 1 else 0.0


def _speeds_mps(samples: Samples, rows_ns: Times) -> NDArray[np.float64]:
    """The latest speed at each row, or NaN where the next sample is overdue."""
    speeds = samples[samples["signal"] == Signal.SPEED]
    if not len(speeds):
        return np.full(len(rows_ns), np.nan)
    latest = np.searchsorted(speeds["time_ns"], rows_ns, "right") - 1
    age_ns = rows_ns - speeds["time_ns"][latest]
    fresh = (latest >= 0) & (age_ns < max(_period_ns(speeds["time_ns"]), 1e8) - 1000)
    return np.where(fresh, np.abs(speeds["value"][latest]), np.nan)
