"""What writer and reader agree on."""

import struct
import zlib
from typing import Any

import msgpack

VERSION = 1
SUFFIX = ".eyesup"
MAGIC: bytes = msgpack.packb("eyesup recording")
# The largest record that a reader accepts, packed or unpacked. A block of ticks is under 0.3 MB.
RECORD_LIMIT_BYTES = 8_000_000

SAMPLE_SIZE = 24
# What the service adds to each tick, as a NumPy dtype and as a struct.
NOTE_FIELDS = [
    (name, "<u4") for name in ("sample_count", "service_faults", "lateness_us", "compute_us")
]
NOTE = struct.Struct("<4I")

Record = dict[str, Any]


def file_header() -> bytes:
    return MAGIC + bytes(msgpack.packb(VERSION))


def pack_record(record: Record) -> bytes:
    """zlib's checksum is what tells a whole record from one torn by a power cut."""
    # A small window keeps the compressor's memory, set up afresh each time, in the cache.
    compressor = zlib.compressobj(level=1, wbits=12, memLevel=5)
    return bytes(msgpack.packb(compressor.compress(msgpack.packb(record)) + compressor.flush()))


def unpack_record(packed: bytes) -> Record:
    """Raises ValueError where it is damaged or too large."""
    decompressor = zlib.decompressobj()
    try:
        content = decompressor.decompress(packed, RECORD_LIMIT_BYTES)
    except zlib.error as error:
        raise ValueError(error) from None
    record = msgpack.unpackb(content) if decompressor.eof else None
    if not isinstance(record, dict):
        raise ValueError("not a whole record")
    return record
