"""Deadlines and latencies, on the rig's clock."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge.monitor import TICK_NS

DEADLINE_MS = TICK_NS / 1e6
_WINDOW_TICKS = 250


class Spread(NamedTuple):
    p50: float
    p99: float
    max: float

    @classmethod
    def of(cls, values: ArrayLike) -> "Spread":
        """NaN throughout where there are no values."""
        known = (array := np.asarray(values, float))[np.isfinite(array)]
        if not known.size:
            return cls(math.nan, math.nan, math.nan)
        return cls(*np.percentile(known, [50, 99, 100], method="inverted_cdf").tolist())


@dataclass(frozen=True)
class Timing:
    """A tick's latency runs from when it was due to when its status frame reached the rig.

    It missed its deadline if that took over 40 ms, or if no frame came. `wake_ms` and `compute_us`
    are the service's own figures. `jitter_ms` is how far each period lay from the mean.
    `lapses_ns` holds when each late tick, and the first of each run of absent ones, was due.
    """

    due_ns: NDArray[np.int64]
    latencies_ms: NDArray[np.float64]
    misses: int
    lapses_ns: NDArray[np.int64]
    longest_silence_ms: float
    period_ms: float
    jitter_ms: Spread
    wake_ms: Spread
    compute_us: Spread

    @property
    def latency_ms(self) -> Spread:
        return Spread.of(self.latencies_ms)


def measure_timing(ticks: NDArray[Any], end_ns: int) -> Timing:
    """`ticks` has `TICK_FIELDS` and at least one row. The rig listened until `end_ns`."""
    heard_ns, steps = ticks["time_ns"], np.diff(ticks["number"])
    due_ns = _due_times_ns(ticks)
    latencies_ms = (heard_ns - due_ns).clip(0) / 1e6
    late = latencies_ms > DEADLINE_MS
    never_came = max(int(end_ns - due_ns[-1]) // TICK_NS - 1, 0)
    skipped = np.append(steps - 1, never_came)
    misses_ns = np.append(due_ns[late], due_ns[skipped > 0] + TICK_NS)
    periods_ms = np.diff(heard_ns)[steps == 1] / 1e6
    period_ms = float((due_ns[-1] - due_ns[0]) / steps.sum() / 1e6) if len(steps) else math.nan
    return Timing(
        due_ns=due_ns,
        latencies_ms=latencies_ms,
        misses=int(late.sum() + skipped.sum()),
        lapses_ns=np.sort(misses_ns),
        longest_silence_ms=float(np.diff(heard_ns, append=end_ns).max() / 1e6),
        period_ms=period_ms,
        jitter_ms=Spread.of(abs(periods_ms - period_ms)),
        wake_ms=Spread.of(ticks["lateness_us"] / 1e3),
        compute_us=Spread.of(ticks["compute_us"]),
    )


def _due_times_ns(ticks: NDArray[Any]) -> NDArray[np.int64]:
    """When each tick was due, on the rig's clock, which the device's clock drifts against.

    No frame comes early, so the promptest frame of every ten seconds marks the schedule, less the
    delay that the service owns up to for that frame.
    """
    numbers = ticks["number"] - ticks["number"][0]
    admitted_ns = 1e3 * np.nan_to_num(ticks["lateness_us"].astype(float) + ticks["compute_us"])
    lag_ns = ticks["time_ns"] - numbers * TICK_NS - admitted_ns
    count = min(max(len(ticks) // _WINDOW_TICKS, 2), len(ticks))
    windows = np.array_split(np.arange(len(ticks)), count)

    def promptest(lags: NDArray[np.float64]) -> list[int]:
        return [window[lags[window].argmin()] for window in windows]

    marks = promptest(lag_ns)
    # Two marks that happen to lie close together say nothing of the drift.
    apart = max(numbers[marks[-1]] - numbers[marks[0]], numbers[-1] / 4, 1)
    drift_ns = (lag_ns[marks[-1]] - lag_ns[marks[0]]) / apart * numbers
    level_ns = lag_ns - drift_ns
    marks = promptest(level_ns)
    offsets_ns = drift_ns + np.interp(numbers, numbers[marks], level_ns[marks])
    return np.asarray(numbers * TICK_NS + offsets_ns.astype(np.int64))
