# What a recorded drive did: the beliefs along its glances, its return, and its steering's losses.

from libc.math cimport M_PI, log
from libc.string cimport memset

from cython_core.adjoint cimport (
    Gradient, Policy, Row, age, belief_weights, belief_weights_back, drive, predict_back,
    step_off_road_back,
)
from cython_core.kalman cimport (
    adjugate, congruent, inner, mix, predict, step_off_road, step_on_road
)
from cython_core.model cimport Model, Symmetric, step_s

# The driver's error in (offset, heading) as an observer of the drive knows it, in one step.
cdef struct Filtered:
    double mean_y
    double mean_h
    Symmetric unknown  # the error's covariance about that mean
    double surprise
    double precision
    double next_y  # the mean a step later, before the driver senses
    double next_h
    Symmetric next_known
    Symmetric inverse  # of the driver's predicted belief

# `beliefs` reaches back to index -first_age, where the gaze last left the road.
cdef struct Drive:
    const Row* rows
    int horizon
    int first_age
    bint restricted
    const Policy* policies
    Policy* policies_bar
    Symmetric* beliefs
    Symmetric* beliefs_bar
    Filtered* filtered

# A 2x2 matrix [[a, b], [c, d]].
cdef struct Square:
    double a
    double b
    double c
    double d


cdef inline void follow_beliefs(const Model* model, const Drive* d) noexcept nogil:
    age(model, d.rows.speed, d.first_age, d.beliefs - d.first_age)
    cdef Symmetric on_road = d.beliefs[-d.first_age], s = d.beliefs[0]
    cdef int t
    for t in range(d.horizon):
        on_road = step_on_road(model, on_road if d.restricted else s, d.rows[t].speed)
        s = step_off_road(model, s, d.rows[t].speed) if d.rows[t + 1].away else on_road
        d.beliefs[t + 1] = s
    memset(d.beliefs_bar, 0, (d.horizon + 1) * sizeof(Symmetric))


cdef inline void beliefs_back(
    const Model* model, const Drive* d, double precision_y, double precision_h, Gradient* gradient
) noexcept nogil:
    cdef Symmetric bar = Symmetric(0, 0, 0)
    cdef Square G
    cdef double speed
    cdef int t
    for t in range(d.horizon, -d.first_age, -1):
        speed = d.rows[max(t - 1, 0)].speed
        if t >= 0:
            bar = mix(bar, 1, d.beliefs_bar[t], 1)
        if t <= 0 or d.rows[t].away:
            bar = step_off_road_back(bar, d.beliefs[t], speed, precision_y, precision_h, gradient)
        elif d.restricted:
            bar = Symmetric(0, 0, 0)
        else:
            G = product(square(d.beliefs[t]), square(inverse_prediction(model, d, t - 1)))
            bar = predict_back(congruent(G.a, G.c, G.b, G.d, bar), speed)


cdef inline double belief_return(const Drive* d, int first, double sign) noexcept nogil:
    """`sign` times what the beliefs earn from step `first` on. The last step's earns nothing."""
    cdef double total = 0
    cdef Symmetric weights, s
    cdef int t
    for t in range(first, d.horizon):
        weights, s = belief_weights(&d.policies[t]), mix(d.beliefs[t], sign, d.beliefs[t], 0)
        total += inner(weights, s)
        belief_weights_back(&d.policies[t], s, &d.policies_bar[t])
        d.beliefs_bar[t] = mix(d.beliefs_bar[t], 1, weights, sign)
    return total


cdef inline double gaze_return(
    const Model* model, const Drive* d, double sign, Gradient* gradient
) noexcept nogil:
    """`sign` times all that the choices of gaze earn: side task, switches and beliefs."""
    cdef double away = 0, switches = 0
    cdef int t
    for t in range(d.horizon):
        away += sign * d.rows[t + 1].away
        switches += sign * (d.rows[t + 1].away != d.rows[t].away)
    gradient.off_road += away
    gradient.switch += switches
    return model.off_road_reward * away + model.switch_reward * switches + belief_return(d, 1, sign)


cdef inline double steering_rate(const Row* row) noexcept nogil:
    return (row[1].angle - row.angle) * (1 / step_s())


cdef inline void expected_next(const Row* row, double steer_gain, double* z) noexcept nogil:
    z[0], z[1], z[2], z[3], z[4] = row.offset, row.heading, row.angle, 1, steering_rate(row)
    drive(z, 1, row, steer_gain)


cdef inline double residual(const Row* row, const Policy* p) noexcept nogil:
    """The steering rate, less that of a driver who knows the state."""
    return steering_rate(row) - (p.y * row.offset + p.h * row.heading + p.a * row.angle + p.f)


