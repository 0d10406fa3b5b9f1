"""Tells a signal table, a CAN log and a recording apart, and reads any of them as samples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cython_core.samples import Signal
from edge.tick_columns import RESULT_COLUMNS
from firmware_bridge.canbus.logs import CanLog, is_can_log
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.errors import InputError
from firmware_bridge.streams import Samples
from firmware_bridge.tables.reader import read_header, read_table

MOST_NOTES = 100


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
    if is_can_log(path):
        return list(_plan_for(path, reading or Reading()).signals)
    return read_header(path, RESULT_COLUMNS).signals


def read_source(path: Path, reading: Reading) -> Iterator[tuple[str, Samples]]:
    """Pieces of each clip in the file's order, with time marks. There is at least one."""
    offset_ns = round(reading.offsets_s.get(path, 0) * 1e9)
    if is_can_log(path):
        pieces = _read_log(path, reading)
    else:
        pieces = read_table(path, reading.displays, RESULT_COLUMNS)
    for clip, samples in pieces:
        if offset_ns:
            samples["time_ns"] += offset_ns
        yield clip, samples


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
