"""Samples to CAN frames and tracker bytes: the inverse of what the service decodes."""

from collections.abc import Iterable
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import Signal
from firmware_bridge.canbus.plan import Field, Frame, Plan, Rule, Term
from firmware_bridge.errors import InputError
from firmware_bridge.trackers.axes import Axes
from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.settings import CODECS, TrackerSettings

TRACKER = ""
# The tracker has been running for two days, so its clock has room to jump back.
_TRACKER_EPOCH_NS = 2 * 86_400 * 10**9
# Some protocols have no gaze without a head.
_STAND_INS = {Signal.HEAD_YAW: Signal.GAZE_YAW, Signal.HEAD_PITCH: Signal.GAZE_PITCH}

Samples = NDArray[Any]
Floats = NDArray[np.float64]
Raws = NDArray[np.uint64]


class Packet(NamedTuple):
    """A CAN frame for the bus named `wire`, or bytes for the wire TRACKER."""

    time_ns: int
    wire: str
    key: int
    data: bytes


class _Held:
    """Splits consecutive chunks by signal, and remembers each signal's last value."""

    def __init__(self) -> None:
        self.last: dict[Signal, float] = {}
        self.series: dict[Signal, tuple[NDArray[np.int64], Floats]] = {}

    def load(self, samples: Samples, signals: tuple[Signal, ...]) -> None:
        numbers = np.ascontiguousarray(samples["signal"])
        for signal in signals:
            rows = np.flatnonzero(numbers == signal)
            values = np.append(self.last.get(signal, np.nan), samples["value"][rows])
            self.series[signal] = samples["time_ns"][rows], values
            if len(rows):
                self.last[signal] = values[-1]

    def times_ns(self, signals: list[Signal]) -> NDArray[np.int64]:
        return np.unique(np.concatenate([self.series[signal][0] for signal in signals]))

    def at(self, signal: Signal, times_ns: NDArray[np.int64]) -> Floats:
        known_ns, values = self.series[signal]
        return values[np.searchsorted(known_ns, times_ns, "right")]


class FrameEncoder:
    """Sends a message whenever one of its signals is sampled, with the others' last values.

    Bits that the plan does not read are zero, checksums among them. NaN becomes an invalid code or
    closes a gate. Where the plan has neither, the frame carries zero for a signal that the drive
    has not had yet, and is left out if the signal has turned invalid.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._held = _Held()
        self._sent = [0] * len(plan.frames)
        self._first_ns: dict[Signal, int] = {}
        # For each frame and state of its multiplexers: which rules have which terms in it.
        self._layouts: dict[tuple[int, tuple[tuple[Field, int], ...]], list[tuple[Rule, Term]]] = {}
        for rule in plan.rules:
            for term in rule.terms + rule.gates:
                selection = _selection(plan.frames[term.frame], term.field)
                self._layouts.setdefault((term.frame, selection), []).append((rule, term))
        self._spread_common_terms()

    def _spread_common_terms(self) -> None:
        """A term is in every variant of its frame that extends the term's own selection."""
        own = {layout: list(terms) for layout, terms in self._layouts.items()}
        for (index, selection), terms in own.items():
            wider = [
                (i, other)
                for i, other in own
                if i == index and other != selection and set(selection) <= set(other)
            ]
            for layout in wider:
                if layout in self._layouts:
                    self._layouts[layout] += terms
            if wider:
                del self._layouts[index, selection]

    def encode(self, samples: Samples) -> list[Packet]:
        """The next chunk's frames, in time order."""
        self._held.load(samples, self._plan.signals)
        for signal, (times_ns, _) in self._held.series.items():
            if len(times_ns):
                self._first_ns.setdefault(signal, int(times_ns[0]))
        packets: list[Packet] = []
        for index, frame in enumerate(self._plan.frames):
            variants = [
                self._variant(frame, selection, terms)
                for (number, selection), terms in self._layouts.items()
                if number == index
            ]
            if not variants:
                continue
            times_ns, payloads = (np.concatenate(parts) for parts in zip(*variants, strict=True))
            order = np.argsort(times_ns, kind="stable")
            times_ns, payloads = times_ns[order], payloads[order]
            if frame.counter:
                counts = np.arange(len(order), dtype=np.uint64) + np.uint64(self._sent[index])
                _place(payloads, frame.counter, counts)
            self._sent[index] += len(order)
            rows = payloads.view(f"V{frame.length}").ravel().tolist()
            packets += map(Packet, times_ns.tolist(), repeat(frame.bus), repeat(frame.key), rows)
        return sorted(packets, key=lambda packet: packet.time_ns)

    def _variant(
        self, frame: Frame, selection: tuple[tuple[Field, int], ...], terms: list[tuple[Rule, Term]]
    ) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        times_ns = self._held.times_ns([rule.signal for rule, _ in terms])
        payloads = np.zeros((len(times_ns), frame.length), np.uint8)
        keep = np.ones(len(times_ns), bool)
        # Where rules share a field, a gate gives way to a value.
        for rule, term in sorted(terms, key=lambda pair: pair[1] in pair[0].terms):
            values = self._held.at(rule.signal, times_ns)
            invalid = np.isnan(values)
            if term in rule.terms:
                _place(payloads, term.field, _term_raws(rule, values)[rule.terms.index(term)])
                if not rule.gates and all(_invalid_raw(each) is None for each in rule.terms):
                    keep &= ~invalid | (times_ns < self._first_ns.get(rule.signal, 2**63 - 1))
            else:
                raws = _patterns([_valid_raw(term), _invalid_raw(term) or 0])
                _place(payloads, term.field, raws[invalid.astype(int)])
        for field, raw in selection:
            _place(payloads, field, _patterns([raw]))
        return times_ns[keep], payloads[keep]


