"""Reads a recording part by part, in flat memory, as far as it is whole."""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgpack

from edge.decision import DECISION_FIELDS
from edge.monitor import Installation, Policy
from edge.profile import Profile
from edge.recording.layout import (
    MAGIC,
    NOTE,
    NOTE_FIELDS,
    RECORD_LIMIT_BYTES,
    SAMPLE_SIZE,
    VERSION,
    Record,
    unpack_record,
)
from firmware_bridge.errors import InputError
from firmware_bridge.settings import from_table

__all__ = [
    "NOTE_FIELDS",
    "Cut",
    "Damage",
    "Gap",
    "Marker",
    "Setup",
    "Ticks",
    "is_recording",
    "read_recording",
]

_STRUCT_CODES = {"<i8": "q", "<u4": "I", "<u2": "H", "u1": "B", "<f4": "f", "<f8": "d"}
_TIME = struct.Struct("<q")


@dataclass(frozen=True)
class Setup:
    """A fresh monitor starts here. `wall_time_ns` is only as right as the board's clock was."""

    time_ns: int
    wall_time_ns: int
    profile: Profile
    policy: Policy
    installation: Installation
    vehicle: str
    shadow: bool = False


@dataclass(frozen=True)
class Ticks:
    """Packed SAMPLE_FIELDS, DECISION_FIELDS and NOTE_FIELDS records."""

    samples: bytes
    decisions: bytes
    notes: bytes

    def __len__(self) -> int:
        return len(self.notes) // NOTE.size

    def __iter__(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Each tick's time, the samples that it was given and the decision that it returned."""
        size, start = len(self.decisions) // len(self), 0
        for number, (sample_count, *_) in enumerate(NOTE.iter_unpack(self.notes)):
            decision = self.decisions[number * size : (number + 1) * size]
            end = start + sample_count * SAMPLE_SIZE
            yield _TIME.unpack_from(decision)[0], self.samples[start:end], decision
            start = end


class Marker(NamedTuple):
    time_ns: int
    kind: str
    text: str


class Gap(NamedTuple):
    """After `time_ns`, this many ticks did not reach the disk."""

    time_ns: int
    ticks: int


class Damage(NamedTuple):
    """These bytes fail their checksum, and were passed over."""

    offset: int
    size_bytes: int


class Cut(NamedTuple):
    """From this byte on the file is missing or damaged, or is still being written."""

    offset: int


Part = Setup | Ticks | Marker | Gap | Damage | Cut


def is_recording(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def read_recording(path: Path) -> Iterator[Part]:
    """The parts in order: a Setup first, and a Cut last unless the service closed the file."""
    with path.open("rb") as file:
        parser = _Parser(path)
        end = 0
        for record, start, next_end in _records(file, path):
            if parser.started and start > end:
                yield Damage(end, start - end)
            end = next_end
            try:
                yield from parser.parts(record)
            except InputError:
                raise
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{path}: the record before byte {end} is malformed") from None
            if record["kind"] == "end":
                return
    if not parser.started:
        raise InputError(f"{path}: the recording is cut or damaged before its first tick")
    yield Cut(end)


def _records(file: BinaryIO, path: Path) -> Iterator[tuple[Record, int, int]]:
    """Each record that passes its checksum, and the offsets at which it starts and ends."""
    if file.read(len(MAGIC)) != MAGIC:
        raise InputError(f"{path}: not an eyesup recording")
    version = file.read(1)
    if version and not 1 <= version[0] <= VERSION:
        raise InputError(f"{path}: has format {version[0]}; this release reads up to {VERSION}")
    unpacker = msgpack.Unpacker(
        file, max_buffer_size=RECORD_LIMIT_BYTES, max_array_len=0, max_map_len=0
    )
    try:
        start = len(MAGIC) + 1
        for packed in unpacker:
            end = len(MAGIC) + 1 + unpacker.tell()
            with suppress(ValueError):
                yield unpack_record(packed), start, end
            start = end
    except (ValueError, TypeError, msgpack.UnpackException):
        return


class _Parser:
    def __init__(self, path: Path) -> None:
        self.started = False
        self._path = path
        self._fields = DECISION_FIELDS
        self._tick_count = self._time_ns = 0

    def parts(self, record: Record) -> Iterator[Part]:
        """Nothing for a kind that a later release has added."""
        kind = record["kind"]
        if kind == "setup":
            yield self._setup(record)
        elif not self.started:
            raise ValueError("no setup")
        elif kind == "marker":
            yield Marker(*_typed(record, time_ns=int, marker=str, text=str))
        elif kind == "end":
            yield from self._gap(*_typed(record, ticks=int))
        elif kind == "ticks":
            yield from self._gap(*_typed(record, first=int))
            yield self._ticks(*_typed(record, samples=bytes, decisions=bytes, notes=bytes))

    def _setup(self, record: Record) -> Setup:
        self._fields = [(str(name), code) for name, code in record["decision_fields"]]
        if self._fields[:1] != DECISION_FIELDS[:1]:
            raise ValueError("decisions without a time")
        table = {name: record[name] for name in Setup.__annotations__ if name in record}
        setup = from_table(Setup, table, str(self._path))
        self.started, self._time_ns = True, setup.time_ns
        return setup

    def _gap(self, tick_count: int) -> Iterator[Gap]:
        if tick_count < self._tick_count:
            raise ValueError("ticks out of order")
        if tick_count > self._tick_count:
            yield Gap(self._time_ns, tick_count - self._tick_count)
        self._tick_count = tick_count

    def _ticks(self, samples: bytes, decisions: bytes, notes: bytes) -> Ticks:
        count, rest = divmod(len(notes), NOTE.size)
        layout = _layout(self._fields)
        if rest or not count or len(decisions) != count * layout.size:
            raise ValueError("wrong number of decisions")
        if sum(note[0] for note in NOTE.iter_unpack(notes)) * SAMPLE_SIZE != len(samples):
            raise ValueError("wrong number of samples")
        self._tick_count += count
        (self._time_ns,) = _TIME.unpack_from(decisions, len(decisions) - layout.size)
        if self._fields != DECISION_FIELDS:
            decisions = _with_current_fields(decisions, self._fields)
        return Ticks(samples, decisions, notes)


def _typed(record: Record, **types: type) -> list[Any]:
    if any(type(record[key]) is not expected for key, expected in types.items()):
        raise TypeError
    return [record[key] for key in types]


def _layout(fields: list[tuple[str, str]]) -> struct.Struct:
    return struct.Struct("<" + "".join(_STRUCT_CODES[code] for _, code in fields))


def _with_current_fields(decisions: bytes, fields: list[tuple[str, str]]) -> bytes:
    """Another release's decisions, matched by name. A number that they lack is NaN."""
    current, names = _layout(DECISION_FIELDS), [name for name, _ in fields]
    blanks = {name: math.nan if "f" in code else 0 for name, code in DECISION_FIELDS}
    rows = (
        blanks | dict(zip(names, row, strict=True))
        for row in _layout(fields).iter_unpack(decisions)
    )
    try:
        return b"".join(current.pack(*(row[name] for name in blanks)) for row in rows)
    except (struct.error, OverflowError) as error:
        raise ValueError(error) from None
