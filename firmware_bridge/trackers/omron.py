"""The Omron HVC-P2 camera: polled, little-endian, without checksum, counter or clock."""

import struct
from math import degrees, isfinite, nan, radians

from firmware_bridge.splitter import INCOMPLETE, INVALID
from firmware_bridge.trackers.codec import Codec, TrackerFrame

_HEADER = struct.Struct("<cBI")
_COUNTS = struct.Struct("<3Bx")
# x, y, size, confidence; yaw, pitch, roll, confidence; gaze yaw, pitch; left, right blink.
_FACE = struct.Struct("<4h4h2b2h")
_FACE_LIMIT = 35
_ERROR_STATUSES = (0xF0, 0xFA, 0xFB, 0xFC, 0xFD, 0xFE, 0xFF)
_NO_ESTIMATE = -128
_FULL_SCALE = 1000
_NO_FACE = TrackerFrame(nan, nan, nan, 0.0, nan, nan, 0.0, nan)


class Omron(Codec):
    """Of several faces the largest, which is the nearest, is taken for the driver's."""

    SYNC = b"\xfe"
    BAUD = 9600
    # Detect face, direction, gaze and blink. Never age, gender, identity or an image.
    REQUEST = b"\xfe\x04\x03\x00\xcc\x00\x00"

    def take(self, buffer: bytes, start: int) -> int:
        if len(buffer) - start < _HEADER.size:
            return INCOMPLETE
        _, status, length = _HEADER.unpack_from(buffer, start)
        if status in _ERROR_STATUSES and length == 0:
            self.device_errors += 1
            return _HEADER.size
        face_count, rest = divmod(length - _COUNTS.size, _FACE.size)
        if status or rest or not 0 <= face_count <= _FACE_LIMIT:
            return INVALID
        body = buffer[start + _HEADER.size : start + _HEADER.size + length]
        if len(body) >= _COUNTS.size and _COUNTS.unpack_from(body) != (0, 0, face_count):
            return INVALID
        if len(body) < length:
            return INCOMPLETE
        faces = list(_FACE.iter_unpack(body[_COUNTS.size :]))
        if not all(map(_is_plausible, faces)):
            return INVALID
        self.frames.append(_frame(max(faces, key=lambda face: face[2])) if faces else _NO_FACE)
        return _HEADER.size + int(length)

    def encode(self, frame: TrackerFrame) -> bytes:
        body = _COUNTS.pack(0, 0, 0)
        if _known(frame.head_yaw_rad):
            head = (frame.head_yaw_rad, frame.head_pitch_rad, frame.head_roll_rad or 0.0)
            quality = 1.0 if frame.head_quality is None else frame.head_quality
            blink = _NO_ESTIMATE
            if _known(frame.eye_closure):
                blink = max(1, round((frame.eye_closure or 0) * _FULL_SCALE))
            body = _COUNTS.pack(0, 0, 1) + _FACE.pack(
                *(800, 600, 300, _FULL_SCALE),
                *map(_whole_degrees, head),
                round(quality * _FULL_SCALE),
                *map(_whole_degrees, (frame.gaze_yaw_rad, frame.gaze_pitch_rad)),
                *(blink, blink),
            )
        return _HEADER.pack(self.SYNC, 0, len(body)) + body


def _is_plausible(face: tuple[int, ...]) -> bool:
    """Without a checksum, only the ranges tell a cut reply from a whole one."""
    shares = (face[3], face[7], face[10], face[11])
    in_scale = all(0 <= share <= _FULL_SCALE or share == _NO_ESTIMATE for share in shares)
    return in_scale and all(abs(angle) <= 180 for angle in face[4:7])


def _frame(face: tuple[int, ...]) -> TrackerFrame:
    yaw, pitch, roll, confidence, gaze_yaw, gaze_pitch, *blinks = face[4:]
    quality = max(confidence, 0) / _FULL_SCALE
    # The camera gives no confidence for the gaze, which can be no surer than the head.
    gaze = (radians(gaze_yaw), radians(gaze_pitch), quality)
    if _NO_ESTIMATE in (gaze_yaw, gaze_pitch):
        gaze = (nan, nan, 0.0)
    head = (radians(yaw), radians(pitch), radians(roll), quality)
    if _NO_ESTIMATE in (yaw, pitch):
        head = (nan, nan, nan, 0.0)
    # One open eye sees the road.
    closure = min((blink / _FULL_SCALE for blink in blinks if blink >= 0), default=nan)
    return TrackerFrame(*head, *gaze, closure)


def _known(value: float | None) -> bool:
    return value is not None and isfinite(value)


def _whole_degrees(angle_rad: float | None) -> int:
    if not _known(angle_rad):
        return _NO_ESTIMATE
    return max(-127, min(127, round(degrees(angle_rad or 0))))
