"""What the readers of logs and tables share: opening a file that may be gzipped, and arrays."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import SAMPLE_FIELDS
from firmware_bridge.errors import InputError

Samples = NDArray[np.void]

SAMPLE = np.dtype(SAMPLE_FIELDS)
# NumPy copies records field by field, and opaque ones several times faster.
_OPAQUE = np.dtype((np.void, SAMPLE.itemsize))
_LONGEST_LINE_BYTES = 2_000_000


def joined(parts: list[Samples]) -> Samples:
    """A new array of these samples, one part after another."""
    opaque = [part.view(_OPAQUE) for part in parts] or [np.empty(0, _OPAQUE)]
    return np.concatenate(opaque).view(SAMPLE)


def picked(samples: Samples, indices: NDArray[np.intp]) -> Samples:
    return samples.view(_OPAQUE).take(indices).view(SAMPLE)


def in_time_order(samples: Samples) -> Samples:
    """Samples that share a time keep their order."""
    return picked(samples, np.argsort(samples["time_ns"], kind="stable"))


@contextmanager
def open_binary(path: Path) -> Iterator[BinaryIO]:
    """The file's content, unzipped if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(BinaryIO, file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: cut short, damaged or not gzipped: {error}") from None


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[TextIO]:
    """UTF-8 text, with any byte-order mark dropped and every line end a newline."""
    try:
        with open_binary(path) as file:
            yield io.TextIOWrapper(
                io.BufferedReader(_BoundedLines(file, path)), "utf-8-sig", errors
            )
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV in UTF-8") from None


class _BoundedLines(io.RawIOBase):
    """A library that reads by lines would take a file without line ends into memory whole."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._line_bytes = file, path, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._file.read(len(buffer))
        self._line_bytes = 0 if b"\n" in block or b"\r" in block else self._line_bytes + len(block)
        if self._line_bytes > _LONGEST_LINE_BYTES:
            raise InputError(f"{self._path}: has a line of over {_LONGEST_LINE_BYTES:,} bytes")
        buffer[: len(block)] = block
        return len(block)
