"""Smart Eye Pro: big-endian packets of tagged fields, in any order, without checksum."""

import struct
from math import atan2, hypot, nan
from typing import Any

from firmware_bridge.splitter import INCOMPLETE, INVALID
from firmware_bridge.trackers.codec import Codec, TrackerFrame

_HEADER = struct.Struct(">4sHH")
_TAG = struct.Struct(">HH")
_PACKET_TYPE = 4
# With every output on, a packet has about 2,200 bytes.
_LENGTH_LIMIT = 8192
_SHAPE_LIMIT = 16
_CLOCK_STEP_NS = 100

_FRAME_NUMBER, _TIME_STAMP = 0x01, 0x03
_NOSE_DIRECTION, _HEAD_HEADING, _HEAD_PITCH, _HEAD_ROLL, _HEAD_Q = 0x13, 0x16, 0x17, 0x18, 0x19
_GAZE_DIRECTION, _GAZE_Q, _GAZE_HEADING, _GAZE_PITCH = 0x21, 0x22, 0x29, 0x2A
_EYELID_OPENING, _EYELID_Q = 0x50, 0x51
_SCALARS = (_HEAD_HEADING, _HEAD_PITCH, _HEAD_ROLL, _HEAD_Q, _GAZE_Q, _GAZE_HEADING, _GAZE_PITCH)
_VECTOR = struct.Struct(">3d")
_LAYOUTS = {
    _FRAME_NUMBER: "I",
    _TIME_STAMP: "Q",
    **dict.fromkeys((_NOSE_DIRECTION, _GAZE_DIRECTION), f"{_VECTOR.size}s"),
    **dict.fromkeys((*_SCALARS, _EYELID_OPENING, _EYELID_Q), "d"),
}

# Lids this far apart count as fully open. A real packet of open eyes holds 11.9 mm.
_OPEN_EYELID_M = 0.010
_LEAST_EYELID_QUALITY = 0.2


class _Shape:
    """Reads packets that have the same fields as an earlier one, without walking through them."""

    def __init__(self, tags: list[tuple[int, int]]) -> None:
        self._tags = struct.Struct(">" + "".join(f"I{size}x" for _, size in tags))
        self._expected = tuple(tag << 16 | size for tag, size in tags)
        parts = (_LAYOUTS.get(tag, f"{size}x") for tag, size in tags)
        self._values = struct.Struct(">" + "".join(f"4x{part}" for part in parts))
        self._used = [tag for tag, _ in tags if tag in _LAYOUTS]

    def fits(self, body: bytes) -> bool:
        return len(body) == self._tags.size and self._tags.unpack(body) == self._expected

    def fields(self, body: bytes) -> dict[int, Any]:
        return dict(zip(self._used, self._values.unpack(body), strict=True))


def _walk(body: bytes, length: int) -> list[tuple[int, int]] | None:
    """The tags and sizes that have come so far, or None where they cannot fill `length`."""
    tags, position = [], 0
    while position + _TAG.size <= len(body):
        tag, size = _TAG.unpack_from(body, position)
        if tag in _LAYOUTS and size != struct.calcsize(_LAYOUTS[tag]):
            return None
        tags.append((tag, size))
        position += _TAG.size + size
    return None if position > length or position < length == len(body) else tags


class SmartEye(Codec):
    """Its headings are positive to the right, so they change sign here."""

    SYNC = b"SEPD"

    def __init__(self) -> None:
        super().__init__()
        self._shapes: dict[int, _Shape] = {}

    def take(self, buffer: bytes, start: int) -> int:
        if len(buffer) - start < _HEADER.size:
            return INCOMPLETE
        _, packet_type, length = _HEADER.unpack_from(buffer, start)
        if packet_type != _PACKET_TYPE or length > _LENGTH_LIMIT:
            return INVALID
        body = buffer[start + _HEADER.size : start + _HEADER.size + length]
        shape = self._shapes.get(length)
        if shape is None or not shape.fits(body):
            tags = _walk(body, length)
            if tags is None:
                return INVALID
            if len(body) < length:
                return INCOMPLETE
            if len(self._shapes) == _SHAPE_LIMIT:
                self._shapes.clear()
            shape = self._shapes[length] = _Shape(tags)
        self.frames.append(_frame(shape.fields(body)))
        return _HEADER.size + int(length)

    def encode(self, frame: TrackerFrame) -> bytes:
        closure = frame.eye_closure
        fields = {
            _FRAME_NUMBER: frame.counter and frame.counter % self.COUNTER_MODULUS,
            _TIME_STAMP: frame.clock_ns and frame.clock_ns // _CLOCK_STEP_NS,
            _HEAD_HEADING: frame.head_yaw_rad and -frame.head_yaw_rad,
            _HEAD_PITCH: frame.head_pitch_rad,
            _HEAD_ROLL: frame.head_roll_rad,
            _HEAD_Q: frame.head_quality,
            _GAZE_HEADING: frame.gaze_yaw_rad and -frame.gaze_yaw_rad,
            _GAZE_PITCH: frame.gaze_pitch_rad,
            _GAZE_Q: frame.gaze_quality,
            _EYELID_OPENING: None if closure is None else (1 - closure) * _OPEN_EYELID_M,
        }
        body = b"".join(
            struct.pack(">HH" + _LAYOUTS[tag], tag, struct.calcsize(_LAYOUTS[tag]), value)
            for tag, value in fields.items()
            if value is not None
        )
        return _HEADER.pack(self.SYNC, _PACKET_TYPE, len(body)) + body


def _frame(fields: dict[int, Any]) -> TrackerFrame:
    closure = None
    if _EYELID_OPENING in fields:
        opening_m = fields[_EYELID_OPENING]
        usable = fields.get(_EYELID_Q, 1.0) >= _LEAST_EYELID_QUALITY and opening_m >= 0
        closure = max(0.0, 1 - opening_m / _OPEN_EYELID_M) if usable else nan
    stamp = fields.get(_TIME_STAMP)
    return TrackerFrame(
        *_angles(fields, _HEAD_HEADING, _HEAD_PITCH, _NOSE_DIRECTION, _HEAD_Q),
        fields.get(_HEAD_ROLL),
        fields.get(_HEAD_Q),
        *_angles(fields, _GAZE_HEADING, _GAZE_PITCH, _GAZE_DIRECTION, _GAZE_Q),
        fields.get(_GAZE_Q),
        closure,
        fields.get(_FRAME_NUMBER),
        stamp and stamp * _CLOCK_STEP_NS,
    )


def _angles(
    fields: dict[int, Any], heading: int, pitch: int, direction: int, quality: int
) -> tuple[float | None, float | None]:
    """Yaw and pitch, from whichever of angles and vector the tracker is set to send."""
    if heading in fields and pitch in fields:
        angles = -fields[heading], fields[pitch]
    elif direction in fields:
        left, up, ahead = _VECTOR.unpack(fields[direction])
        angles = (atan2(left, ahead), atan2(up, hypot(left, ahead)))
        if not (left or up or ahead):
            return nan, nan
    else:
        return None, None
    # Angles of no quality mean nothing, and zeros would read as straight ahead.
    return (nan, nan) if fields.get(quality) == 0 else angles