cdef inline void residual_back(const Row* row, double bar, Policy* p_bar) noexcept nogil:
    p_bar.y -= bar * row.offset
    p_bar.h -= bar * row.heading
    p_bar.a -= bar * row.angle
    p_bar.f -= bar


cdef inline double steering_entropy(const Drive* d) noexcept nogil:
    """What SRMCE's steering noise adds to the value."""
    cdef double total = 0
    cdef int t
    for t in range(d.horizon):
        total += log(-M_PI / d.policies[t].uu) / 2
        d.policies_bar[t].uu -= 0.5 / d.policies[t].uu
    return total


cdef inline double steering_regret(const Drive* d) noexcept nogil:
    """The value lost, step by step, against a driver who knows the state."""
    cdef double total = 0, miss
    cdef int t
    for t in range(d.horizon):
        miss = residual(&d.rows[t], &d.policies[t])
        total -= d.policies[t].uu * miss * miss
        d.policies_bar[t].uu -= miss * miss
        residual_back(&d.rows[t], -2 * d.policies[t].uu * miss, &d.policies_bar[t])
    return total


cdef inline void subtract_features(
    const Drive* d, double steer_gain, Gradient* features
) noexcept nogil:
    """Lateral speed counts before its noise, which would add the same to every policy's return."""
    cdef double z[5]
    cdef const Row* row
    cdef int t
    for t in range(d.horizon + 1):
        row = &d.rows[t]
        features.offset -= row.offset * row.offset
        features.steering_angle -= row.angle * row.angle
        if t < d.horizon:
            expected_next(row, steer_gain, z)
            features.lateral_speed -= row.speed * row.speed * z[1] * z[1]
            features.steering_rate -= z[4] * z[4]


cdef inline double steering_likelihood(
    const Model* model, const Drive* d, double steer_gain, double noise_ratio
) noexcept nogil:
    """The steering's exact negative log-likelihood, by a Kalman filter on the driver's error e.

    u = F (x - e) + f + noise. The recorded states show the process noise w. When sensing takes
    the driver's belief from N to S, with G = S N^-1: e <- G (A e + w) + noise, of covariance
    S - G S. That holds for the sensor restriction's reset too. `known` is the part of the
    driver's belief that the observer has resolved.
    """
    cdef double mean_y = 0, mean_h = 0, total = 0, spread = 1, k_y, k_h, variance, step
    cdef double z[5]
    cdef Symmetric known = Symmetric(0, 0, 0)
    cdef const Row* row
    cdef const Policy* p
    cdef Filtered* f
    cdef Square G
    cdef int t
    for t in range(d.horizon):
        row, p, f = &d.rows[t], &d.policies[t], &d.filtered[t]
        f.mean_y, f.mean_h, f.unknown = mean_y, mean_h, mix(d.beliefs[t], 1, known, -1)
        k_y = f.unknown.yy * p.y + f.unknown.yh * p.h
        k_h = f.unknown.yh * p.y + f.unknown.hh * p.h
        variance = p.y * k_y + p.h * k_h - 0.5 * noise_ratio / p.uu
        f.precision = 1 / variance
        f.surprise = residual(row, p) + p.y * mean_y + p.h * mean_h
        step = f.surprise * f.precision
        total += f.surprise * step
        spread *= 2 * M_PI * variance
        if t % 8 == 7:  # One logarithm serves eight steps.
            total, spread = total + log(spread), 1
        mean_y, mean_h = mean_y - k_y * step, mean_h - k_h * step
        known = mix(known, 1, Symmetric(k_y * k_y, k_y * k_h, k_h * k_h), f.precision)
        expected_next(row, steer_gain, z)
        f.next_y = mean_y + row.speed * step_s() * mean_h + (row[1].offset - z[0])
        f.next_h = mean_h + (row[1].heading - z[1])
        f.next_known = predict(known, row.speed, model.process_y, model.process_h)
        f.inverse = inverse_prediction(model, d, t)
        G = product(square(d.beliefs[t + 1]), square(f.inverse))
        mean_y, mean_h = G.a * f.next_y + G.b * f.next_h, G.c * f.next_y + G.d * f.next_h
        known = congruent(G.a, G.b, G.c, G.d, f.next_known)
    return (total + log(spread)) / 2


