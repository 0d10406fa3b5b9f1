"""What every simulated driver has: a place to look, a wheel and pedals."""

from libc.math cimport fmax, fmin, sqrt

from hil.simulation.world cimport STEP_S

# The intelligent driver model's following term (Treiber, Hennecke and Helbing, 2000).
cdef double HEADWAY_S = 1.2, STANDSTILL_GAP_M = 2.5, COMFORTABLE_BRAKING = 2.5, BRISK = 1.5
cdef double HARDEST_BRAKING = 8.5, PEDAL_LAG_S = 0.45


cdef class Driver:
    """`head_share` is the part of a glance's angle that the head turns; the eyes do the rest.

    `drowsiness` runs from 0 to 1. At a half it leaves glances, steering and the heart as they are.
    """

    def __init__(self, World world, Noise noise):
        self.world, self.noise = world, noise
        self.head_share, self.drowsiness = 0.6, 0.5

    cdef void act(self, int stage) noexcept:
        """Choose the next step's gaze and controls, under a warning of this stage."""
        self.keep_distance(True)

    cdef void keep_distance(self, bint looking) noexcept:
        """Work the pedals. A driver who looks away takes the vehicle ahead to hold its speed."""
        cdef World world = self.world
        cdef double v = world.speed, wanted_gap
        if looking:
            self.sees_lead = world.has_lead
            self.seen_gap, self.seen_lead_speed = world.lead_gap, world.lead_speed
        else:
            self.seen_gap += STEP_S * (self.seen_lead_speed - v)
        cdef double wanted = world.cruise_acceleration + fmin(
            fmax(0.5 * (world.cruise_speed - v), -BRISK), BRISK
        )
        if self.sees_lead:
            wanted_gap = STANDSTILL_GAP_M + fmax(
                v * HEADWAY_S
                + v * (v - self.seen_lead_speed) / (2 * sqrt(BRISK * COMFORTABLE_BRAKING)),
                0,
            )
            wanted = fmin(wanted, BRISK * (1 - (wanted_gap / fmax(self.seen_gap, 0.1)) ** 2))
        wanted = fmax(wanted, -HARDEST_BRAKING)
        self.acceleration += (wanted - self.acceleration) * STEP_S / PEDAL_LAG_S
