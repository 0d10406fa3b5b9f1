# The structs that the kernels share. docs/model.md gives the mathematics.

from libc.math cimport isinf

cdef enum Status:
    SOLVED
    INVALID_INPUT
    NOT_FINITE

cdef enum:
    CAR_HORIZON = 50

# A symmetric 2x2 matrix over (offset y, heading h): a covariance, or the weights of its cost.
cdef struct Symmetric:
    double yy
    double yh
    double hh

# Each sensor variance is noise / seen, so that an infinite one is (seen 0, noise 1).
cdef struct Sensor:
    double seen_y
    double noise_y
    double seen_h
    double noise_h

cdef struct Model:
    double offset_reward
    double lateral_speed_reward
    double steering_angle_reward
    double steering_rate_reward
    double off_road_reward
    double switch_reward
    double process_y
    double process_h
    Sensor on_road
    Sensor off_road

cdef struct Situation:
    double speed_mps
    double acceleration_mps2
    double steer_gain_per_m


cdef inline double step_s() noexcept nogil:
    return 0.04


cdef inline double clamp(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef inline double speed_at(const Situation* situation, int step) noexcept nogil:
    return max(situation.speed_mps + step * step_s() * situation.acceleration_mps2, 0.0)


cdef inline bint is_blind(const Sensor* sensor) noexcept nogil:
    return sensor.seen_y == 0 and sensor.seen_h == 0


cdef inline Sensor make_sensor(double offset_variance, double heading_variance) noexcept nogil:
    # Exact sensing keeps a trace of noise, so that sensing what is already certain is not 0 / 0.
    return Sensor(
        not isinf(offset_variance),
        1.0 if isinf(offset_variance) else max(offset_variance, 1e-40),
        not isinf(heading_variance),
        1.0 if isinf(heading_variance) else max(heading_variance, 1e-40),
    )


cdef inline Model make_model(object parameters) except *:
    reward = parameters.reward
    return Model(
        reward.offset,
        reward.lateral_speed,
        reward.steering_angle,
        reward.steering_rate,
        reward.off_road,
        reward.switch,
        parameters.process_variance.offset,
        parameters.process_variance.heading,
        make_sensor(parameters.on_road_variance.offset, parameters.on_road_variance.heading),
        make_sensor(parameters.off_road_variance.offset, parameters.off_road_variance.heading),
    )
