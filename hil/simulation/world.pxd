cimport cython

from hil.simulation.noise cimport Noise

cdef double STEP_S, LANE_WIDTH_M


@cython.final
cdef class World:
    cdef Noise road_noise, traffic_noise
    cdef list speed_points
    cdef double lowest_speed, highest_speed, nominal_steer_gain
    cdef bint curves, lead_vehicles, understeers

    cdef double time_s, cruise_speed, cruise_acceleration, next_cruise_s
    cdef double curvature, curvature_rate, cornering, next_curve_s
    cdef double speed, acceleration, steer_gain, steering_angle
    cdef double offset, lateral_speed, heading
    cdef bint has_lead, crashed
    cdef double lead_gap, lead_speed, lead_pace, lead_braking, lead_brakes_until_s, next_lead_s

    cdef void advance(self, double steering_rate, double acceleration) noexcept
    cdef void lose_lead(self) noexcept
    cdef void _choose_speed(self) noexcept
    cdef void _bend_road(self) noexcept
    cdef void _move_lead(self) noexcept