cdef inline void steering_likelihood_back(
    const Drive* d, double noise_ratio, bint fits_sensing, Gradient* gradient
) noexcept nogil:
    """`steering_likelihood`, line by line in reverse."""
    cdef double y_bar = 0, h_bar = 0, k_y, k_h, k_y_bar, k_h_bar, step, along, pull_y, pull_h
    cdef double surprise_bar, variance_bar, noise
    cdef Symmetric known_bar = Symmetric(0, 0, 0), unknown_bar
    cdef const Row* row
    cdef const Policy* p
    cdef const Filtered* f
    cdef Policy* p_bar
    cdef Square G
    cdef int t
    for t in range(d.horizon - 1, -1, -1):
        row, p, p_bar, f = &d.rows[t], &d.policies[t], &d.policies_bar[t], &d.filtered[t]
        G = product(square(d.beliefs[t + 1]), square(f.inverse))
        if fits_sensing:
            sensing_back(d, t, G, y_bar, h_bar, known_bar)
        y_bar, h_bar = G.a * y_bar + G.c * h_bar, G.b * y_bar + G.d * h_bar
        h_bar += row.speed * step_s() * y_bar
        known_bar = predict_back(congruent(G.a, G.c, G.b, G.d, known_bar), row.speed)
        k_y = f.unknown.yy * p.y + f.unknown.yh * p.h
        k_h = f.unknown.yh * p.y + f.unknown.hh * p.h
        step, along = f.surprise * f.precision, (y_bar * k_y + h_bar * k_h) * f.precision
        pull_y = (known_bar.yy * k_y + known_bar.yh * k_h) * f.precision
        pull_h = (known_bar.yh * k_y + known_bar.hh * k_h) * f.precision
        surprise_bar = step - along
        variance_bar = f.precision * (0.5 - pull_y * k_y - pull_h * k_h) + step * (along - step / 2)
        k_y_bar = 2 * pull_y - y_bar * step + variance_bar * p.y
        k_h_bar = 2 * pull_h - h_bar * step + variance_bar * p.h
        residual_back(row, surprise_bar, p_bar)
        p_bar.y += variance_bar * k_y + surprise_bar * f.mean_y
        p_bar.h += variance_bar * k_h + surprise_bar * f.mean_h
        p_bar.y += f.unknown.yy * k_y_bar + f.unknown.yh * k_h_bar
        p_bar.h += f.unknown.yh * k_y_bar + f.unknown.hh * k_h_bar
        noise = -0.5 / p.uu
        p_bar.uu += variance_bar * noise_ratio * 2 * noise * noise
        gradient.noise_ratio += variance_bar * noise
        unknown_bar = symmetric(Square(k_y_bar * p.y, k_y_bar * p.h, k_h_bar * p.y, k_h_bar * p.h))
        d.beliefs_bar[t] = mix(d.beliefs_bar[t], 1, unknown_bar, 1)
        known_bar = mix(known_bar, 1, unknown_bar, -1)
        y_bar, h_bar = y_bar + surprise_bar * p.y, h_bar + surprise_bar * p.h


cdef inline void sensing_back(
    const Drive* d, int t, Square G, double y_bar, double h_bar, Symmetric known_bar
) noexcept nogil:
    """Hand G's adjoint on to the two beliefs that G = S N^-1 is made of."""
    cdef const Filtered* f = &d.filtered[t]
    cdef Square H = product(product(square(known_bar), G), square(f.next_known))
    H = Square(
        2 * H.a + y_bar * f.next_y, 2 * H.b + y_bar * f.next_h,
        2 * H.c + h_bar * f.next_y, 2 * H.d + h_bar * f.next_h,
    )
    H = product(H, square(f.inverse))
    cdef Symmetric predicted_bar = symmetric(product(Square(G.a, G.c, G.b, G.d), H))
    d.beliefs_bar[t + 1] = mix(d.beliefs_bar[t + 1], 1, symmetric(H), 1)
    d.beliefs_bar[t] = mix(d.beliefs_bar[t], 1, predict_back(predicted_bar, d.rows[t].speed), -1)


cdef inline Symmetric inverse_prediction(const Model* model, const Drive* d, int t) noexcept nogil:
    cdef Symmetric s = predict(d.beliefs[t], d.rows[t].speed, model.process_y, model.process_h)
    return mix(adjugate(s), 1 / (s.yy * s.hh - s.yh * s.yh), s, 0)


cdef inline Square square(Symmetric s) noexcept nogil:
    return Square(s.yy, s.yh, s.yh, s.hh)


cdef inline Symmetric symmetric(Square m) noexcept nogil:
    return Symmetric(m.a, (m.b + m.c) / 2, m.d)


cdef inline Square product(Square p, Square q) noexcept nogil:
    return Square(
        p.a * q.a + p.b * q.c, p.a * q.b + p.b * q.d, p.c * q.a + p.d * q.c, p.c * q.b + p.d * q.d
    )
