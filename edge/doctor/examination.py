"""Runs every check over drives, with flat memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import Signal
from cython_core.signals import KINDS
from edge.doctor.arrivals import Arrivals
from edge.doctor.findings import Finding
from edge.doctor.relations import STEP_S, Curve, RelationCheck
from edge.doctor.sight import SightCheck
from edge.drives import Chunk
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.streams import Samples, joined, picked

_STEP_NS = round(STEP_S * 1e9)
_WINDOW_NS = 120_000_000_000
_SMOOTHING = np.full(7, 1 / 7)
_GAZE = {Signal.GAZE_ZONE, Signal.GAZE_YAW, Signal.HEAD_YAW}
_FRAME_FAULTS = {
    "short_frames": "are shorter than the DBC says; is it this car's DBC?",
    "unknown_multiplexer_frames": "have a multiplexer value that the DBC lacks",
    "stalled_counter_frames": "repeat their counter, which makes their signals missing",
}


class Examination:
    """`expected` are the signals whose absence is a problem."""

    def __init__(self, expected: Iterable[Signal], timeouts_s: Mapping[Signal, float]) -> None:
        self.duration_s = 0.0
        self.arrivals: dict[Signal, Arrivals] = {}
        self._timeouts_s = timeouts_s
        self._relations = RelationCheck()
        self._sight = SightCheck(timeouts_s)
        for signal in expected:
            self._arrivals(signal)

    def add_drive(self, chunks: Iterable[Chunk]) -> None:
        self._sight.add_drive(self._examining(chunks))

    def _examining(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        window = joined([])
        span: tuple[int, int] | None = None
        for chunk in chunks:
            if span and chunk.after_break:
                self._end(window, *span)
                window, span = joined([]), None
            span = (span[0] if span else chunk.start_ns), chunk.end_ns
            window = joined([window, chunk.samples])
            while len(window) and chunk.end_ns > window["time_ns"][0] + _WINDOW_NS:
                count = np.searchsorted(window["time_ns"], window["time_ns"][0] + _WINDOW_NS)
                self._add_window(window[:count])
                window = window[count:]
            yield chunk
        if span:
            self._end(window, *span)

    def findings(self, *, needs_gaze: bool) -> list[Finding]:
        present = {signal for signal, each in self.arrivals.items() if each.samples}
        findings = [f for each in self.arrivals.values() for f in each.findings(self.duration_s)]
        if Signal.SPEED not in self.arrivals:
            text = "there is no speed, so every glance counts as one at high speed"
            findings.append(Finding("problem", "missing", ("speed",), text))
        if not present & _GAZE:
            text = "there is no gaze, without which nothing is warned of"
            findings.append(Finding("problem" if needs_gaze else "note", "missing", (), text))
        else:
            findings += self._sight.findings()
        return [*findings, *self._relations.findings(present)]

    def _arrivals(self, signal: Signal) -> Arrivals:
        timeout_s = self._timeouts_s.get(signal, KINDS[signal].timeout_s)
        return self.arrivals.setdefault(signal, Arrivals(signal, timeout_s))

    def _end(self, window: Samples, start_ns: int, end_ns: int) -> None:
        if len(window):
            self._add_window(window)
        self.duration_s += (end_ns - start_ns) / 1e9
        for arrivals in self.arrivals.values():
            arrivals.close(end_ns)

    def _add_window(self, samples: Samples) -> None:
        start_ns = samples["time_ns"][0]
        steps = max(int(samples["time_ns"][-1] - start_ns) // _STEP_NS + 1, len(_SMOOTHING))
        curves: dict[Signal, Curve] = defaultdict(lambda: np.full(steps, np.nan))
        numbers = samples["signal"].astype(np.uint8)
        for signal in map(Signal, np.flatnonzero(np.bincount(numbers)).tolist()):
            own = picked(samples, np.flatnonzero(numbers == signal.value))
            arrivals = self._arrivals(signal)
            arrivals.add(own["time_ns"], own["value"])
            curves[signal] = _curve(own["time_ns"] - start_ns, own["value"], steps, arrivals)
        self._relations.add(curves)


def frame_findings(decoder: Decoder) -> Iterator[Finding]:
    plan = decoder.plan
    for index, (frame, counts) in enumerate(zip(plan.frames, decoder.frame_counts(), strict=True)):
        rules = [rule for rule in plan.rules if any(term.frame == index for term in rule.terms)]
        signals = tuple(rule.signal.name.lower() for rule in rules)
        for name, text in _FRAME_FAULTS.items():
            if counts[name]:
                yield Finding(
                    "problem" if counts[name] > 0.05 * counts["frames"] else "note",
                    name,
                    signals,
                    f"{counts[name]:,} of {counts['frames']:,} frames of {frame.name} "
                    f"(0x{frame.id:X}) {text}",
                )


def _curve(
    times_ns: NDArray[np.int64], values: NDArray[np.float64], steps: int, arrivals: Arrivals
) -> Curve:
    """The mean of each step, held until the timeout, then smoothed.

    A few implausible values are glitches and are dropped. Many mean a wrong unit, and stay.
    """
    kind = KINDS[arrivals.signal]
    usable = (values >= kind.low) & (values <= kind.high)
    if usable.sum() < 0.95 * np.isfinite(values).sum():
        usable = np.abs(values) < 1e6
    step = times_ns[usable] // _STEP_NS
    counts = np.bincount(step, minlength=steps)
    means = np.bincount(step, values[usable], steps) / np.where(counts, counts, np.nan)
    latest = np.maximum.accumulate(np.where(counts, np.arange(steps), 0))
    held = np.where(
        (np.arange(steps) - latest) * STEP_S <= arrivals.timeout_s, means[latest], np.nan
    )
    padded = np.pad(held, len(_SMOOTHING) // 2, constant_values=np.nan)
    return np.convolve(padded, _SMOOTHING, "valid").astype(np.float64)
