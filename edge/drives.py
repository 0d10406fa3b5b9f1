"""Reads signal tables, CAN logs and recordings as drives: merged by time, with flat memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.sources import Reading, has_clips, read_source, signals_in
from edge.timebase import Timebase, seconds
from firmware_bridge.errors import InputError
from firmware_bridge.streams import Samples, in_time_order, joined, picked

__all__ = ["Chunk", "Drive", "Reading", "has_clips", "read_drives", "signals_in"]

# A longer silence of every file is a break in the drive, through which nothing is ticked.
LONGEST_GAP_NS = 120_000_000_000
# Two files belong together if they share this much of the shorter one's span.
LEAST_OVERLAP = 0.5


class Chunk(NamedTuple):
    """Samples in time order, perhaps none. The files reach from `start_ns` to `end_ns` here."""

    samples: Samples
    start_ns: int
    end_ns: int
    after_break: bool = False


@dataclass(frozen=True)
class Drive:
    """One clip. Its chunks can be read once, and only until the next drive is taken."""

    clip: str
    chunks: Iterator[Chunk]

    def samples(self) -> Samples:
        return joined([chunk.samples for chunk in self.chunks])


def read_drives(paths: Sequence[Path], reading: Reading | None = None) -> Iterator[Drive]:
    """One drive for each clip of the files, which are merged by time.

    Files that barely overlap raise InputError, at the latest after the drive's last chunk.
    """
    reading = reading or Reading()
    for index, path in enumerate(paths):
        if any(path.samefile(other) for other in paths[:index]):
            raise InputError(f"{path}: is given twice")
    sources = [groupby(read_source(path, reading), itemgetter(0)) for path in paths]
    for groups in zip_longest(*sources):
        clip = _common_clip(paths, [group and group[0] for group in groups])
        streams = [
            _Stream(path, clip, map(itemgetter(1), pieces), reading)
            for path, (_, pieces) in zip(paths, groups, strict=True)
        ]
        yield Drive(clip, _chunks(_merge(streams), clip, reading))


def _common_clip(paths: Sequence[Path], clips: list[str | None]) -> str:
    clip = max(filter(None, clips), default="")
    for path, other in zip(paths, clips, strict=True):
        if other not in (clip, ""):
            raise InputError(
                f"{paths[clips.index(clip)]} has clip {clip!r} where {path} has "
                f"{'no more' if other is None else repr(other)}; "
                "files are merged only if they have the same clips in the same order"
            )
    return clip


class _Stream:
    """One file's part of one clip, in time order. `pending` is empty only at its end."""

    def __init__(self, path: Path, clip: str, pieces: Iterator[Samples], reading: Reading) -> None:
        self.path = path
        self.pending: Samples
        self._place = f"{path}: clip {clip}" if clip else str(path)
        self._pieces = Timebase(lambda text: reading.note(f"{self._place}: {text}")).steady(pieces)
        self._refill()
        self.first_ns = int(self.pending["time_ns"][0])

    def take_until(self, time_ns: int) -> Samples:
        count = np.searchsorted(self.pending["time_ns"], time_ns, "right")
        taken, self.pending = self.pending[:count], self.pending[count:]
        if not len(self.pending):
            self._refill()
        return taken

    def _refill(self) -> None:
        try:
            self.pending = next(self._pieces)
            self.last_ns = int(self.pending["time_ns"][-1])
        except StopIteration:
            self.pending = joined([])
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{self._place}: {error}") from None

    def overlaps(self, other: "_Stream") -> bool:
        shared_ns = min(self.last_ns, other.last_ns) - max(self.first_ns, other.first_ns)
        return shared_ns >= LEAST_OVERLAP * min(s.last_ns - s.first_ns for s in (self, other))

    def __str__(self) -> str:
        return f"{self._place} runs from {seconds(self.first_ns)} to {seconds(self.last_ns)}"


def _merge(streams: list[_Stream]) -> Iterator[Samples]:
    while running := [stream for stream in streams if len(stream.pending)]:
        until_ns = min(stream.last_ns for stream in running)
        parts = [stream.take_until(until_ns) for stream in running]
        yield parts[0] if len(parts) == 1 else in_time_order(joined(parts))
    together = streams[:1]
    for stream in together:
        together += [other for other in streams if other not in together and stream.overlaps(other)]
    for stream in streams:
        if stream not in together:
            raise InputError(
                f"{streams[0]}, but {stream}: they barely overlap. If they began together, add "
                f"--offset {stream.path}={(streams[0].first_ns - stream.first_ns) / 1e9:.3f}"
            )


def _chunks(pieces: Iterator[Samples], clip: str, reading: Reading) -> Iterator[Chunk]:
    """Split at breaks, and drop the time marks."""
    end_ns = None
    for piece in pieces:
        times_ns = piece["time_ns"]
        breaks = np.flatnonzero(times_ns[1:] - times_ns[:-1] > LONGEST_GAP_NS) + 1
        for part in np.split(piece, breaks) if len(breaks) else [piece]:
            start_ns = int(part["time_ns"][0])
            after_break = False
            if end_ns is not None and start_ns - end_ns > LONGEST_GAP_NS:
                after_break = True
                reading.note(
                    f"{f'clip {clip}: ' if clip else ''}time jumps ahead from {seconds(end_ns)} "
                    f"to {seconds(start_ns)}; the gap was skipped"
                )
            end_ns = int(part["time_ns"][-1])
            real = part["signal"] >= 0
            samples = part if real.all() else picked(part, np.flatnonzero(real))
            yield Chunk(samples, start_ns, end_ns, after_break)
