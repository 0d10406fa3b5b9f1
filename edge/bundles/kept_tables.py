"""Tables on disk, behind a checksum that ties them to their bundle and to this build."""

import hashlib
import json
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

import cython_core
import edge.monitor
from edge.bundles.store import write_file
from firmware_bridge.errors import InputError
from firmware_bridge.files import read_bounded

_SIZE_LIMIT_BYTES = 64_000_000
_CHECKSUM_BYTES = 32


@cache
def build_identity() -> str:
    """A digest of the code that makes tables. A version number would miss a rebuild."""
    numerics = Path(cython_core.__file__).parent
    sources = [*numerics.glob("*.so"), *numerics.glob("*.py"), Path(edge.monitor.__file__)]
    digest = hashlib.sha256(platform.machine().encode())
    for source in sorted(sources):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def read_tables(path: Path, bundle_digest: str, display: str | None) -> bytes | None:
    """None where they are missing, damaged, or were made for anything else."""
    with suppress(OSError, InputError):
        content = read_bounded(path, _SIZE_LIMIT_BYTES)
        tables = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] == _checksum(bundle_digest, display, tables):
            return tables
    return None


def write_tables(path: Path, bundle_digest: str, display: str | None, tables: bytes) -> None:
    write_file(path, _checksum(bundle_digest, display, tables), tables)


def _checksum(bundle_digest: str, display: str | None, tables: bytes) -> bytes:
    digest = hashlib.sha256(json.dumps([build_identity(), bundle_digest, display]).encode())
    digest.update(tables)
    return digest.digest()
