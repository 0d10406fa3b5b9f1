# The car's place in its lane. The states are offset, lateral speed, and the lateral acceleration
# that yaw rate and curvature do not explain (all of it, where either is missing).

from libc.math cimport NAN, fabs, isnan, round, sqrt
from libc.stdint cimport int64_t

from cython_core.linear_filter cimport Estimate, correct_state, diffuse, integrate, restart_state
from cython_core.model cimport step_s
from cython_core.readings cimport Readings, arrival, reading
from cython_core.samples cimport Signal

cdef struct LaneFilter:
    Estimate estimate
    bint tracking
    bint jumped
    bint camera_holds
    bint camera_is_slow
    double last_measured_m
    double corrected_m
    double unchanged_s
    double unmeasured_s
    double width_m
    double acceleration_mps2


cdef inline void start_lane(LaneFilter* f) noexcept nogil:
    f.tracking = False
    f.width_m = 3.5


cdef inline double gated(
    const Readings* readings, int signal, int quality, int64_t now_ns
) noexcept nogil:
    """A signal that has no quality of its own passes."""
    if reading(readings, quality, now_ns) < 0.5:
        return NAN
    return reading(readings, signal, now_ns)


cdef inline double measure_offset(
    LaneFilter* f, const Readings* readings, int64_t now_ns
) noexcept nogil:
    """This tick's offset from the centre, from both lines or from one. NaN if there is none."""
    if reading(readings, Signal.LANE_QUALITY, now_ns) < 0.5:
        return NAN
    cdef double width_m = reading(readings, Signal.LANE_WIDTH, now_ns)
    cdef double offset_m = arrival(readings, Signal.LANE_OFFSET, now_ns)
    cdef double left_m = gated(readings, Signal.LEFT_LINE, Signal.LEFT_LINE_QUALITY, now_ns)
    cdef double right_m = gated(readings, Signal.RIGHT_LINE, Signal.RIGHT_LINE_QUALITY, now_ns)
    cdef bint new_left = not isnan(left_m + arrival(readings, Signal.LEFT_LINE, now_ns))
    cdef bint new_right = not isnan(right_m + arrival(readings, Signal.RIGHT_LINE, now_ns))
    cdef bint is_a_lane = 2.2 < left_m - right_m < 5
    if not isnan(width_m):
        f.width_m = width_m
    elif is_a_lane and (new_left or new_right):
        f.width_m = left_m - right_m
    if not isnan(offset_m) or not (new_left or new_right):
        return offset_m
    if isnan(left_m + right_m):
        return f.width_m / 2 - left_m if new_left else -f.width_m / 2 - right_m
    return -(left_m + right_m) / 2 if is_a_lane else NAN


cdef inline bint is_held(LaneFilter* f, double offset_m) noexcept nogil:
    """Whether a slow camera only repeats itself. It shows by a large step after a long hold."""
    if offset_m == f.last_measured_m:
        return f.camera_holds and f.unchanged_s < 2.2
    if f.unchanged_s <= 0.5:
        f.camera_holds = False
    elif not f.camera_holds and fabs(offset_m - f.last_measured_m) > 0.06:
        # Its repeats were taken for measurements, after which this step would look like a swerve.
        f.camera_holds, f.tracking = True, False
    f.last_measured_m, f.unchanged_s = offset_m, 0
    return False


cdef inline void take_offset(LaneFilter* f, double offset_m) noexcept nogil:
    cdef Estimate* e = &f.estimate
    # In a lane change the camera takes up the next lane, and the motion goes on. Judged by the
    # prediction instead, a wrong drift of one lane for each of a slow camera's frames would last.
    cdef double shift_m = f.width_m * round((offset_m - f.corrected_m) / f.width_m)
    cdef bint jump = fabs(offset_m - e.mean[0] - shift_m) > 0.3 + 3 * sqrt(e.covariance[0][0])
    f.camera_is_slow = f.camera_holds or f.unmeasured_s > 0.5
    if not f.tracking or (jump and f.jumped):
        restart_state(e, 0, offset_m, 0.05)
        restart_state(e, 1, 0, 0.3)
        restart_state(e, 2, 0, 0.2)
        f.tracking = True
    elif jump:
        f.jumped = True
        return
    else:
        e.mean[0] += shift_m
        correct_state(e, 3, 0, offset_m, 0.05)
    f.jumped, f.unmeasured_s, f.corrected_m = False, 0, e.mean[0]


cdef inline void update_lane(
    LaneFilter* f, const Readings* readings, double speed_mps, double yaw_rate_radps,
    double timeout_s, int64_t now_ns,
) noexcept nogil:
    cdef Estimate* e = &f.estimate
    cdef double offset_m = measure_offset(f, readings, now_ns)
    cdef double turning_mps2 = speed_mps * (
        yaw_rate_radps - speed_mps * reading(readings, Signal.LANE_CURVATURE, now_ns)
    )
    f.unchanged_s += step_s()
    f.unmeasured_s += step_s()
    # At 100 km/h, a curvature that is stale by 0.001 per m puts the car 1.5 m out within 2 s.
    cdef bint slow = f.camera_is_slow or f.unchanged_s > 0.5
    # More than tyres can give is a wild yaw rate or curvature.
    if slow or fabs(turning_mps2) > 8:
        turning_mps2 = NAN
    if f.tracking:
        integrate(e, 3, 0, step_s())
        integrate(e, 3, 1, step_s())
        if slow:
            # In real lane data, a drift seen over 2 s says little of the next 2 s.
            diffuse(e, 3, 1, 0.97, 0.04)
            diffuse(e, 3, 2, 0.9, 0.01)
        elif isnan(turning_mps2):
            # Drivers keep their lane: a drift fades in about 4 s, and its cause in 1 s.
            diffuse(e, 3, 1, 0.99, 0.01)
            diffuse(e, 3, 2, 0.96, 0.07)
        else:
            e.mean[1] += step_s() * turning_mps2
            diffuse(e, 3, 1, 1, 0.02)
            diffuse(e, 3, 2, 1, 0.015)
    if not isnan(offset_m) and not (is_held(f, offset_m) and f.tracking):
        take_offset(f, offset_m)
        correct_state(e, 3, 1, reading(readings, Signal.LATERAL_SPEED, now_ns), 0.1)
        correct_state(
            e, 3, 1, speed_mps * reading(readings, Signal.LANE_HEADING, now_ns),
            0.05 + 0.004 * speed_mps,
        )
    f.acceleration_mps2 = e.mean[2] + (0 if isnan(turning_mps2) else turning_mps2)
    if f.unmeasured_s > timeout_s:
        f.tracking = False
