# The car's steer gain c(v) and steering offset a0, from yaw rate = c(v) v (angle - a0) + bias.
#
# A single-track car's gain falls as 1 / (1 + (v / characteristic speed)^2). Taking that shape at a
# typical 35 m/s and fitting a slope beside it keeps the problem linear. The states are the
# gain without that shape at 15 m/s, its change for each further 15 m/s, -gain x a0, and the bias.

from libc.math cimport NAN, fabs, sqrt
from libc.stdint cimport int64_t

from cython_core.linear_filter cimport Estimate, correct, diffuse, restart_state
from cython_core.model cimport clamp
from cython_core.readings cimport Readings, reading
from cython_core.samples cimport Signal

cdef struct SteerGain:
    Estimate estimate
    int usable_ticks
    double smooth_turning
    double smooth_speed
    double smooth_yaw_rate
    double gain_per_m
    double offset_rad


cdef inline void start_steer_gain(SteerGain* f) noexcept nogil:
    restart_state(&f.estimate, 0, 0.02, 0.015)
    restart_state(&f.estimate, 1, 0, 0.002)
    restart_state(&f.estimate, 2, 0, 0.003)
    restart_state(&f.estimate, 3, 0, 0.01)


cdef inline double understeer(double speed_mps) noexcept nogil:
    return 1 / (1 + speed_mps * speed_mps * (1.0 / (35 * 35)))


cdef inline double speed_excess(double speed_mps) noexcept nogil:
    return clamp(speed_mps * (1.0 / 15) - 1, -1, 1.5)


cdef inline double steering_offset(const Estimate* e) noexcept nogil:
    return clamp(-e.mean[2] / max(e.mean[0], 0.004), -0.5, 0.5)


cdef inline void learn_steer_gain(
    SteerGain* f, const Readings* readings, double speed_mps, int64_t now_ns
) noexcept nogil:
    cdef double angle_rad = reading(readings, Signal.STEERING_ANGLE, now_ns)
    cdef double yaw_rate = reading(readings, Signal.YAW_RATE, now_ns)
    cdef bint reversing = (
        reading(readings, Signal.REVERSE, now_ns) > 0 or reading(readings, Signal.SPEED, now_ns) < 0
    )
    # Parking, reversing and tyres near their limit follow other laws. NaN fails each test.
    if reversing or not (speed_mps > 4 and fabs(angle_rad) < 3 and fabs(yaw_rate) * speed_mps < 4):
        f.usable_ticks = 0
        return
    # Smoothing both sides alike, over 0.4 s, hides the yaw rate's lag and its coarse steps.
    cdef double share = 0.1 if f.usable_ticks else 1.0
    cdef double speed = speed_mps * understeer(speed_mps)
    f.smooth_turning += share * (speed * angle_rad - f.smooth_turning)
    f.smooth_speed += share * (speed - f.smooth_speed)
    f.smooth_yaw_rate += share * (yaw_rate - f.smooth_yaw_rate)
    f.usable_ticks += 1
    if f.usable_ticks < 15:
        return
    f.usable_ticks = 10
    cdef double true_turning = f.smooth_turning - steering_offset(&f.estimate) * f.smooth_speed
    cdef double[4] row = [
        f.smooth_turning, true_turning * speed_excess(speed_mps), f.smooth_speed, 1
    ]
    diffuse(&f.estimate, 4, 0, 1, 5e-6)
    diffuse(&f.estimate, 4, 2, 1, 5e-6)
    correct(&f.estimate, 4, row, f.smooth_yaw_rate, 0.002 + 0.1 * fabs(f.smooth_yaw_rate))


cdef inline void read_steer_gain(
    SteerGain* f, double speed_mps, double profile_gain_per_m
) noexcept nogil:
    """The profile's gain gives way as the estimate firms up, unless no real car has it."""
    cdef const Estimate* e = &f.estimate
    cdef double excess = speed_excess(speed_mps)
    cdef double gain = e.mean[0] + excess * e.mean[1]
    cdef double deviation = sqrt(
        e.covariance[0][0] + excess * (2 * e.covariance[0][1] + excess * e.covariance[1][1])
    )
    f.gain_per_m, f.offset_rad = profile_gain_per_m, NAN
    if 0.004 < gain < 0.1 and deviation < 0.25 * gain:
        f.gain_per_m += min(2.5 - 10 * deviation / gain, 1.0) * (
            clamp(gain * understeer(speed_mps), 0.005, 0.06) - profile_gain_per_m
        )
        f.offset_rad = steering_offset(e)
