# The steering policy at every step, and the reverse passes of the Riccati and Kalman steps.
#
# A name that ends in `_bar` is the derivative of the loss by the thing named. For a symmetric
# matrix S it is the symmetric B with d(loss) = trace(B dS).

from libc.string cimport memset

from cython_core.kalman cimport congruent, inner, steady_on_road, step_off_road
from cython_core.model cimport Model, Symmetric, step_s
from cython_core.riccati cimport Steering, Value, last_value, steering_step

# u = y offset + h heading + a angle + f, and the value's curvature Q_uu in u, which is negative.
cdef struct Policy:
    double y
    double h
    double a
    double f
    double uu

# One step of a drive. `offset` is NaN where only speed and gaze are known.
cdef struct Row:
    double speed
    double away
    double offset
    double heading
    double angle
    double curvature

# By the six rewards, the steering noise's multiple, and the two precisions (1 / variance) of
# sensing off the road.
cdef struct Gradient:
    double offset
    double lateral_speed
    double steering_angle
    double steering_rate
    double off_road
    double switch
    double noise_ratio
    double precision_y
    double precision_h


cdef inline void fill_policies(
    const Model* model, double steer_gain, const Row* rows, int horizon, Policy* policies
) noexcept nogil:
    """Fill policies[0..horizon] for the rows' speeds and curvatures."""
    cdef Value M = last_value(model)
    cdef double[3] m = [0, 0, 0]
    cdef Steering s
    cdef int t
    policies[horizon] = Policy(0, 0, 0, 0, model.steering_rate_reward)
    for t in range(horizon - 1, -1, -1):
        s = steering_step(model, &M, m, rows[t].speed, rows[t].curvature, steer_gain)
        policies[t] = Policy(
            s.offset_gain, s.heading_gain, s.angle_gain, s.feedforward, -0.5 / s.variance
        )


cdef inline void drive(
    double* z, Py_ssize_t stride, const Row* row, double steer_gain
) noexcept nogil:
    """One step without noise, in place, of z = (offset, heading, angle, 1, steering rate)."""
    cdef double travel = row.speed * step_s(), turn = steer_gain * travel
    cdef double angle = z[2 * stride], change = step_s() * z[4 * stride]
    cdef double bend = row.curvature * travel * z[3 * stride]
    z[0] += travel * (z[stride] + turn * (angle / 2 + change / 6) - bend / 2)
    z[stride] += turn * (angle + change / 2) - bend
    z[2 * stride] += change


cdef inline void policies_back(
    const Model* model, double steer_gain, const Row* rows, int horizon, const Policy* policies,
    const Policy* policies_bar, Gradient* gradient,
) noexcept nogil:
    """Add to `gradient` what `policies_bar` makes of the four steering rewards.

    The Riccati pass's adjoint is the closed loop's second moment Z, run forward in time. So with
    no `policies_bar` this starts from the first row, adds the process noise, and gives the
    expected features of a driver who knows the state.
    """
    cdef double Z[5][5]
    cdef double[4] gain, gain_bar = [0, 0, 0, 0]
    cdef double[4] first = [rows.offset, rows.heading, rows.angle, 1]
    cdef const Policy* p
    cdef const Policy* bar
    cdef double half_inverse
    cdef int t, i, j
    memset(Z, 0, sizeof(Z))
    if policies_bar == NULL:
        for i in range(4):
            for j in range(4):
                Z[i][j] = first[i] * first[j]
    for t in range(horizon):
        p = &policies[t]
        gain[0], gain[1], gain[2], gain[3] = p.y, p.h, p.a, p.f
        half_inverse, Z[4][4] = 0.5 / p.uu, 0
        if policies_bar != NULL:
            bar = &policies_bar[t]
            gain_bar[0], gain_bar[1], gain_bar[2], gain_bar[3] = bar.y, bar.h, bar.a, bar.f
            Z[4][4] = bar.uu
        for i in range(4):
            Z[i][4] = -gain_bar[i] * half_inverse
            for j in range(4):
                Z[i][4] += Z[i][j] * gain[j]
            Z[4][i] = Z[i][4]
            Z[4][4] += gain[i] * (Z[i][4] - gain_bar[i] * half_inverse)
        gradient.offset += Z[0][0]
        gradient.steering_angle += Z[2][2]
        gradient.steering_rate += Z[4][4]
        for i in range(5):
            drive(&Z[0][i], 5, &rows[t], steer_gain)
        for i in range(4):
            drive(&Z[i][0], 1, &rows[t], steer_gain)
        gradient.lateral_speed += rows[t].speed * rows[t].speed * Z[1][1]
        if policies_bar == NULL:
            Z[0][0] += model.process_y
            Z[1][1] += model.process_h
    gradient.offset += Z[0][0]
    gradient.steering_angle += Z[2][2]


cdef inline Symmetric belief_weights(const Policy* p) noexcept nogil:
    """Q_uu F' F: a belief S is rewarded with the trace of this times S."""
    return Symmetric(p.uu * p.y * p.y, p.uu * p.y * p.h, p.uu * p.h * p.h)


cdef inline void belief_weights_back(const Policy* p, Symmetric bar, Policy* p_bar) noexcept nogil:
    p_bar.y += 2 * p.uu * (bar.yy * p.y + bar.yh * p.h)
    p_bar.h += 2 * p.uu * (bar.yh * p.y + bar.hh * p.h)
    p_bar.uu += inner(bar, Symmetric(p.y * p.y, p.y * p.h, p.h * p.h))


cdef inline void age(
    const Model* model, double speed_mps, int oldest, Symmetric* beliefs
) noexcept nogil:
    """The steady on-road belief, then what each step away at the same speed makes of it."""
    cdef int d
    beliefs[0] = steady_on_road(model, speed_mps)
    for d in range(oldest):
        beliefs[d + 1] = step_off_road(model, beliefs[d], speed_mps)


cdef inline Symmetric predict_back(Symmetric bar, double speed_mps) noexcept nogil:
    cdef double travel = speed_mps * step_s(), yh = bar.yh + travel * bar.yy
    return Symmetric(bar.yy, yh, bar.hh + travel * (bar.yh + yh))


cdef inline Symmetric step_off_road_back(
    Symmetric bar, Symmetric after, double speed_mps, double precision_y, double precision_h,
    Gradient* gradient,
) noexcept nogil:
    """With S = (N^-1 + P)^-1 for the precisions P: dS = G dN G' - S dP S, where G = I - S P."""
    cdef Symmetric spread = congruent(after.yy, after.yh, after.yh, after.hh, bar)
    gradient.precision_y -= spread.yy
    gradient.precision_h -= spread.hh
    return predict_back(
        congruent(
            1 - after.yy * precision_y, -after.yh * precision_y,
            -after.yh * precision_h, 1 - after.hh * precision_h, bar,
        ),
        speed_mps,
    )
