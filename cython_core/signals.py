"""What each signal is: its unit, its plausible range and how long a sample stays fresh.

Left and up are positive. A vehicle file names a signal by `Signal.name` in lower case.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from cython_core.samples import Indicator, Signal, Zone


class Intervention(IntEnum):
    """The stage to arm for the coming second, in place of the supervisor's choice."""

    NONE = 0
    VISUAL = 1
    CHIME = 2
    URGENT = 3


class SignalKind(NamedTuple):
    """`unit` ends the signal table's column name; `choices` names the values of a category."""

    unit: str
    low: float
    high: float
    timeout_s: float
    choices: type[IntEnum] | None = None


# Switches are often sent only on change, or as rarely as every 10 s.
_SWITCH_TIMEOUT_S = 15.0
# Some lane cameras update only every 2 s.
_LANE_TIMEOUT_S = 2.5
# The slowest trackers give 5 frames a second, of which a blink takes two.
_TRACKER_TIMEOUT_S = 0.7

_FLAG = SignalKind("", 0, 1, _SWITCH_TIMEOUT_S)
_LANE_QUALITY = SignalKind("", 0, 1, _LANE_TIMEOUT_S)
_LANE_DISTANCE = SignalKind("m", -6, 6, _LANE_TIMEOUT_S)
_TRACKER_ANGLE = SignalKind("rad", -2 * math.pi, 2 * math.pi, _TRACKER_TIMEOUT_S)
_TRACKER_SHARE = SignalKind("", 0, 1, _TRACKER_TIMEOUT_S)

KINDS: dict[Signal, SignalKind] = {
    Signal.SPEED: SignalKind("mps", -20, 100, 0.8),
    Signal.ACCELERATION: SignalKind("mps2", -15, 15, 0.5),
    Signal.YAW_RATE: SignalKind("radps", -2.5, 2.5, 0.5),
    Signal.STEERING_ANGLE: SignalKind("rad", -16, 16, 0.5),
    Signal.STEERING_RATE: SignalKind("radps", -35, 35, 0.5),
    Signal.INDICATOR: SignalKind("", 0, max(Indicator), _SWITCH_TIMEOUT_S, Indicator),
    Signal.BRAKE: _FLAG,
    Signal.REVERSE: _FLAG,
    Signal.STEERING_ASSIST: _FLAG,
    # The car's place, from the lane's centre.
    Signal.LANE_OFFSET: _LANE_DISTANCE,
    Signal.LATERAL_SPEED: SignalKind("mps", -8, 8, _LANE_TIMEOUT_S),
    Signal.LANE_HEADING: SignalKind("rad", -0.8, 0.8, _LANE_TIMEOUT_S),
    Signal.LANE_CURVATURE: SignalKind("per_m", -0.2, 0.2, _LANE_TIMEOUT_S),
    Signal.LANE_WIDTH: SignalKind("m", 2, 6, _LANE_TIMEOUT_S),
    Signal.LANE_QUALITY: _LANE_QUALITY,
    # Each line's place, from the car's centre: the left line is positive, the right negative.
    Signal.LEFT_LINE: _LANE_DISTANCE,
    Signal.RIGHT_LINE: _LANE_DISTANCE,
    Signal.LEFT_LINE_QUALITY: _LANE_QUALITY,
    Signal.RIGHT_LINE_QUALITY: _LANE_QUALITY,
    Signal.LEAD_DISTANCE: SignalKind("m", 0, 300, 0.5),
    Signal.LEAD_RELATIVE_SPEED: SignalKind("mps", -100, 100, 0.5),
    Signal.GAZE_YAW: _TRACKER_ANGLE,
    Signal.GAZE_PITCH: _TRACKER_ANGLE,
    Signal.GAZE_QUALITY: _TRACKER_SHARE,
    Signal.HEAD_YAW: _TRACKER_ANGLE,
    Signal.HEAD_PITCH: _TRACKER_ANGLE,
    Signal.HEAD_QUALITY: _TRACKER_SHARE,
    # 0 is open, 1 shut.
    Signal.EYE_CLOSURE: _TRACKER_SHARE,
    Signal.GAZE_ZONE: SignalKind("", 0, max(Zone), _TRACKER_TIMEOUT_S, Zone),
    # The number of the display that the side task is on.
    Signal.DISPLAY: SignalKind("", 0, 255, _SWITCH_TIMEOUT_S),
    Signal.HEART_RATE: SignalKind("bpm", 25, 250, 5.0),
    Signal.HEART_RATE_VARIABILITY: SignalKind("ms", 0, 500, 5.0),
    Signal.WARNING_ACTIVE: _FLAG,
    Signal.INTERVENTION: SignalKind("", 0, max(Intervention), 1.5, Intervention),
}


def column_name(signal: Signal) -> str:
    """The signal's column in a signal table, such as `speed_mps`."""
    return f"{signal.name.lower()}_{KINDS[signal].unit}".rstrip("_")
