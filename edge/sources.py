"""Tells a signal table, a CAN log and a recording apart, and reads any of them as samples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from cython_core.samples import Signal
from edge.recording.reader import Cut, Damage, Gap, Part, Ticks, is_recording, read_recording
from edge.tick_columns import RESULT_COLUMNS
from edge.timebase import seconds
from firmware_bridge.canbus.logs import CanLog, is_can_log
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.errors import InputError
from firmware_bridge.streams import SAMPLE, Samples, in_time_order, picked
from firmware_bridge.tables.cells import TIME_MARK
from firmware_bridge.tables.reader import read_header, read_table

MOST_NOTES = 100
# NumPy's overhead would dominate on a recording's blocks of a second.
BLOCKS_AT_ONCE = 256


@dataclass
class Reading:
    """How to read files, and afterwards what was met in them.

    `offsets_s` are added to each file's times. A display's number is the place of its name in
    `displays`, to which new names are added.
    """

    plan: Plan | None = None
    offsets_s: dict[Path, float] = field(default_factory=dict)
    displays: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    logs: list[CanLog] = field(default_factory=list)

    def note(self, text: str) -> None:
        if len(self.notes) <= MOST_NOTES:
            self.notes.append(text if len(self.notes) < MOST_NOTES else "and more of the kind")


def signals_in(path: Path, reading: Reading | None = None) -> list[Signal]:
    """The signals that the file may hold, found without reading it through."""
    if is_recording(path):
        return list(Signal)
    if is_can_log(path):
        return list(_plan_for(path, reading or Reading()).signals)
    return read_header(path, RESULT_COLUMNS).signals


def has_clips(path: Path) -> bool:
    is_table = not (is_recording(path) or is_can_log(path))
    return is_table and "clip" in read_header(path, RESULT_COLUMNS).names


def read_source(path: Path, reading: Reading) -> Iterator[tuple[str, Samples]]:
    """Pieces of each clip in the file's order, with time marks. There is at least one."""
    offset_ns = round(reading.offsets_s.get(path, 0) * 1e9)
    if is_recording(path):
        pieces = _read_recorded(path, reading)
    elif is_can_log(path):
        pieces = _read_log(path, reading)
    else:
        pieces = read_table(path, reading.displays, RESULT_COLUMNS)
    for clip, samples in pieces:
        if offset_ns:
            samples["time_ns"] += offset_ns
        yield clip, samples


def read_parts(path: Path, reading: Reading) -> Iterator[Part]:
    """A recording's parts, among them some ticks. What it lacks is noted."""
    any_ticks = False
    for part in read_recording(path):
        any_ticks |= isinstance(part, Ticks)
        if isinstance(part, Gap):
            reading.note(
                f"{path}: {part.ticks:,} ticks after {seconds(part.time_ns)} are missing, "
                "so later decisions may differ from the live ones"
            )
        elif isinstance(part, Damage):
            reading.note(f"{path}: {part.size_bytes:,} bytes from byte {part.offset:,} are damaged")
        elif isinstance(part, Cut):
            reading.note(f"{path}: is unfinished or damaged from byte {part.offset:,} on")
        yield part
    if not any_ticks:
        raise InputError(f"{path}: the recording ends before its first tick")


def _read_recorded(path: Path, reading: Reading) -> Iterator[tuple[str, Samples]]:
    blocks = (part for part in read_parts(path, reading) if isinstance(part, Ticks))
    while batch := list(islice(blocks, BLOCKS_AT_ONCE)):
        marks = [(now_ns, 0, TIME_MARK) for block in batch for now_ns, _, _ in block]
        packed = b"".join([*(block.samples for block in batch), np.array(marks, SAMPLE).tobytes()])
        samples = in_time_order(np.frombuffer(packed, SAMPLE))
        yield "", picked(samples, np.flatnonzero(samples["signal"] < len(Signal)))


def _read_log(path: Path, reading: Reading) -> Iterator[tuple[str, Samples]]:
    log = CanLog(path, _plan_for(path, reading))
    reading.logs.append(log)
    for samples in log:
        yield "", samples
    reading.counts.update(log.counts())
    for note in log.notes:
        reading.note(f"{path}: {note}")


def _plan_for(path: Path, reading: Reading) -> Plan:
    path.stat()
    if reading.plan is None:
        raise InputError(f"{path}: is a CAN log, which needs --vehicle to be decoded")
    return reading.plan
