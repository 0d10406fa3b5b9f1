"""Bounded reads and atomic writes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from firmware_bridge.errors import InputError

_KINDS = {
    *("asc", "blf", "csv", "db", "eyesup", "log", "mf4", "trc"),
    *("bundle", "dbc", "html", "json", "pem", "toml", "xml"),
}


def read_bounded(path: Path, limit_bytes: int) -> bytes:
    """The whole of a file that may hold at most `limit_bytes`."""
    with path.open("rb") as file:
        content = file.read(limit_bytes + 1)
    if len(content) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes:,} bytes")
    return content


def read_text(path: Path, limit_bytes: int) -> str:
    """The whole of a UTF-8 file, less any byte-order mark."""
    try:
        return read_bounded(path, limit_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start}: not UTF-8 text; save it as UTF-8") from None


def format_suffix(path: Path) -> str:
    """The suffix that tells the format: `.asc` for `Drive.1.ASC.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_outputs(inputs: Sequence[Path], **outputs: Path | list[Path | None] | None) -> None:
    """Before long work: each output, named by its kind's suffix, can be written and loses nothing.

    A file of another kind is not replaced, since `--report *.csv` makes a drive the output.
    """
    targets = set()
    named = [
        (kind, path)
        for kind, paths in outputs.items()
        for path in (paths if isinstance(paths, list) else [paths])
        if path
    ]
    for kind, path in named:
        target = Path(os.path.realpath(path))
        if target in targets:
            raise InputError(f"{path}: each output needs a file of its own")
        targets.add(target)
        if path.is_dir() or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
            raise InputError(f"{path}: must be a file in an existing folder that you may write")
        if not path.exists():
            continue
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise InputError(f"{path}: is also an input; choose another name for the output")
        if path.stat().st_size and format_suffix(path)[1:] in _KINDS - {kind}:
            raise InputError(f"{path}: exists and is no .{kind} file, so it is not replaced")


@contextmanager
def atomic_write(path: Path, permissions: int = 0o666) -> Iterator[BinaryIO]:
    """A file that replaces `path` when the block ends well, and leaves no trace otherwise."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file, so it cannot be replaced")
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Make the folder's new names survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
