"""What arrives of each signal: how often, how regularly and in what range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import Signal
from cython_core.signals import KINDS
from edge.doctor.findings import FLIP, Finding, Level

_BAD_SHARE = 0.05
# A face is often hidden and a lane line often missing; the car's own sensors should not fail.
_ALWAYS_VALID = range(Signal.SPEED, Signal.STEERING_ASSIST + 1)
_NEVER_AT_REST = (Signal.YAW_RATE, Signal.STEERING_ANGLE, Signal.GAZE_YAW, Signal.HEAD_YAW)
_TRACKED = (Signal.GAZE_YAW, Signal.HEAD_YAW)
_ANGLES = ("rad", "radps")
_FASTEST_USUAL_MPS = 70
_SLOWEST_TRACKER_HZ = 4.5
_USUAL_SIGN = {Signal.SPEED: 1, Signal.LEFT_LINE: 1, Signal.RIGHT_LINE: -1}
# A mean this far on the wrong side of zero is more than noise.
_CLEARLY_SIGNED = 0.5


@dataclass
class Arrivals:
    """The range is that of the plausible values. `late_s` sums what gaps exceed the timeout by."""

    signal: Signal
    timeout_s: float
    samples: int = 0
    invalid: int = 0
    implausible: int = 0
    least: float = math.inf
    most: float = -math.inf
    total: float = 0.0
    longest_gap_s: float = 0.0
    late_s: float = 0.0
    _last_ns: int | None = None

    def add(self, times_ns: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        kind = KINDS[self.signal]
        plausible = values[(values >= kind.low) & (values <= kind.high)]
        invalid = int(np.isnan(values).sum())
        self.samples += len(values)
        self.invalid += invalid
        self.implausible += len(values) - invalid - len(plausible)
        self.least = float(plausible.min(initial=self.least))
        self.most = float(plausible.max(initial=self.most))
        self.total += float(np.nansum(values.clip(kind.low, kind.high)))
        self._note_gaps(times_ns)

    def close(self, end_ns: int) -> None:
        """End a drive. A signal that stopped early has a gap until then."""
        if self._last_ns is not None:
            self._note_gaps(np.array([end_ns]))
        self._last_ns = None

    def _note_gaps(self, times_ns: NDArray[np.int64]) -> None:
        first_ns = times_ns[0] if self._last_ns is None else self._last_ns
        gaps_s = np.diff(times_ns, prepend=first_ns) / 1e9
        self.longest_gap_s = max(self.longest_gap_s, float(gaps_s.max()))
        self.late_s += float((gaps_s - self.timeout_s).clip(0).sum())
        self._last_ns = int(times_ns[-1])

    def findings(self, duration_s: float) -> Iterator[Finding]:
        if self.samples:
            yield from self._value_findings()
            yield from self._rate_findings(duration_s)
        elif duration_s > self.timeout_s:
            yield self._finding("problem", "missing", "never arrives")
        else:
            yield self._finding("note", "missing", "has not come yet; listen for longer")

    def _finding(self, level: Level, check: str, text: str) -> Finding:
        name = self.signal.name.lower()
        return Finding(level, check, (name,), f"{name} {text}")

    def _value_findings(self) -> Iterator[Finding]:
        kind = KINDS[self.signal]
        if self.implausible > _BAD_SHARE * self.samples:
            hint = "are degrees taken for radians?" if kind.unit in _ANGLES else "check its unit"
            yield self._finding(
                "problem",
                "unit",
                f"is outside {kind.low:.3g} to {kind.high:.3g} {kind.unit}".rstrip()
                + f" in {self.implausible / self.samples:.0%} of its samples; {hint}",
            )
        elif self.signal == Signal.SPEED and self.most > _FASTEST_USUAL_MPS:
            text = f"reaches {self.most * 3.6:.0f} km/h; are km/h taken for m/s?"
            yield self._finding("note", "unit", text)
        if self.invalid > (_BAD_SHARE if self.signal in _ALWAYS_VALID else 0.9) * self.samples:
            share = self.invalid / self.samples
            yield self._finding(
                "problem", "invalid", f"is marked invalid in {share:.0%} of its samples"
            )
        if self.signal in _NEVER_AT_REST and self.least == self.most and self.samples > 100:
            text = f"never changes from {self.least:.4g}; is it the right signal?"
            yield self._finding("note", "constant", text)
        if self.total * _USUAL_SIGN.get(self.signal, 0) < -_CLEARLY_SIGNED * self.samples:
            yield self._finding(
                "problem", "sign", f"has the wrong sign, as forward and left are positive; {FLIP}"
            )

    def _rate_findings(self, duration_s: float) -> Iterator[Finding]:
        if self.late_s > _BAD_SHARE * duration_s:
            comes_and_goes = Signal.LANE_OFFSET <= self.signal <= Signal.LEAD_RELATIVE_SPEED
            yield self._finding(
                "note" if comes_and_goes else "problem",
                "rate",
                f"is stale for {self.late_s / duration_s:.0%} of the time, with gaps of up to "
                f"{self.longest_gap_s:.2f} s; if that is normal, raise its timeout_s "
                f"from {self.timeout_s:g}",
            )
        elif self.signal in _TRACKED and self.samples < _SLOWEST_TRACKER_HZ * (duration_s - 1):
            yield self._finding(
                "problem", "rate", f"comes at {self.samples / duration_s:.1f} Hz, not 5 or more"
            )
