"""The bridge's firmware, less the hardware, which `main` hands in. Runs under MicroPython."""

import struct

from firmware_bridge.controller import framing, patterns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Hardware(Protocol):
        """No method may wait. A read gives no bytes when none have come."""

        def read_board(self) -> bytes: ...
        def write_board(self, data: bytes) -> None: ...
        def read_tracker(self, limit: int) -> bytes: ...
        def write_tracker(self, data: bytes) -> None: ...
        def set_tracker_baud(self, baud: int) -> None: ...
        def show(self, levels: int) -> None: ...


HEARTBEAT_TIMEOUT_US = 200_000
# MicroPython's `ticks_us` wraps here on a 32-bit controller.
CLOCK_MASK = (1 << 30) - 1
# Gathering tracker bytes for this long keeps the frames' overhead small.
_GATHER_US = 2_000
_CHUNK_LIMIT = framing.PAYLOAD_LIMIT - framing.STAMP_SIZE


class Relay:
    """Shows a fault from power-up until the first heartbeat, and whenever heartbeats stop."""

    def __init__(self, hardware: "Hardware", now_us: int) -> None:
        self._hardware = hardware
        self._sender = framing.Sender()
        self._receiver = framing.Receiver()
        self._patterns = patterns.Patterns(True)
        self._stage, self._flags = patterns.SILENT, patterns.FAULT
        self._heartbeat_us = self._forwarded_us = self._shown_us = now_us
        self._baud = 0
        self._levels = -1

    def step(self, now_us: int) -> None:
        """Call this at least every few milliseconds."""
        if (now_us - self._forwarded_us) & CLOCK_MASK >= _GATHER_US:
            data = self._hardware.read_tracker(_CHUNK_LIMIT)
            if data:
                stamp = struct.pack(framing.STAMP_LAYOUT, now_us & CLOCK_MASK)
                self._send(framing.FROM_TRACKER, stamp + data)
            if len(data) < _CHUNK_LIMIT:
                self._forwarded_us = now_us
        data = self._hardware.read_board()
        if data:
            for kind, payload, _ in self._receiver.feed(data):
                if kind == framing.TO_TRACKER:
                    self._hardware.write_tracker(payload)
                elif kind == framing.HEARTBEAT and len(payload) >= framing.HEARTBEAT_SIZE:
                    self._take_heartbeat(payload, now_us)
        if (now_us - self._heartbeat_us) & CLOCK_MASK >= HEARTBEAT_TIMEOUT_US:
            self._stage, self._flags = patterns.SILENT, patterns.FAULT
        self._show(now_us)

    def _take_heartbeat(self, payload: bytes, now_us: int) -> None:
        stage, self._flags, baud = struct.unpack_from(framing.HEARTBEAT_LAYOUT, payload)
        self._stage = min(stage, patterns.URGENT)
        self._heartbeat_us = now_us
        if baud != self._baud:
            self._baud = baud
            self._hardware.set_tracker_baud(baud)
        self._send(framing.ANSWER, b"")

    def _show(self, now_us: int) -> None:
        elapsed_ms = ((now_us - self._shown_us) & CLOCK_MASK) // 1000
        self._shown_us = (self._shown_us + elapsed_ms * 1000) & CLOCK_MASK
        levels = self._patterns.levels(elapsed_ms, self._stage, self._flags)
        if levels != self._levels:
            self._levels = levels
            self._hardware.show(levels)

    def _send(self, kind: int, payload: bytes) -> None:
        self._hardware.write_board(self._sender.frame(kind, payload))
