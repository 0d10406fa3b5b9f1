"""Turns a tracker's own axes into the car's."""

from collections.abc import Iterable
from math import pi, radians, remainder, tau

from cython_core.samples import SampleBuffer, Signal
from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.settings import TrackerSettings

_FIELDS = TrackerFrame._fields


class Axes:
    """Each route is a frame's field number, its signal, and the sign and offset that apply."""

    def __init__(self, settings: TrackerSettings) -> None:
        yaw, pitch = settings.yaw_sign, settings.pitch_sign
        sources = {
            Signal.HEAD_YAW: (f"head_{settings.yaw_axis}_rad", yaw, settings.yaw_offset_deg),
            Signal.HEAD_PITCH: (
                f"head_{settings.pitch_axis}_rad",
                pitch,
                settings.pitch_offset_deg,
            ),
            Signal.HEAD_QUALITY: ("head_quality", 1, 0),
            Signal.GAZE_YAW: ("gaze_yaw_rad", yaw, settings.gaze_yaw_offset_deg),
            Signal.GAZE_PITCH: ("gaze_pitch_rad", pitch, settings.gaze_pitch_offset_deg),
            Signal.GAZE_QUALITY: ("gaze_quality", 1, 0),
            Signal.EYE_CLOSURE: ("eye_closure", 1, 0),
        }
        self.routes = [
            (_FIELDS.index(field), int(signal), float(sign), radians(offset_deg))
            for signal, (field, sign, offset_deg) in sources.items()
        ]

    def add_frames(self, frames: Iterable[tuple[int, TrackerFrame]], samples: SampleBuffer) -> None:
        add = samples.add
        for time_ns, frame in frames:
            for field, signal, sign, offset_rad in self.routes:
                value = frame[field]
                if value is not None:
                    turned = value * sign + offset_rad
                    # More than a full turn is no angle, and is left for the tick to count.
                    if abs(turned) > pi and abs(value) <= tau:
                        turned = remainder(turned, tau)
                    add(time_ns, signal, turned)
