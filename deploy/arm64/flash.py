"""Writes a disk image to a card and reads it back, unless the card is in use."""

import errno
import hashlib
import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from deploy.arm64.stages import run
from firmware_bridge.errors import InputError

CHUNK_BYTES = 4 << 20
SYNC_EVERY_BYTES = 64 << 20
SECTOR_BYTES = 512
# As in image/disk.cfg.
DISK_SIGNATURE = (0xE7E50B01).to_bytes(4, "little")
# A card that once had a GPT keeps a copy of it here, which some loaders prefer to our table.
BACKUP_TABLE_BYTES = 1 << 20
COLUMNS = "PATH,TYPE,SIZE,RO,RM,HOTPLUG,MODEL,LABEL,FSTYPE,MOUNTPOINTS"


class VerificationError(Exception):
    """The card does not hold what was written to it."""


@dataclass(frozen=True)
class Disk:
    path: Path
    size_bytes: int
    description: str


def flash(image: Path, device: Path, confirm: Callable[[Disk], bool]) -> None:
    """Erase `device` and put `image` on it, if it is a free card and `confirm` agrees."""
    with image.open("rb") as source:
        size_bytes = _check_image(image, source)
        disk = inspect(device)
        if disk.size_bytes < size_bytes:
            raise InputError(
                f"{device}: holds {disk.size_bytes:,} bytes, and the image needs {size_bytes:,}"
            )
        # Held from before the question, so that nothing can mount the card while it is answered.
        with _open_exclusively(disk.path) as card:
            if not confirm(disk):
                raise InputError(f"{device}: not confirmed, so nothing was written")
            written = _write(source, card, size_bytes, disk.size_bytes)
            if read_back(card, size_bytes) != written:
                raise VerificationError(
                    f"{device}: does not hold what was written; use another card"
                )


def inspect(device: Path) -> Disk:
    """Describe a disk that may be erased, and refuse any other."""
    if not stat.S_ISBLK(device.stat().st_mode):
        raise InputError(f"{device}: not a disk; `lsblk` lists them")
    listing = run("lsblk", "--json", "--tree", "--bytes", "--output", COLUMNS, device.resolve())
    return judge(json.loads(listing)["blockdevices"][0])


def judge(entry: dict[str, Any]) -> Disk:
    """The same, from what lsblk says of a device."""
    path = entry["path"]
    if entry["type"] not in ("disk", "loop"):
        raise InputError(f"{path}: only a part of a disk; name the whole card")
    parts = list(_family(entry))
    for part in parts:
        if mounts := [mount for mount in part["mountpoints"] if mount]:
            system = any(mount in ("/", "/boot", "/usr", "[SWAP]") for mount in mounts)
            advice = "this is the system's own disk" if system else "unmount it if it is the card"
            raise InputError(f"{path}: {part['path']} is mounted at {mounts[0]}; {advice}")
    if not (entry["rm"] or entry["hotplug"] or entry["type"] == "loop"):
        raise InputError(f"{path}: a fixed disk, not a card or a USB disk")
    if entry["ro"]:
        raise InputError(f"{path}: write-protected; look at the card's lock switch")
    contents = [part["label"] or part["fstype"] for part in parts if part["fstype"]]
    description = (
        f"{(entry['model'] or 'no model name').strip()}, {entry['size'] / 1e9:.1f} GB, "
        f"holding {', '.join(map(ascii, contents)) or 'no known file system'}"
    )
    return Disk(Path(path), entry["size"], description)


def ask(disk: Disk) -> bool:
    print(f"Everything on {disk.path} will be lost: {disk.description}.")
    try:
        return input(f"Type {disk.path} to go on: ").strip() == str(disk.path)
    except EOFError:
        return False


def read_back(card: BinaryIO, size_bytes: int) -> bytes:
    """The SHA-256 of the card's first bytes, from the card itself and not from the cache."""
    os.posix_fadvise(card.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    digest = hashlib.sha256()
    for chunk in _chunks(card, size_bytes, "verifying"):
        digest.update(chunk)
    return digest.digest()


def _family(entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield entry
    for child in entry.get("children", []):
        yield from _family(child)


def _check_image(image: Path, source: BinaryIO) -> int:
    table = source.read(SECTOR_BYTES)
    if table[440:444] != DISK_SIGNATURE or table[510:] != b"\x55\xaa":
        raise InputError(f"{image}: not a disk image of eyesup; `make image` builds one")
    first, count = (int.from_bytes(table[at : at + 4], "little") for at in (502, 506))
    size_bytes = source.seek(0, os.SEEK_END)
    if size_bytes < (first + count) * SECTOR_BYTES:
        raise InputError(f"{image}: cut short: it ends before its last partition does")
    return size_bytes


def _open_exclusively(path: Path) -> BinaryIO:
    """The kernel also knows of uses that lsblk cannot see, such as a container's mounts."""
    try:
        return os.fdopen(os.open(path, os.O_RDWR | os.O_EXCL), "r+b")
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise InputError(f"{path}: in use by a mount, a RAID or a volume manager") from None
        raise


def _write(source: BinaryIO, card: BinaryIO, size_bytes: int, card_bytes: int) -> bytes:
    card.seek(max(card_bytes - BACKUP_TABLE_BYTES, 0))
    card.write(bytes(card_bytes - card.tell()))
    card.seek(0)
    digest = hashlib.sha256()
    for chunk in _chunks(source, size_bytes, "writing"):
        card.write(chunk)
        digest.update(chunk)
        # Syncing as it goes keeps the progress shown true.
        if card.tell() % SYNC_EVERY_BYTES == 0 or card.tell() == size_bytes:
            card.flush()
            os.fsync(card.fileno())
    return digest.digest()


def _chunks(file: BinaryIO, size_bytes: int, activity: str) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(min(CHUNK_BYTES, size_bytes - file.tell())):
        yield chunk
        if sys.stderr.isatty():
            end = "\n" if file.tell() == size_bytes else ""
            print(f"\r{activity} {file.tell() / size_bytes:.0%}", end=end, file=sys.stderr)
