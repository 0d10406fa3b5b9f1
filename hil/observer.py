"""What the service says on the bus, gathered tick by tick."""

import struct
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.monitor import TICK_NS
from firmware_bridge.outputs import status

# `time_ns` is when the status frame came, from the drive's start. `number` counts deadlines.
TICK_FIELDS = [
    ("time_ns", "<i8"),
    ("number", "<i8"),
    ("faults", "<u4"),
    *[(name, "u1") for name in ("stage", "cause", "zone")],
    *[(name, "<f4") for name in ("lateness_us", "compute_us")],
    *[(name, "<f4") for name in ("speed_mps", "glance_s", "threshold_s")],
]
_HEAD, _TIMING, _GLANCE = struct.Struct("<qqI3B5f"), struct.Struct("<2f"), struct.Struct("<3f")
_TIMING_AT, _GLANCE_AT = _HEAD.size - 20, _HEAD.size - 12
_RESOURCES = struct.Struct("<3q")
_TICK_MODULUS = 1 << 16
# A tick number this far ahead of the clock comes from a new process.
_RESTART_NS = 10_000_000_000


class Observer:
    """Takes its memory at the start, so that a long run's own growth is not the service's."""

    def __init__(self, duration_s: float) -> None:
        self._rows = bytearray(_HEAD.size * int(duration_s * 1e9 / TICK_NS + 250))
        self._resources = bytearray(_RESOURCES.size * int(duration_s + 10))
        self._resource_count = 0
        self.count = 0
        self.digests: set[bytes] = set()
        self.bad_frames = 0
        self.restarts_ns: list[int] = []
        self.shadow = False
        self.last_ns = 0
        self._tick = self._number = -1

    def take(self, time_ns: int, index: int, data: bytes) -> None:
        """One frame, `index` ids after the first status id."""
        try:
            message = status.decode(index, data)
        except ValueError:
            self.bad_frames += 1
            return
        row_at = (self.count - 1) * _HEAD.size
        if isinstance(message, status.Status):
            self._begin_tick(time_ns, message)
        elif isinstance(message, status.Identity):
            self.digests.add(message.profile_digest)
        elif isinstance(message, status.Resources):
            at = self._resource_count * _RESOURCES.size
            self._resources[at : at + _RESOURCES.size] = _RESOURCES.pack(time_ns, *message)
            self._resource_count += 1
        elif self.count and message.tick == self._tick & 0xFF:
            if isinstance(message, status.Timing):
                _TIMING.pack_into(self._rows, row_at + _TIMING_AT, *message[1:])
            else:
                _GLANCE.pack_into(self._rows, row_at + _GLANCE_AT, *message[1:])

    def ticks(self, first: int = 0) -> NDArray[Any]:
        """A `TICK_FIELDS` array of the ticks heard, from the one with this index on."""
        return np.frombuffer(self._rows[first * _HEAD.size : self.count * _HEAD.size], TICK_FIELDS)

    def resources(self) -> NDArray[np.int64]:
        """Rows of (time_ns, CPU time in ms, resident memory in kB)."""
        used = self._resources[: self._resource_count * _RESOURCES.size]
        return np.frombuffer(used, np.int64).reshape(-1, 3)

    def _begin_tick(self, time_ns: int, message: status.Status) -> None:
        step = (message.tick - self._tick) % _TICK_MODULUS if self.count else 1
        elapsed_ns = time_ns - self.last_ns
        if self.count and (step == 0 or step * TICK_NS > elapsed_ns + _RESTART_NS):
            self.restarts_ns.append(time_ns)
            step = max(round(elapsed_ns / TICK_NS), 1)
        self._tick, self._number, self.last_ns = message.tick, self._number + step, time_ns
        self.shadow = message.shadow
        states = message.faults, message.stage, message.cause, message.zone
        at = self.count * _HEAD.size
        self._rows[at : at + _HEAD.size] = _HEAD.pack(time_ns, self._number, *states, *[nan] * 5)
        self.count += 1
