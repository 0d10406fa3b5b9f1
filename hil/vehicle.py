"""The made-up car that a rig uses unless it is given a real one. It carries every signal."""

from cython_core.samples import Signal
from cython_core.signals import KINDS
from firmware_bridge.canbus.plan import Field, Frame, Plan, Rule, Term

_FIRST_ID = 0x100
_INVALID = -(2**15)
_MESSAGES = {
    "MOTION": (Signal.SPEED, Signal.ACCELERATION, Signal.YAW_RATE),
    "STEERING": (Signal.STEERING_ANGLE, Signal.STEERING_RATE),
    "SWITCHES": (Signal.INDICATOR, Signal.BRAKE, Signal.REVERSE),
    "ASSIST": (Signal.STEERING_ASSIST,),
    "LANE_PLACE": (Signal.LANE_OFFSET, Signal.LATERAL_SPEED, Signal.LANE_HEADING),
    "LANE_SHAPE": (Signal.LANE_CURVATURE, Signal.LANE_WIDTH),
    "LANE_QUALITY": (Signal.LANE_QUALITY,),
    "LINES": (Signal.LEFT_LINE, Signal.RIGHT_LINE),
    "LINE_QUALITY": (Signal.LEFT_LINE_QUALITY, Signal.RIGHT_LINE_QUALITY),
    "RADAR": (Signal.LEAD_DISTANCE, Signal.LEAD_RELATIVE_SPEED),
    "GAZE": (Signal.GAZE_ZONE,),
    "DISPLAY": (Signal.DISPLAY,),
    "HEART": (Signal.HEART_RATE, Signal.HEART_RATE_VARIABILITY),
}


def simulated_car() -> Plan:
    """Each message holds up to three signed 16-bit signals and a counter."""
    frames, rules = [], []
    for index, (name, signals) in enumerate(_MESSAGES.items()):
        frames.append(Frame(name, _FIRST_ID + index, 8, counter=Field("COUNTER", 56, 8)))
        for place, signal in enumerate(signals):
            kind = KINDS[signal]
            # Twice the plausible range, so that a log's wild values stay wild.
            step = kind.high / 2**14 if kind.unit else 1 if kind.high > 1 else 1 / 2**10
            field = Field(signal.name, 16 * place, 16, kind="signed")
            rules.append(Rule(signal, (Term(index, field, step, invalid=(_INVALID,)),)))
    return Plan("simulated car", tuple(frames), tuple(rules))
