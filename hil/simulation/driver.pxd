from hil.simulation.noise cimport Noise
from hil.simulation.world cimport World


cdef class Driver:
    cdef World world
    cdef Noise noise

    # What the driver does in the coming step.
    cdef double steering_rate, acceleration
    cdef int target, indicator, task
    cdef double head_share, annoyance, drowsiness
    cdef bint changing_lane

    cdef double seen_gap, seen_lead_speed
    cdef bint sees_lead

    cdef void act(self, int stage) noexcept
    cdef void keep_distance(self, bint looking) noexcept
