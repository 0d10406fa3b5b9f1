"""Writes what each tick used and decided, as a signal table that can itself be replayed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cython_core.samples import Signal, Zone
from cython_core.signals import KINDS
from edge.decision import Cause, Stage, fault_names
from edge.replay import Stretch
from edge.tick_columns import RESULT_COLUMNS
from firmware_bridge.tables.rows import BLANK
from firmware_bridge.tables.writer import Format, TableWriter, write_table

_SINGLE_PRECISION_DIGITS = 6
_NEVER_NS = -(1 << 62)


class TickTable:
    """A signal's cell holds its latest sample, and is blank once that has timed out."""

    def __init__(self, table: TableWriter, signals: list[Signal], fault_words: list[str]) -> None:
        self._table, self._signals, self._fault_words = table, signals, fault_words
        self._clip: str | None = None
        self._latest: dict[Signal, tuple[int, float]] = {}

    def add(self, clip: str, stretch: Stretch, timeouts_s: Mapping[Signal, float]) -> None:
        if clip != self._clip:
            self._clip, self._latest = clip, {}
        samples, decisions = stretch
        ticks_ns = decisions["time_ns"]
        columns = []
        sample_signals = samples["signal"].astype(np.uint8)
        for signal in self._signals:
            own = np.flatnonzero(sample_signals == signal.value)
            latest_ns, latest = self._latest.get(signal, (_NEVER_NS, BLANK))
            times_ns = np.concatenate([[latest_ns], samples["time_ns"][own]])
            values = np.concatenate([[latest], samples["value"][own]])
            self._latest[signal] = times_ns[-1], values[-1]
            index = np.searchsorted(times_ns[1:], ticks_ns, "right")
            timeout_ns = round(timeouts_s.get(signal, KINDS[signal].timeout_s) * 1e9)
            columns.append(np.where(ticks_ns <= times_ns[index] + timeout_ns, values[index], BLANK))
        columns.append(decisions["stage"] != Stage.SILENT.value)
        for name in RESULT_COLUMNS.values():
            column = decisions[name]
            if name == "faults":
                masks, inverse = np.unique(column, return_inverse=True)
                column = np.array([self._fault_word(int(mask)) for mask in masks])[inverse]
            columns.append(np.where(np.isnan(column), BLANK, column))
        self._table.write_rows(ticks_ns, np.array(columns, float).T, clip)

    def _fault_word(self, faults: int) -> int:
        word = " ".join(fault_names(faults))
        if word not in self._fault_words:
            self._fault_words.append(word)
        return self._fault_words.index(word)


@contextmanager
def write_ticks(
    path: Path, signals: Sequence[Signal], displays: Sequence[str], *, clips: bool, private: bool
) -> Iterator[TickTable]:
    """`warning_active` is this run's, whatever the input said."""
    used = sorted(set(signals) - {Signal.WARNING_ACTIVE})
    fault_words: list[str] = []
    words: dict[str, Format] = {
        "faults": fault_words,
        "cause": [cause.name.lower() for cause in Cause],
        "zone": [zone.name.lower() for zone in Zone],
    }
    stages = [stage.name.lower() for stage in Stage]
    words |= {name: stages for name in RESULT_COLUMNS.values() if name.endswith("stage")}
    with write_table(
        path,
        [*used, Signal.WARNING_ACTIVE],
        clips=clips,
        displays=displays,
        extra={
            column: words.get(name, _SINGLE_PRECISION_DIGITS)
            for column, name in RESULT_COLUMNS.items()
        },
        permissions=0o600 if private else 0o666,
    ) as table:
        yield TickTable(table, used, fault_words)
