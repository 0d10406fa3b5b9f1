"""A board's two slots: the active bundle, and the one to go back to.

Bundles and their tables are files named by digest, which an install only adds. The switch is the
atomic replacement of `slots.json`, so a cut at any moment leaves both slots as they were or as
they should be. Files in neither slot are removed afterwards.
"""

import fcntl
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from cython_core.limits import require_within
from edge.bundles.limits import FILE_LIMIT_BYTES, LATEST_US
from firmware_bridge.background import describe
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.errors import InputError
from firmware_bridge.files import atomic_write, read_bounded, sync_folder
from firmware_bridge.settings import from_table, to_table

FORMAT_VERSION = 1
# A start may also be cut short by the ignition, so one failure proves nothing.
MOST_STARTS = 3
_LOCK_TIMEOUT_S = 20
# The second is a copy, for when the card has damaged the first.
_SLOTS_NAMES = ("slots.json", "slots.copy.json")
_DIGEST = "[0-9a-f]{64}"
_OWN_FILE = re.compile(rf"({_DIGEST})\.(?:bundle|tables)|\.(?:{_DIGEST}|slots)\.[\w.]+\.tmp")


@dataclass(frozen=True)
class Slot:
    """A bundle is `proven` once it has run. Until then, `starts` counts the tries."""

    digest: str
    vehicle: str
    created_us: int
    provenance: dict[str, str] = field(default_factory=dict)
    supervisor: bool = False
    proven: bool = False
    starts: int = 0

    def __post_init__(self) -> None:
        if not re.fullmatch(_DIGEST, self.digest):
            raise ValueError("digest is not a SHA-256")
        require_within(self, 0, LATEST_US, "created_us")


@dataclass(frozen=True)
class Dropped:
    digest: str
    reason: str

    def __str__(self) -> str:
        return f"bundle {self.digest[:12]} was dropped: {self.reason}"


@dataclass(frozen=True)
class Slots:
    active: Slot | None = None
    previous: Slot | None = None
    dropped: Dropped | None = None

    @property
    def filled(self) -> list[Slot]:
        return [slot for slot in (self.active, self.previous) if slot is not None]

    def with_active(self, new: Slot) -> "Slots":
        """A bundle that has run is never given up for one that has not."""
        proven = new.proven or any(s.proven for s in self.filled if s.digest == new.digest)
        others = [slot for slot in self.filled if slot.digest != new.digest]
        others.sort(key=lambda slot: not slot.proven)
        return Slots(replace(new, proven=proven), others[0] if others else None)

    def without(self, digest: str, reason: str) -> "Slots":
        active, previous, *_ = [*(s for s in self.filled if s.digest != digest), None, None]
        return Slots(active, previous, Dropped(digest, reason))

    def started(self, digest: str, proven: bool, starts: int) -> "Slots":
        if self.active is None or self.active.digest != digest:
            return self
        return replace(self, active=replace(self.active, proven=proven, starts=starts))


class DamagedStoreError(InputError):
    pass


class Store:
    """Reading needs no lock. Call `switch` only inside `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def slots_path(self) -> Path:
        return self.folder / _SLOTS_NAMES[0]

    def bundle_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.bundle"

    def tables_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.tables"

    def slots(self) -> Slots:
        damaged = False
        for path in (self.folder / name for name in _SLOTS_NAMES):
            try:
                table = json.loads(read_bounded(path, FILE_LIMIT_BYTES))
                version = table["format"]
                if version <= FORMAT_VERSION:
                    return from_table(Slots, table["slots"], path)
            except FileNotFoundError:
                continue
            except (PermissionError, NotADirectoryError):
                raise
            except (OSError, ValueError, TypeError, KeyError, RecursionError):
                damaged = True
                continue
            raise InputError(f"{path}: format: is {version}; this release reads {FORMAT_VERSION}")
        if damaged:
            raise DamagedStoreError(f"{self.slots_path}: damaged; installing a bundle mends it")
        return Slots()

    def read(self, digest: str) -> bytes:
        """Raises RefusedError unless the file is just as it was installed."""
        with suppress(OSError, InputError):
            content = read_bounded(self.bundle_path(digest), FILE_LIMIT_BYTES)
            if hashlib.sha256(content).hexdigest() == digest:
                return content
        raise RefusedError(Refusal.BAD_SIGNATURE, "its file in the store is missing or damaged")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Raises RefusedError for any failure to write."""
        descriptor = None
        try:
            self._create()
            descriptor = os.open(self.folder, os.O_RDONLY)
            end_s = time.monotonic() + _LOCK_TIMEOUT_S
            while not _try_lock(descriptor):
                if time.monotonic() > end_s:
                    raise RefusedError(Refusal.BUSY, "another install holds the store")
                time.sleep(0.01)
            yield
        except (OSError, InputError) as error:
            reason = f"the store cannot be written: {describe(error)}"
            raise RefusedError(Refusal.STORE_FAILED, reason) from None
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def drop(self, digest: str, reason: str) -> None:
        self._note(lambda slots: slots.without(digest, reason))

    def record_start(self, digest: str, *, proven: bool = False, starts: int = 0) -> None:
        self._note(lambda slots: slots.started(digest, proven, starts))

    def _note(self, change: Callable[[Slots], Slots]) -> None:
        """A store that is full or read-only is no reason not to run."""
        with suppress(RefusedError), self.locked():
            slots = self.slots()
            if (changed := change(slots)) != slots:
                self.switch(changed)

    def _create(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            sync_folder(self.folder.parent)

    def switch(self, slots: Slots) -> None:
        text = json.dumps({"format": FORMAT_VERSION, "slots": to_table(slots)}, indent=1) + "\n"
        write_file(self.slots_path, text.encode())
        # The switch has happened, and no later failure may be taken to mean that it has not.
        with suppress(OSError, InputError):
            write_file(self.folder / _SLOTS_NAMES[1], text.encode())
            kept = {slot.digest for slot in slots.filled}
            for path in self.folder.iterdir():
                if (own := _OWN_FILE.fullmatch(path.name)) and own[1] not in kept:
                    path.unlink()


def write_file(path: Path, *parts: bytes) -> None:
    """Readable whatever the umask: root may install, and the service's user must then start it."""
    with atomic_write(path) as file:
        os.fchmod(file.fileno(), 0o644)
        file.writelines(parts)


def format_time(unix_us: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(unix_us // 10**6))


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
