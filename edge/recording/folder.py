"""One run's file in the folder of recordings. Everything here may block."""

import os
from collections import deque
from pathlib import Path

from edge.recording.layout import SUFFIX, Record, file_header, pack_record
from edge.recording.settings import RecorderSettings
from firmware_bridge.background import describe
from firmware_bridge.files import sync_folder

# Ticks stop this far short of the limit, which leaves room for markers and the closing record.
_RESERVE_BYTES = 20_000
_HELD_LIMIT = 1000


class RecordingFile:
    """Drops ticks that it cannot write, and holds other records until it can."""

    def __init__(self, settings: RecorderSettings) -> None:
        self.problem: str | None = None
        self.path: Path | None = None
        self.size_bytes = 0
        self._settings = settings
        self._limit_bytes = int(settings.limit_mb * 1e6)
        self._others_bytes = 0
        self._descriptor: int | None = None
        self._held: deque[bytes] = deque()

    def write(self, record: Record) -> None:
        packed, is_ticks = pack_record(record), record["kind"] == "ticks"
        if not is_ticks and (record["kind"] != "marker" or len(self._held) < _HELD_LIMIT):
            self._held.append(packed)
        try:
            while self._held:
                self._append(self._held[0], reserve_bytes=0)
                self._held.popleft()
            if is_ticks:
                self._append(packed, _RESERVE_BYTES)
                self.problem = None
        except OSError as error:
            self.problem = f"{self._settings.folder}: {describe(error)}"
        if record["kind"] == "end" and self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _append(self, packed: bytes, reserve_bytes: int) -> None:
        if self.size_bytes == 0:
            packed, reserve_bytes = file_header() + packed, _RESERVE_BYTES
        self._make_room(len(packed) + reserve_bytes)
        descriptor = self._create() if self._descriptor is None else self._descriptor
        if os.fstat(descriptor).st_nlink == 0:
            raise OSError("the recording was deleted while in use; restart the service")
        try:
            written = 0
            while written < len(packed):
                written += os.pwrite(descriptor, packed[written:], self.size_bytes + written)
            os.fdatasync(descriptor)
        except OSError:
            # Half a record would hide all that follows it.
            os.ftruncate(descriptor, self.size_bytes)
            raise
        self.size_bytes += len(packed)

    def _create(self) -> int:
        """Files are numbered, since a board may have no clock that survives a restart."""
        folder = self._settings.folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        number = max((int(path.stem) for path in self._others()), default=0) + 1
        path = folder / f"{number:06d}{SUFFIX}"
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self.path = path
        sync_folder(folder)
        return self._descriptor

    def _others(self) -> list[Path]:
        """The earlier recordings, oldest first. A file that someone has renamed is not ours."""
        paths = self._settings.folder.glob(f"*{SUFFIX}")
        ours = [path for path in paths if path.stem.isdecimal() and path != self.path]
        return sorted(ours, key=lambda path: int(path.stem))

    def _make_room(self, needed_bytes: int) -> None:
        room_bytes = self._limit_bytes - self.size_bytes - needed_bytes
        if self._descriptor is not None and self._others_bytes <= room_bytes:
            return
        sizes = {path: path.stat().st_size for path in self._others()}
        self._others_bytes = sum(sizes.values())
        if self._settings.when_full == "delete_oldest" and room_bytes >= 0:
            # The new file takes its number before the last of the old ones can go.
            if self._descriptor is None:
                self._create()
            for path, size_bytes in sizes.items():
                if self._others_bytes > room_bytes:
                    path.unlink()
                    self._others_bytes -= size_bytes
        if self._others_bytes > room_bytes:
            raise OSError(f"has reached limit_mb = {self._settings.limit_mb:g}; move files away")
