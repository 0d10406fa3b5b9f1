from libc.stdint cimport int64_t


# Recordings and plans store these numbers: add at the end only.
cpdef enum Signal:
    SPEED
    ACCELERATION
    YAW_RATE
    STEERING_ANGLE
    STEERING_RATE
    INDICATOR
    BRAKE
    REVERSE
    STEERING_ASSIST
    LANE_OFFSET
    LATERAL_SPEED
    LANE_HEADING
    LANE_CURVATURE
    LANE_WIDTH
    LANE_QUALITY
    LEFT_LINE
    RIGHT_LINE
    LEFT_LINE_QUALITY
    RIGHT_LINE_QUALITY
    LEAD_DISTANCE
    LEAD_RELATIVE_SPEED
    GAZE_YAW
    GAZE_PITCH
    GAZE_QUALITY
    HEAD_YAW
    HEAD_PITCH
    HEAD_QUALITY
    EYE_CLOSURE
    GAZE_ZONE
    DISPLAY
    HEART_RATE
    HEART_RATE_VARIABILITY
    WARNING_ACTIVE
    INTERVENTION

cdef enum:
    SIGNAL_COUNT = INTERVENTION + 1

cpdef enum Zone:
    ROAD
    MIRROR
    WINDOW
    CLUSTER
    CABIN
    CLOSED
    UNKNOWN

cpdef enum Indicator:
    OFF
    LEFT
    RIGHT
    BOTH

cdef packed struct Sample:
    int64_t time_ns
    double value
    int64_t signal


cdef class SampleBuffer:
    cdef Sample* samples
    cdef readonly Py_ssize_t capacity
    cdef Py_ssize_t count
    cdef readonly Py_ssize_t dropped

    cpdef void add(self, int64_t time_ns, int signal, double value) noexcept
    cpdef void clear(self) noexcept
