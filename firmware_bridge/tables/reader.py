"""Reads a signal table as people and spreadsheets save it. docs/replay.md gives the format."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from cython_core.samples import Signal
from cython_core.signals import KINDS, column_name
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.streams import SAMPLE, Samples, open_text
from firmware_bridge.tables.cells import CellError, Column, RowParser
from firmware_bridge.vocabulary import words_of

MOST_TITLE_LINES = 100
LONGEST_ROW = 1 << 16
MOST_CLIPS = 1_000_000

_BLOCK_CHARACTERS = 1 << 20
_PIECE_SAMPLES = 1 << 17
_SEPARATORS = ",;\t|"
_COLUMNS: dict[str, int] = {
    "time_s": Column.TIME,
    "clip": Column.CLIP,
    **{column_name(signal): signal for signal in Signal},
}
_WORDED = {Signal.DISPLAY, *(signal for signal, kind in KINDS.items() if kind.choices)}
_SUMMARY_WORDS = {"total", "totals", "grand total", "sum", "mean", "average"}
_BLANK_WORDS = {"", "na", "n/a", "#n/a", "null"}
_INVALID_WORDS = {"nan", "-nan", "inf", "-inf", "infinity", "-infinity", "invalid"}


@dataclass(frozen=True)
class Header:
    names: list[str]
    columns: list[int]
    separator: str
    line: int

    @property
    def signals(self) -> list[Signal]:
        return [Signal(column) for column in self.columns if column >= 0]


def read_header(path: Path, ignored: Collection[str] = ()) -> Header:
    with open_text(path) as text:
        return _find_header(text, path, ignored)


def read_table(
    path: Path, displays: list[str], ignored: Collection[str] = ()
) -> Iterator[tuple[str, Samples]]:
    """Pieces of each clip in turn, in the file's order. A row without samples gives a time mark.

    A display's number is the place of its name in `displays`, to which new names are added.
    `ignored` names the columns to pass over.
    """
    with open_text(path) as text:
        header = _find_header(text, path, ignored)
        try:
            parser = RowParser(
                header.columns,
                _WORDED,
                header.separator,
                header.line + 1,
                lambda signal, cell: _interpret(Signal(signal), cell, displays),
            )
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        clips: dict[str, None] = {}
        try:
            for samples in _parse(text, parser, header):
                clip = as_written(parser.clip)
                if clip in clips and clip != next(reversed(clips)):
                    raise InputError(
                        f"{path}: before line {parser.line}: clip {clip!r} comes back after "
                        "another; sort the rows by clip, then time_s"
                    )
                if clips and clip.lower() in _SUMMARY_WORDS:
                    raise InputError(f"{path}: {clip!r} looks like a row of totals; remove it")
                clips[clip] = None
                if len(clips) > MOST_CLIPS:
                    raise InputError(f"{path}: has more than {MOST_CLIPS:,} clips")
                yield clip, samples
        except CellError as error:
            index, cause = error.args
            name = "".join(f" ({name})" for name in header.names[index : index + 1] if name)
            place = f"line {parser.line}, column {index + 1}{name}"
            raise InputError(f"{path}: {place}: {cause}") from None
        if not clips:
            raise InputError(f"{path}: has no rows below its header")


def _parse(text: TextIO, parser: RowParser, header: Header) -> Iterator[Samples]:
    out = bytearray(_PIECE_SAMPLES * SAMPLE.itemsize)
    rest = b""
    more = True
    while more:
        block = text.read(_BLOCK_CHARACTERS).encode()
        more = bool(block)
        if not more and rest.strip():
            cells = rest.count(header.separator.encode()) + 1
            if not rest.endswith(b"\n") and any(header.names[cells:]):
                raise CellError(cells, "the file ends in the middle of this row")
            block = b"\n"
        block, offset = rest + block, 0
        while True:
            offset, count = parser.parse(block, offset, out)
            if not count:
                break
            yield np.frombuffer(out[: count * SAMPLE.itemsize], SAMPLE)
        rest = block[offset:]
        if len(rest) > LONGEST_ROW or (rest.strip() and not more):
            raise CellError(0, f"a quote is left open, or the row is over {LONGEST_ROW:,} bytes")


def find_header_row(
    text: TextIO, path: Path, wanted: Collection[str], kind: str
) -> tuple[list[str], str, int]:
    """The names, separator and number of the first line with any of the `wanted` names."""
    for number in range(1, MOST_TITLE_LINES + 1):
        line = text.readline(LONGEST_ROW)
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [_column_key(cell) for cell in cells]
            if any(name in wanted for name in names):
                return names, separator, number
        if not line and number == 1:
            raise InputError(f"{path}: is empty")
    raise InputError(f"{path}: not {kind}: no header with a {' or '.join(wanted)} column")


def _find_header(text: TextIO, path: Path, ignored: Collection[str]) -> Header:
    names, separator, line = find_header_row(text, path, ["time_s"], "a signal table")
    place = f"{path}: line {line}"
    columns = [_column(names, index, ignored, place) for index in range(len(names))]
    return Header(names, columns, separator, line)


def _column_key(cell: str) -> str:
    """`Speed (mps)` is `speed_mps`."""
    name = cell.strip().lower()
    return name if name.startswith("#") else re.sub(r"[\s_()\[\]-]+", "_", name).strip("_")


def _column(names: list[str], index: int, ignored: Collection[str], place: str) -> int:
    name = names[index]
    if not name:
        return Column.UNNAMED
    if name in ignored or name.startswith("#"):
        return Column.IGNORED
    place = f"{place}, column {index + 1}"
    if name not in _COLUMNS:
        raise InputError(
            f"{place}: {name!r:.60} is no column of a signal table; {suggest(name, _COLUMNS):.90}"
            " (a name that starts with # is passed over)"
        )
    if name in names[:index]:
        raise InputError(f"{place}: {name} is given twice")
    return _COLUMNS[name]


def _interpret(signal: Signal, cell: str, displays: list[str]) -> float | None:
    word = unicodedata.normalize("NFKC", cell).strip().lower()
    if word in _BLANK_WORDS:
        return None
    if word in _INVALID_WORDS:
        return math.nan
    if signal == Signal.DISPLAY:
        return _display_number(as_written(cell), displays)
    words = words_of(signal)
    if word in words:
        return words[word]
    if words:
        raise ValueError(f"{cell!r:.40} is unknown; {suggest(word, words)}")
    raise ValueError(f"expected a plain number, not {cell!r:.40}")


def _display_number(name: str, displays: list[str]) -> int:
    name = re.sub(r"^(\d+)[.,]0+$", r"\1", name)
    known = [display.casefold() for display in displays]
    if name.casefold() in known:
        return known.index(name.casefold())
    if len(displays) > KINDS[Signal.DISPLAY].high:
        raise ValueError(f"more than {len(displays)} different displays")
    displays.append(name)
    return len(displays) - 1


def as_written(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking the text for a formula."""
    return re.sub(r"^'(?=[=+\-@'])", "", unicodedata.normalize("NFC", cell).strip())
