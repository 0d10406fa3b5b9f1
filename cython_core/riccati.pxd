# The steering policy u = F x + f over x = (offset y, heading h, steering angle a).
#
# Lateral speed is v times the next heading, plus noise, so its reward folds into the heading's
# and it needs no row. With x' = A x + B u + drift and value x' M x + m' x:
#     A = [[1, travel, travel turn / 2], [0, 1, turn], [0, 0, 1]],  travel = v h, turn = c v h
#     B = h (travel turn / 6, turn / 2, 1)

from cython_core.model cimport Model, Situation, Symmetric, speed_at, step_s

cdef struct Value:
    double yy
    double yh
    double ya
    double hh
    double ha
    double aa

# The control's row of the (state, control) value matrix: F = -(y, h, a) / uu.
cdef struct ControlRow:
    double y
    double h
    double a
    double uu

cdef struct Steering:
    double offset_gain
    double heading_gain
    double angle_gain
    double feedforward
    double variance


cdef inline Value with_lateral_speed(const Model* model, Value M, double speed_mps) noexcept nogil:
    """The next step's value, with the reward of the lateral speed that this step leads to."""
    M.hh += model.lateral_speed_reward * speed_mps * speed_mps
    return M


cdef inline ControlRow riccati_step(
    const Model* model, Value* M, double speed_mps, double steer_gain_per_m
) noexcept nogil:
    """Turn M, which is `with_lateral_speed` of the next step's value, into this step's."""
    cdef double travel = speed_mps * step_s(), turn = steer_gain_per_m * travel
    cdef double bend = 0.5 * travel * turn
    cdef double b_y = bend * (step_s() / 3), b_h = turn * (step_s() / 2), b_a = step_s()
    # M B
    cdef double mb_y = M.yy * b_y + M.yh * b_h + M.ya * b_a
    cdef double mb_h = M.yh * b_y + M.ha * b_a + M.hh * b_h
    cdef double mb_a = M.ya * b_y + M.ha * b_h + M.aa * b_a
    cdef ControlRow q = ControlRow(
        mb_y,
        travel * mb_y + mb_h,
        bend * mb_y + mb_a + turn * mb_h,
        (model.steering_rate_reward + b_a * mb_a) + (b_y * mb_y + b_h * mb_h),
    )
    cdef double inverse = 1 / q.uu
    # A' M A - Q_xu Q_ux / Q_uu + the state's reward
    cdef double yh = travel * M.yy + M.yh
    cdef double ya = bend * M.yy + turn * M.yh + M.ya
    cdef double ha = bend * M.yh + turn * M.hh + M.ha
    cdef double aa = bend * M.ya + turn * M.ha + M.aa
    M[0] = Value(
        M.yy + model.offset_reward - q.y * q.y * inverse,
        yh - q.y * q.h * inverse,
        ya - q.y * q.a * inverse,
        travel * (yh + M.yh) + M.hh - q.h * q.h * inverse,
        travel * ya + ha - q.h * q.a * inverse,
        bend * ya + turn * ha + (aa + model.steering_angle_reward) - q.a * q.a * inverse,
    )
    return q


cdef inline Value last_value(const Model* model) noexcept nogil:
    """The value at the horizon's last step, where steering changes nothing."""
    return Value(model.offset_reward, 0, 0, 0, 0, model.steering_angle_reward)


cdef inline Symmetric uncertainty_weights(ControlRow q) noexcept nogil:
    """Q_uu F' F: a belief S is rewarded with the trace of this times S, which is negative."""
    cdef double inverse = 1 / q.uu
    return Symmetric(q.y * q.y * inverse, q.y * q.h * inverse, q.h * q.h * inverse)


cdef inline void riccati_pass(
    const Model* model, const Situation* situation, int horizon, Symmetric* weights
) noexcept nogil:
    """Fill weights[1..horizon]. Step 0's belief is the same whichever way the gaze goes."""
    cdef Model local = model[0]
    cdef Situation now = situation[0]
    cdef Value M = last_value(model)
    cdef double speed_mps
    cdef int t
    weights[horizon] = Symmetric(0, 0, 0)
    for t in range(horizon - 1, 0, -1):
        speed_mps = speed_at(&now, t)
        M = with_lateral_speed(&local, M, speed_mps)
        weights[t] = uncertainty_weights(riccati_step(&local, &M, speed_mps, now.steer_gain_per_m))


cdef inline Steering steering_step(
    const Model* model, Value* M, double* m, double speed_mps, double curvature_per_m,
    double steer_gain_per_m,
) noexcept nogil:
    """Turn the next step's M and m[3] into this step's, and give this step's policy.

    With r = 2 M drift + m: f = -B' r / (2 Q_uu), and m <- A' r + 2 Q_xu f.
    """
    cdef double travel = speed_mps * step_s(), turn = steer_gain_per_m * travel
    cdef double drift_h = -curvature_per_m * travel, drift_y = drift_h * travel / 2
    M[0] = with_lateral_speed(model, M[0], speed_mps)
    cdef double r_y = 2 * (M.yy * drift_y + M.yh * drift_h) + m[0]
    cdef double r_h = 2 * (M.yh * drift_y + M.hh * drift_h) + m[1]
    cdef double r_a = 2 * (M.ya * drift_y + M.ha * drift_h) + m[2]
    cdef ControlRow q = riccati_step(model, M, speed_mps, steer_gain_per_m)
    cdef double f = -step_s() * (travel * turn / 6 * r_y + turn / 2 * r_h + r_a) / (2 * q.uu)
    m[0] = r_y + 2 * q.y * f
    m[1] = travel * r_y + r_h + 2 * q.h * f
    m[2] = travel * turn / 2 * r_y + turn * r_h + r_a + 2 * q.a * f
    return Steering(-q.y / q.uu, -q.h / q.uu, -q.a / q.uu, f, -0.5 / q.uu)


cdef inline Steering first_steering(
    const Model* model, const Situation* situation, double curvature_per_m, int horizon
) noexcept nogil:
    """The policy at step 0 of a horizon of at least one step."""
    cdef Value M = last_value(model)
    cdef double[3] m = [0, 0, 0]
    cdef Steering steering
    cdef int t
    for t in range(horizon - 1, -1, -1):
        steering = steering_step(
            model, &M, m, speed_at(situation, t), curvature_per_m, situation.steer_gain_per_m
        )
    return steering
