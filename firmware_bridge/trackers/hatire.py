"""The hatire head tracker: 30 little-endian bytes a frame, without checksum, clock or quality."""

import struct
from math import degrees, radians

from firmware_bridge.splitter import INCOMPLETE, INVALID
from firmware_bridge.trackers.codec import Codec, TrackerFrame

# Sync, code, three angles in degrees, three translations that we do not use, end mark.
_FRAME = struct.Struct("<2sH3f12x2s")
_END = b"\x55\x55"
_LAST_COUNTER = 1000
_STATUS_CODES = range(2000, 10_000)
_FIRST_ERROR_CODE = 9000


class Hatire(Codec):
    """Takes the angles as the firmware labels them: yaw, pitch, roll."""

    SYNC = b"\xaa\xaa"
    COUNTER_MODULUS = 1000

    def take(self, buffer: bytes, start: int) -> int:
        if len(buffer) - start < _FRAME.size:
            return INCOMPLETE
        _, code, yaw, pitch, roll, end = _FRAME.unpack_from(buffer, start)
        if end != _END:
            return INVALID
        if code <= _LAST_COUNTER:
            angles = radians(yaw), radians(pitch), radians(roll)
            self.frames.append(TrackerFrame(*angles, None, None, None, None, None, code))
        elif code not in _STATUS_CODES:
            return INVALID
        elif code >= _FIRST_ERROR_CODE:
            self.device_errors += 1
        return _FRAME.size

    def encode(self, frame: TrackerFrame) -> bytes:
        angles = (frame.head_yaw_rad, frame.head_pitch_rad, frame.head_roll_rad)
        code = (frame.counter or 0) % self.COUNTER_MODULUS
        return _FRAME.pack(self.SYNC, code, *(degrees(angle or 0) for angle in angles), _END)
