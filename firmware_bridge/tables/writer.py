"""Writes signal tables."""

import gzip
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import Signal
from cython_core.signals import KINDS, column_name
from firmware_bridge.files import atomic_write
from firmware_bridge.streams import Samples
from firmware_bridge.tables.rows import BLANK, format_rows

SIGNIFICANT_DIGITS = 10
_ROWS_AT_ONCE = 4096

# A number of significant digits, or the words for 0, 1 and so on.
Format = int | Sequence[str]


class TableWriter:
    """`displays` names the displays by number, and may grow between writes."""

    def __init__(
        self,
        file: BinaryIO,
        signals: Sequence[Signal],
        clips: bool,
        displays: Sequence[str],
        extra: Mapping[str, Format],
    ) -> None:
        self._file, self._signals, self._clips = file, list(signals), clips
        self._formats = [_format_of(signal, displays) for signal in signals] + [*extra.values()]
        names = ["clip"] * clips + ["time_s", *map(column_name, signals), *extra]
        file.write(",".join(names).encode() + b"\n")

    def write(self, samples: Samples, clip: str = "") -> None:
        """Add samples in time order. Those that share a time share a row."""
        columns = np.full(len(Signal), -1)
        columns[self._signals] = range(len(self._signals))
        sample_columns = columns[samples["signal"]]
        if (sample_columns < 0).any():
            lacking = Signal(samples["signal"][sample_columns.argmin()])
            raise ValueError(f"the table has no column for {column_name(lacking)}")
        times_ns = samples["time_ns"]
        starts_row = np.ones(len(samples), bool)
        starts_row[1:] = times_ns[1:] != times_ns[:-1]
        values = np.full((starts_row.sum(), len(self._formats)), BLANK)
        finite = np.where(np.isinf(samples["value"]), np.nan, samples["value"])
        values[starts_row.cumsum() - 1, sample_columns] = finite
        self.write_rows(times_ns[starts_row], values, clip)

    def write_rows(
        self, times_ns: NDArray[np.int64], values: NDArray[np.float64], clip: str = ""
    ) -> None:
        """Add a row for each time, with the signals and then the extra columns, or BLANK."""
        prefix = as_cell(clip) + b"," if self._clips else b""
        formats = [f if isinstance(f, int) else list(map(as_cell, f)) for f in self._formats]
        for start in range(0, len(times_ns), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            self._file.write(format_rows(prefix, times_ns[rows], values[rows], formats))


@contextmanager
def write_table(
    path: Path,
    signals: Sequence[Signal],
    *,
    clips: bool = False,
    displays: Sequence[str] = (),
    extra: Mapping[str, Format] | None = None,
    permissions: int = 0o666,
) -> Iterator[TableWriter]:
    """A table that replaces `path` when the block ends well. A name ending in `.gz` is gzipped."""
    zipped = path.suffix.lower() == ".gz"
    with (
        atomic_write(path, permissions) as raw,
        gzip.GzipFile("", "wb", 1, raw, mtime=0) if zipped else nullcontext(raw) as file,
    ):
        yield TableWriter(cast(BinaryIO, file), signals, clips, displays, extra or {})


def as_cell(text: str) -> bytes:
    """Quoted where need be, and never a formula to a spreadsheet."""
    if re.match(r"\s*[=+\-@']", text) and not re.fullmatch(r"-\d+", text):
        text = "'" + text.lstrip()
    if re.search(r'[",;\t\r\n]', text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode()


def _format_of(signal: Signal, displays: Sequence[str]) -> Format:
    if signal == Signal.DISPLAY:
        return displays
    choices = KINDS[signal].choices
    return [choice.name.lower() for choice in choices] if choices else SIGNIFICANT_DIGITS