class TrackerEncoder:
    """Turns each moment with tracker samples into one frame, in the tracker's protocol and axes."""

    def __init__(self, settings: TrackerSettings) -> None:
        self._codec = CODECS[settings.protocol]()
        self._routes = {Signal(route[1]): route for route in Axes(settings).routes}
        self._held = _Held()
        self._counter = 0

    def encode(self, samples: Samples) -> list[Packet]:
        held = self._held
        held.load(samples, tuple(self._routes))
        times_ns = held.times_ns(list(self._routes))
        columns: list[Iterable[Any]] = [repeat(None)] * len(TrackerFrame._fields)
        for axis in ("yaw", "pitch", "roll"):
            columns[TrackerFrame._fields.index(f"head_{axis}_rad")] = repeat(0.0)
        for signal, (place, _, sign, offset_rad) in self._routes.items():
            source = signal if signal in held.last else _STAND_INS.get(signal)
            if source in held.last:
                columns[place] = ((held.at(source, times_ns) - offset_rad) * sign).tolist()
        columns[TrackerFrame._fields.index("clock_ns")] = (times_ns + _TRACKER_EPOCH_NS).tolist()
        columns[TrackerFrame._fields.index("counter")] = count(self._counter)
        self._counter += len(times_ns)
        frames = map(TrackerFrame._make, zip(*columns, strict=False))
        encoded = map(self._codec.encode, frames)
        return list(map(Packet, times_ns.tolist(), repeat(TRACKER), repeat(0), encoded))


def _selection(frame: Frame, field: Field) -> tuple[tuple[Field, int], ...]:
    """The multiplexer values under which `field` is present."""
    if field.multiplexer is None:
        return ()
    selector = frame.multiplexers[field.multiplexer].field
    return (*_selection(frame, selector), (selector, field.selected_by[0]))


def _term_raws(rule: Rule, values: Floats) -> list[Raws]:
    """Each term's bits. The coarsest term takes what it can, and finer ones the rest."""
    if rule.above is None:
        rest = (np.nan_to_num(values) - rule.offset) / (rule.factor or 1)
    else:
        step = max(abs(term.factor) for term in rule.terms) * np.sign(rule.factor)
        rest = (rule.above - rule.offset) / (rule.factor or 1) + np.where(values > 0, step, -step)
    raws = {}
    for term in sorted(rule.terms, key=lambda term: -abs(term.factor)):
        later = sum(each.offset for each in rule.terms if each != term and each not in raws)
        raws[term], carried = _nearest(term, rest - later)
        rest = rest - carried
        if (code := _invalid_raw(term)) is not None:
            raws[term][np.isnan(values)] = _patterns([code])[0]
    return [raws[term] for term in rule.terms]


def _nearest(term: Term, wanted: Floats) -> tuple[Raws, Floats]:
    """The raw values that come nearest to `wanted`, and what they stand for."""
    if term.values:
        meanings = dict(term.values)
        if term.otherwise is not None and (spare := _spare_raw(term)) is not None:
            meanings[spare] = term.otherwise
        options = np.array(list(meanings.values()), float)
        choice = abs(wanted[:, None] - options).argmin(axis=1)
        return _patterns(list(meanings))[choice], options[choice]
    field = term.field
    raw = (wanted - term.offset) / (term.factor or 1)
    if field.kind == "float":
        size = field.length // 8
        return raw.astype(f"f{size}").view(f"u{size}").astype(np.uint64), wanted
    usable = _raw_range(field)
    low = next(number for number in usable if number not in term.invalid)
    high = next(number for number in reversed(usable) if number not in term.invalid)
    raw = np.rint(raw).clip(max(low, -(2**62)), min(high, 2**62))
    return raw.astype(np.int64).view(np.uint64), raw * term.factor + term.offset


def _raw_range(field: Field) -> range:
    size = 1 << field.length
    return range(-size // 2, size // 2) if field.kind == "signed" else range(size)


def _spare_raw(term: Term) -> int | None:
    taken = {*term.invalid, *dict(term.values)}
    return next((raw for raw in _raw_range(term.field) if raw not in taken), None)


def _valid_raw(gate: Term) -> int:
    raw = gate.values[0][0] if gate.values else _spare_raw(gate)
    if raw is None:
        raise InputError(f"{gate.field.name} has no valid value, so the rig cannot send it")
    return raw


def _invalid_raw(term: Term) -> int | None:
    if term.invalid:
        return term.invalid[0]
    if term.field.kind == "float":
        return (1 << term.field.length) - 1
    return _spare_raw(term) if term.values and term.otherwise is None else None


def _patterns(raws: list[int]) -> Raws:
    return np.array([raw % 2**64 for raw in raws], np.uint64)


def _place(payloads: NDArray[np.uint8], field: Field, raws: Raws) -> None:
    """Write a field into each row, a byte's worth of bits at a time."""
    first, end = field.first_bit, field.first_bit + field.length
    for byte in range(first // 8, (end + 7) // 8):
        low, high = max(first, 8 * byte), min(end, 8 * byte + 8)
        skipped, shift = (end - high, -high % 8) if field.big_endian else (low - first, low % 8)
        mask = ((1 << (high - low)) - 1) << shift
        bits = (raws >> np.uint64(skipped) << np.uint64(shift)).astype(np.uint8)
        payloads[:, byte] = payloads[:, byte] & (0xFF ^ mask) | bits & mask
