cimport cython
from libc.stdint cimport int64_t

from cython_core.samples cimport SampleBuffer
from hil.simulation.driver cimport Driver
from hil.simulation.noise cimport Noise
from hil.simulation.world cimport World

cdef enum:
    MOST_TARGETS = 32


cdef struct Place:
    double yaw
    double pitch
    int zone


@cython.final
cdef class Instruments:
    cdef World world
    cdef Driver driver
    cdef Noise noise
    cdef Place[MOST_TARGETS] places
    cdef double scale, frame_s, interventions
    cdef bint sees_eyes, sees_head, lane_camera, heart_rate
    cdef int display
    cdef int64_t frames, next_frame_ns
    cdef double gaze_yaw, gaze_pitch, head_yaw, head_pitch, scan_yaw, scan_pitch
    cdef double next_blink_s, blink_ends_s, camera_bias, arousal

    cdef void measure(self, int64_t now_ns, SampleBuffer samples) noexcept
    cdef void _track(self, int64_t time_ns, SampleBuffer samples) noexcept
    cdef double _blur(self, double value, double sigma) noexcept
