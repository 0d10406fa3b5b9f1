from enum import IntEnum
from typing import final

from cython_core.samples import Zone

DECISION_FIELDS: list[tuple[str, str]]

class Stage(IntEnum):
    SILENT = 0
    VISUAL = 1
    CHIME = 2
    URGENT = 3

class Cause(IntEnum):
    NONE = 0
    LONG_GLANCE = 1
    ACCUMULATED_GLANCES = 2
    EYES_CLOSED = 3
    LANE_DEPARTURE = 4
    HEADWAY = 5
    SUPERVISOR = 6

class Fault(IntEnum):
    GAZE_UNAVAILABLE = 0
    SPEED_UNAVAILABLE = 1
    TRACKER_FROZEN = 2
    LEARNING_STRAIGHT_AHEAD = 3
    CLOCK_JUMP = 4
    SOLVER_FAILED = 5
    CAN_LINK_DOWN = 6
    TRACKER_LINK_DOWN = 7
    OUTPUT_FAILED = 8
    RECORDER_FAILED = 9
    NOT_REAL_TIME = 10
    DEADLINE_MISSED = 11
    MUTED = 12
    BUNDLE_REJECTED = 13
    NO_BUNDLE = 14

def fault_names(faults: int) -> list[str]: ...

@final
class Decision:
    def __bytes__(self) -> bytes: ...
    @property
    def time_ns(self) -> int: ...
    @property
    def faults(self) -> int: ...
    @property
    def stage(self) -> Stage: ...
    @property
    def cause(self) -> Cause: ...
    @property
    def zone(self) -> Zone: ...
    @property
    def solver_status(self) -> int: ...
    @property
    def away_probability(self) -> float: ...
    @property
    def glance_s(self) -> float: ...
    @property
    def threshold_s(self) -> float: ...
    @property
    def warning_index(self) -> float: ...
    @property
    def lane_risk(self) -> float: ...
    @property
    def headway_risk(self) -> float: ...
    @property
    def speed_mps(self) -> float: ...
    @property
    def acceleration_mps2(self) -> float: ...
    @property
    def yaw_rate_radps(self) -> float: ...
    @property
    def steering_angle_rad(self) -> float: ...
    @property
    def steer_gain_per_m(self) -> float: ...
    @property
    def steering_offset_rad(self) -> float: ...
    @property
    def lane_offset_m(self) -> float: ...
    @property
    def lane_heading_rad(self) -> float: ...
    @property
    def lead_distance_m(self) -> float: ...
    @property
    def lead_relative_speed_mps(self) -> float: ...
