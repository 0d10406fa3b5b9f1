from enum import IntEnum
from typing import Self

SAMPLE_FIELDS: list[tuple[str, str]]

class Signal(IntEnum):
    SPEED = 0
    ACCELERATION = 1
    YAW_RATE = 2
    STEERING_ANGLE = 3
    STEERING_RATE = 4
    INDICATOR = 5
    BRAKE = 6
    REVERSE = 7
    STEERING_ASSIST = 8
    LANE_OFFSET = 9
    LATERAL_SPEED = 10
    LANE_HEADING = 11
    LANE_CURVATURE = 12
    LANE_WIDTH = 13
    LANE_QUALITY = 14
    LEFT_LINE = 15
    RIGHT_LINE = 16
    LEFT_LINE_QUALITY = 17
    RIGHT_LINE_QUALITY = 18
    LEAD_DISTANCE = 19
    LEAD_RELATIVE_SPEED = 20
    GAZE_YAW = 21
    GAZE_PITCH = 22
    GAZE_QUALITY = 23
    HEAD_YAW = 24
    HEAD_PITCH = 25
    HEAD_QUALITY = 26
    EYE_CLOSURE = 27
    GAZE_ZONE = 28
    DISPLAY = 29
    HEART_RATE = 30
    HEART_RATE_VARIABILITY = 31
    WARNING_ACTIVE = 32
    INTERVENTION = 33

class Zone(IntEnum):
    ROAD = 0
    MIRROR = 1
    WINDOW = 2
    CLUSTER = 3
    CABIN = 4
    CLOSED = 5
    UNKNOWN = 6

class Indicator(IntEnum):
    OFF = 0
    LEFT = 1
    RIGHT = 2
    BOTH = 3

class SampleBuffer:
    @property
    def capacity(self) -> int: ...
    @property
    def dropped(self) -> int: ...
    def __new__(cls, capacity: int = 8192) -> Self: ...
    def add(self, time_ns: int, signal: int, value: float) -> None: ...
    def clear(self) -> None: ...
    def __len__(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
