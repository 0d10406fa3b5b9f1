# The car's state, from whichever of its signals there are.

from libc.math cimport M_PI, fabs, isnan
from libc.stdint cimport int64_t

from cython_core.lane_filter cimport LaneFilter, start_lane, update_lane
from cython_core.lead_tracker cimport LeadTracker, update_lead
from cython_core.model cimport Situation, clamp
from cython_core.readings cimport Readings, reading
from cython_core.samples cimport Indicator, Signal
from cython_core.speed_filter cimport SpeedFilter, update_speed
from cython_core.steer_gain cimport SteerGain, learn_steer_gain, read_steer_gain

cdef enum:
    # A glance of unknown speed counts as fast.
    ASSUMED_SPEED_KMH = 130
    # A speed that has timed out stands this much longer, which bridges a source of 1 Hz.
    SPEED_HOLD_NS = 400_000_000
    # A one-touch indicator ends before the lane change does, and a lamp blinks.
    INDICATOR_HOLD_TICKS = 75

cdef struct Vehicle:
    SpeedFilter speed
    SteerGain steering
    LaneFilter lane
    LeadTracker leads
    # What the solver is to assume.
    Situation situation
    int64_t speed_holds_until_ns
    double indicator
    int indicator_ticks


cdef inline void restart_vehicle_clock(Vehicle* v, int64_t now_ns) noexcept nogil:
    """Drop all that rests on earlier times, but not what was learnt."""
    v.speed.tracking = v.leads.lead.alive = v.leads.candidate.alive = False
    v.speed_holds_until_ns, v.indicator_ticks = now_ns - 1, 0
    start_lane(&v.lane)


cdef inline void follow_indicator(Vehicle* v, double indicator) noexcept nogil:
    if indicator > <int>Indicator.OFF:
        v.indicator, v.indicator_ticks = indicator, INDICATOR_HOLD_TICKS
    elif v.indicator_ticks:
        v.indicator_ticks -= 1
    else:
        v.indicator = indicator


cdef inline void update_vehicle(
    Vehicle* v, Readings* readings, double profile_gain_per_m, double lane_timeout_s, int64_t now_ns
) noexcept nogil:
    update_speed(&v.speed, readings, now_ns)
    cdef double speed_mps = v.speed.speed_mps
    learn_steer_gain(&v.steering, readings, speed_mps, now_ns)
    update_lead(&v.leads, readings, speed_mps, now_ns)
    follow_indicator(v, reading(readings, Signal.INDICATOR, now_ns))
    if v.speed.tracking:
        v.situation = Situation(speed_mps, v.speed.acceleration_mps2, 0)
        v.speed_holds_until_ns = now_ns + SPEED_HOLD_NS
    elif now_ns > v.speed_holds_until_ns:
        v.situation = Situation(<double>ASSUMED_SPEED_KMH / 3.6, 0, 0)
    read_steer_gain(&v.steering, v.situation.speed_mps, profile_gain_per_m)
    v.situation.steer_gain_per_m = v.steering.gain_per_m
    cdef double yaw_rate_radps = reading(readings, Signal.YAW_RATE, now_ns)
    # The lane filter learns the bias that an unknown steering offset leaves in this.
    if isnan(yaw_rate_radps):
        yaw_rate_radps = v.steering.gain_per_m * speed_mps * reading(
            readings, Signal.STEERING_ANGLE, now_ns
        )
    update_lane(&v.lane, readings, speed_mps, yaw_rate_radps, lane_timeout_s, now_ns)


cdef inline double bend_ahead_deg(
    const Vehicle* v, const Readings* readings, int64_t now_ns
) noexcept nogil:
    """Drivers look at where the road will be, which lies 1.2 s of yaw into a bend."""
    cdef double yaw_rate_radps = reading(readings, Signal.YAW_RATE, now_ns)
    cdef double curvature_per_m = reading(readings, Signal.LANE_CURVATURE, now_ns)
    cdef double angle_rad = reading(readings, Signal.STEERING_ANGLE, now_ns)
    # Without a yaw rate the steering's offset is unknown, so a small angle says nothing.
    if isnan(curvature_per_m) and fabs(angle_rad) > 0.5:
        curvature_per_m = v.steering.gain_per_m * angle_rad
    if isnan(yaw_rate_radps):
        yaw_rate_radps = v.speed.speed_mps * curvature_per_m
    cdef double bend_deg = 1.2 * yaw_rate_radps * (180 / M_PI)
    return 0 if isnan(bend_deg) else clamp(bend_deg, -25, 25)
