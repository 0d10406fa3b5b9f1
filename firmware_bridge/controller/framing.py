"""Frames between bridge and board. Runs under CPython and MicroPython.

    sync (A5 5A), kind, sequence number, payload length, payload, CRC-32 of all before it

Numbers are little-endian. A receiver ignores kinds that it does not know.
"""

import struct
from binascii import crc32

from firmware_bridge.splitter import INCOMPLETE, INVALID, Splitter

LINK_BAUD = 460_800
PAYLOAD_LIMIT = 128

# Bridge to board: the controller's microsecond clock, which wraps, then the tracker's bytes.
FROM_TRACKER = 1
STAMP_LAYOUT = "<I"
STAMP_SIZE = 4
# Board to bridge: bytes for the tracker.
TO_TRACKER = 2
# Board to bridge, every tick: the stage, the flags of `patterns`, and the tracker's baud.
HEARTBEAT = 3
HEARTBEAT_LAYOUT = "<BBI"
HEARTBEAT_SIZE = 6
# Bridge to board: a heartbeat has come.
ANSWER = 4

_SYNC = b"\xa5\x5a"
_HEADER_SIZE = 5
_CHECKSUM_SIZE = 4


class Sender:
    def __init__(self) -> None:
        self._sequence = 0

    def frame(self, kind: int, payload: bytes) -> bytes:
        if len(payload) > PAYLOAD_LIMIT:
            raise ValueError("payload too long")
        self._sequence = (self._sequence + 1) & 0xFF
        body = _SYNC + bytes((kind, self._sequence, len(payload))) + payload
        return body + struct.pack("<I", crc32(body))


class Receiver(Splitter):
    SYNC = _SYNC

    def __init__(self) -> None:
        super().__init__()
        self.losses = 0
        self._expected = -1
        self._frames: list[tuple[int, bytes, bool]] = []

    def feed(self, data: bytes) -> list[tuple[int, bytes, bool]]:
        """Each whole frame's kind and payload, and whether frames went missing before it."""
        self._frames = []
        self.split(data)
        return self._frames

    def take(self, buffer: bytes, start: int) -> int:
        if len(buffer) - start < _HEADER_SIZE:
            return INCOMPLETE
        kind, sequence, length = buffer[start + 2 : start + _HEADER_SIZE]
        if length > PAYLOAD_LIMIT:
            return INVALID
        end = start + _HEADER_SIZE + length
        if len(buffer) < end + _CHECKSUM_SIZE:
            return INCOMPLETE
        if struct.unpack_from("<I", buffer, end)[0] != crc32(buffer[start:end]):
            return INVALID
        follows_loss = self._expected not in (-1, sequence)
        self.losses += follows_loss
        self._expected = (sequence + 1) & 0xFF
        self._frames.append((kind, buffer[start + _HEADER_SIZE : end], follows_loss))
        return end + _CHECKSUM_SIZE - start
