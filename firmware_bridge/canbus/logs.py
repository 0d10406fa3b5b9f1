"""CAN logs in every format that python-can reads, plain or gzipped."""

import gc
import importlib
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from firmware_bridge.canbus.adapters import import_can
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.log_decoder import LogDecoder
from firmware_bridge.canbus.plan import EXTENDED, Plan
from firmware_bridge.errors import InputError
from firmware_bridge.files import format_suffix
from firmware_bridge.streams import SAMPLE, Samples, open_binary, open_text

if TYPE_CHECKING:
    from can import Message

SUFFIXES = (".asc", ".blf", ".db", ".log", ".mf4", ".trc")
_CSV_HEADER = "timestamp,arbitration_id,"
_BLOCK_CHARACTERS = 1 << 20
_LONGEST_LINE = 1 << 13


def is_can_log(path: Path) -> bool:
    if format_suffix(path) != ".csv":
        return format_suffix(path) in SUFFIXES
    with open_text(path, errors="replace") as text:
        return text.read(len(_CSV_HEADER)) == _CSV_HEADER


def read_frames(path: Path) -> Iterator[tuple[int, str, int, bytes]]:
    """The time in ns, channel, key and data of each data frame."""
    with _open_messages(path, lambda _: None) as messages, _blaming(path, lambda: "not readable"):
        for message in messages:
            if not (message.is_error_frame or message.is_remote_frame):
                key = message.arbitration_id | EXTENDED * bool(message.is_extended_id)
                channel = "" if message.channel is None else str(message.channel)
                yield round(message.timestamp * 1e6) * 1000, channel, key, bytes(message.data)


class CanLog:
    """Iterating gives the log's samples and time marks in pieces, in the file's order."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan
        self.decoder = Decoder(plan)
        self.notes: list[str] = []
        self._log = LogDecoder(self.decoder, self._route)

    def __iter__(self) -> Iterator[Samples]:
        steps = self._read_candump() if format_suffix(self.path) == ".log" else self._read_others()
        for _ in steps:
            self._refuse_mixed_channels()
            if len(self._log.samples):
                yield self._take()
        if not self._log.frames:
            raise InputError(f"{self.path}: holds no CAN frames")
        self._log.mark_end()
        yield self._take()
        if not any(self._log.buses_heard()):
            channels = ", ".join(filter(None, self._log.channels)) or "unnamed"
            self.notes.append(f"no frame is one of {self.plan.name}'s (channels: {channels})")

    def counts(self) -> dict[str, int]:
        log = self._log
        return self.decoder.counts() | {
            "other_frames": self.decoder.other_frames,
            "error_frames": log.error_frames,
            "remote_frames": log.remote_frames,
        }

    def _take(self) -> Samples:
        samples = np.frombuffer(bytearray(self._log.samples), SAMPLE)
        self._log.samples.clear()
        return samples

    def _route(self, channel: str) -> int:
        buses = self.plan.buses
        return self.decoder.bus_mask([b.name for b in buses if b.log_channel in (None, channel)])

    def _refuse_mixed_channels(self) -> None:
        """One id often means different things on two wires."""
        heard = dict(zip(self._log.channels, self._log.buses_heard(), strict=True))
        for index, bus in enumerate(self.plan.buses):
            channels = [channel for channel, buses in heard.items() if buses >> index & 1]
            if len(channels) > 1:
                raise InputError(
                    f"{self.path}: channels {' and '.join(channels)} both carry ids of bus "
                    f"{bus.name}; name the right one as `log_channel` in the vehicle file"
                )

    def _read_candump(self) -> Iterator[None]:
        rest = b""
        with open_text(self.path, errors="replace") as text:
            while block := text.read(_BLOCK_CHARACTERS).encode():
                block, offset = rest + block, 0
                while block.find(b"\n", offset) >= 0:
                    with _blaming(self.path, lambda: f"line {self._log.place}"):
                        offset = self._log.read_candump(block, offset)
                    yield
                rest = block[offset:]
                if len(rest) > _LONGEST_LINE:
                    raise InputError(f"{self.path}: line {self._log.place + 1}: not a CAN frame")
        try:
            self._log.read_candump(rest + b"\n", 0)
        except ValueError:
            self.notes.append(f"line {self._log.place}, the last, is cut short and was skipped")
        yield

    def _read_others(self) -> Iterator[None]:
        with _open_messages(self.path, self.notes.append) as messages:
            more = True
            while more:
                with _blaming(self.path, lambda: f"frame {self._log.place}: not readable"):
                    more = self._log.read_messages(messages)
                yield


@contextmanager
def _open_messages(path: Path, note: Callable[[str], None]) -> Iterator[Iterator["Message"]]:
    suffix = format_suffix(path)
    if not is_can_log(path):
        raise InputError(f"{path}: not a CAN log; those end in {', '.join(SUFFIXES)} or .csv")
    can = import_can()
    logging.getLogger("can.io").setLevel(logging.ERROR)
    with ExitStack() as stack:
        source: Any
        if suffix in (".blf", ".db", ".mf4"):
            source = stack.enter_context(open_binary(path))
        else:
            source = stack.enter_context(open_text(path, errors="replace"))
        if suffix == ".mf4" and can.io.mf4.asammdf is None:
            importlib.import_module("asammdf")
            importlib.reload(can.io.mf4)
        if suffix in (".db", ".mf4") and path.suffix.lower() == ".gz":
            # These two are read by seeking, and SQLite only by name.
            copy = stack.enter_context(tempfile.NamedTemporaryFile(suffix=suffix))
            shutil.copyfileobj(source, copy)
            copy.flush()
            source = Path(copy.name)
        elif suffix in (".db", ".mf4"):
            source = path
        reader = _start_reader(can.io.MESSAGE_READERS[suffix], source, path)
        stack.callback(reader.stop)
        # python-can stops without a word where a BLF is cut.
        if path.suffix.lower() == ".blf" and path.stat().st_size < reader.file_size:
            note(f"is cut short, at {path.stat().st_size:,} of {reader.file_size:,} bytes")
        yield iter(reader)


def _start_reader(reader_class: Any, source: Any, path: Path) -> Any:
    try:
        return reader_class(source)
    except Exception as error:
        cause = f"{str(error) or type(error).__name__:.200}"
        # What asammdf leaves half built prints a traceback when it is collected.
        hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    gc.collect()
    sys.unraisablehook = hook
    raise InputError(f"{path}: not readable as {format_suffix(path)[1:].upper()}: {cause}")


@contextmanager
def _blaming(path: Path, place: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # python-can's readers let any error of a damaged file through.
        raise InputError(f"{path}: {place()}: {str(error) or type(error).__name__:.200}") from None
