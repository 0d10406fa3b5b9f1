from libc.stdint cimport int64_t, uint8_t, uint32_t


# Status frames and recordings store these numbers: add at the end only.
cpdef enum Stage:
    SILENT
    VISUAL
    CHIME
    URGENT

cpdef enum Cause:
    NONE
    LONG_GLANCE
    ACCUMULATED_GLANCES
    EYES_CLOSED
    LANE_DEPARTURE
    HEADWAY
    SUPERVISOR

# Bit numbers in `faults`. The tick sets those up to SOLVER_FAILED, and the service the rest.
cpdef enum Fault:
    GAZE_UNAVAILABLE
    SPEED_UNAVAILABLE
    TRACKER_FROZEN
    LEARNING_STRAIGHT_AHEAD
    CLOCK_JUMP
    SOLVER_FAILED
    CAN_LINK_DOWN
    TRACKER_LINK_DOWN
    OUTPUT_FAILED
    RECORDER_FAILED
    NOT_REAL_TIME
    DEADLINE_MISSED
    MUTED
    BUNDLE_REJECTED
    NO_BUNDLE

cdef packed struct DecisionRecord:
    int64_t time_ns
    uint32_t faults
    uint8_t stage
    uint8_t cause
    uint8_t zone
    uint8_t solver_status
    uint8_t required_stage
    uint8_t armed_stage
    uint32_t observation
    float away_probability
    float glance_s
    float threshold_s
    float warning_index
    float lane_risk
    float headway_risk
    float speed_mps
    float acceleration_mps2
    float yaw_rate_radps
    float steering_angle_rad
    float steer_gain_per_m
    float steering_offset_rad
    float lane_offset_m
    float lane_heading_rad
    float lead_distance_m
    float lead_relative_speed_mps


cdef class Decision:
    cdef DecisionRecord record
