"""A decode plan: all that a board needs to turn one car's frames into signals, without a DBC."""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cython_core.limits import require_within
from cython_core.samples import Signal
from firmware_bridge.errors import InputError
from firmware_bridge.settings import from_table, to_table

FORMAT = 1
MAIN_BUS = "main"
# A frame's key is its id, with this bit for a 29-bit id, as in Linux's `struct can_frame`.
EXTENDED = 0x8000_0000
MOST_BUSES, MOST_MULTIPLEXERS, MOST_TERMS = 16, 64, 16


@dataclass(frozen=True)
class Field:
    """Bits of a frame. `start` counts as in a DBC: a big-endian field's is its highest bit.

    A multiplexed field is present while the frame's multiplexer with that index is itself present
    and has one of the values `selected_by`.
    """

    name: str
    start: int
    length: int
    big_endian: bool = False
    kind: Literal["unsigned", "signed", "float"] = "unsigned"
    multiplexer: int | None = None
    selected_by: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        require_within(self, 0, 511, "start")
        require_within(self, 1, 64, "length")
        if self.kind == "float" and self.length not in (32, 64):
            raise ValueError(f"{self.name} is a float of {self.length} bits, not 32 or 64")
        _require_raw(self.selected_by)

    @property
    def first_bit(self) -> int:
        """The field's first bit, counting each byte from the end that its byte order starts at."""
        return self.start ^ 7 if self.big_endian else self.start


@dataclass(frozen=True)
class Multiplexer:
    field: Field
    known: tuple[int, ...]

    def __post_init__(self) -> None:
        _require_raw(self.known)


@dataclass(frozen=True)
class Frame:
    """A CAN message. A multiplexer comes after the one that selects it."""

    name: str
    id: int
    length: int
    bus: str = MAIN_BUS
    extended: bool = False
    fd: bool = False
    multiplexers: tuple[Multiplexer, ...] = ()
    counter: Field | None = None

    def __post_init__(self) -> None:
        require_within(self, 0, 0x1FFF_FFFF if self.extended else 0x7FF, "id")
        require_within(self, 1, 64, "length")
        if len(self.multiplexers) > MOST_MULTIPLEXERS:
            raise ValueError(f"{self.name} has more than {MOST_MULTIPLEXERS} multiplexers")
        for index, multiplexer in enumerate(self.multiplexers):
            self.require_inside(multiplexer.field, index)
        if self.counter:
            self.require_inside(self.counter, len(self.multiplexers))

    @property
    def key(self) -> int:
        return self.id | EXTENDED if self.extended else self.id

    def require_inside(self, field: Field, multiplexer_count: int) -> None:
        if field.first_bit + field.length > 8 * self.length:
            raise ValueError(f"{field.name} reaches past the {self.length} bytes of {self.name}")
        if field.multiplexer is not None and not 0 <= field.multiplexer < multiplexer_count:
            raise ValueError(f"{field.name} names a multiplexer that {self.name} lacks")


@dataclass(frozen=True)
class Term:
    """A field's value: `raw * factor + offset`, or with `values` a look-up of the raw number.

    A raw number in `invalid`, or in no pair of `values` without an `otherwise`, gives NaN.
    """

    frame: int
    field: Field
    factor: float = 1.0
    offset: float = 0.0
    invalid: tuple[int, ...] = ()
    values: tuple[tuple[int, float], ...] = ()
    otherwise: float | None = None

    def __post_init__(self) -> None:
        _require_raw(self.invalid + tuple(raw for raw, _ in self.values))
        _require_finite(self.factor, self.offset, self.otherwise, *dict(self.values).values())


@dataclass(frozen=True)
class Rule:
    """A signal: `sum(terms) * factor + offset` in SI units, or whether that exceeds `above`.

    It is invalid while any of `gates` is.
    """

    signal: Signal
    terms: tuple[Term, ...]
    factor: float = 1.0
    offset: float = 0.0
    gates: tuple[Term, ...] = ()
    above: float | None = None
    timeout_s: float | None = None

    def __post_init__(self) -> None:
        if not self.terms or len(self.terms + self.gates) > MOST_TERMS:
            raise ValueError(f"needs from 1 to {MOST_TERMS} sources")
        _require_finite(self.factor, self.offset, self.above)
        if self.timeout_s is not None:
            require_within(self, 0.04, 3600, "timeout_s")


@dataclass(frozen=True)
class Bus:
    """`log_channel` is what logs call this bus. Without it, any one channel will do."""

    name: str
    log_channel: str | None = None


@dataclass(frozen=True)
class Plan:
    name: str
    frames: tuple[Frame, ...]
    rules: tuple[Rule, ...]
    buses: tuple[Bus, ...] = (Bus(MAIN_BUS),)

    def __post_init__(self) -> None:
        names = [bus.name for bus in self.buses]
        if not 1 <= len(set(names)) == len(names) <= MOST_BUSES:
            raise ValueError(f"needs from 1 to {MOST_BUSES} buses, each with its own name")
        if len(set(self.signals)) != len(self.rules):
            raise ValueError("a signal has two rules")
        if len({(frame.bus, frame.key) for frame in self.frames}) != len(self.frames):
            raise ValueError("two messages of one bus share an id")
        for frame in self.frames:
            if frame.bus not in names:
                raise ValueError(f"{frame.name} is on the unknown bus {frame.bus}")
        for term in (term for rule in self.rules for term in rule.terms + rule.gates):
            require_within(term, 0, len(self.frames) - 1, "frame")
            frame = self.frames[term.frame]
            frame.require_inside(term.field, len(frame.multiplexers))

    @property
    def signals(self) -> tuple[Signal, ...]:
        return tuple(rule.signal for rule in self.rules)

    @property
    def timeouts_s(self) -> dict[Signal, float]:
        """The timeouts that differ from the signals' defaults."""
        return {rule.signal: rule.timeout_s for rule in self.rules if rule.timeout_s is not None}


def plan_to_bytes(plan: Plan) -> bytes:
    """A saved plan: JSON, the same for equal plans."""
    table = to_table(from_table(Plan, to_table(plan), plan.name))
    return json.dumps({"format": FORMAT, **table}, separators=(",", ":")).encode() + b"\n"


def plan_from_bytes(content: bytes, source: Path | str) -> Plan:
    """The inverse of `plan_to_bytes`. `source` names the plan in messages."""
    try:
        table = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: not a saved plan: {error}") from None
    stated = table.pop("format", None) if isinstance(table, dict) else None
    if type(stated) is not int:
        raise InputError(f"{source}: not a saved plan: it states no format")
    if not 1 <= stated <= FORMAT:
        raise InputError(f"{source}: format: is {stated}; this release reads up to {FORMAT}")
    return from_table(Plan, table, source)


def plan_digest(plan: Plan) -> bytes:
    """SHA-256 of the saved plan."""
    return hashlib.sha256(plan_to_bytes(plan)).digest()


def _require_raw(numbers: tuple[int, ...]) -> None:
    if not all(-(2**63) <= number < 2**64 for number in numbers):
        raise ValueError("a raw value does not fit 64 bits")


def _require_finite(*numbers: float | None) -> None:
    if not all(number is None or math.isfinite(number) for number in numbers):
        raise ValueError("factors, offsets and values must be finite")
