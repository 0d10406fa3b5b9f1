# The gaze policy: Bellman recursions over (step, glance) under the sensor restriction.
#
# `triangle` has a row for each step t = 1..T, of t + 1 entries. Entry 0 is the glance that is
# running now; entry j is the glance whose first step off the road is j. Values are kept relative
# to being on the road at that step, so they stay small whatever the horizon.

from libc.math cimport exp, log, log1p

from cython_core.exponential cimport exponentiate
from cython_core.kalman cimport inner, observe, predict, step_off_road, step_on_road
from cython_core.model cimport Model, Sensor, Situation, Symmetric, is_blind, speed_at

# Every array but `triangle` has horizon + 2 entries.
cdef struct Workspace:
    int horizon
    Symmetric* weights
    double* yy
    double* yh
    double* hh
    double* on_road_reward
    double* leave_odds
    double* values
    double* triangle


cdef inline Py_ssize_t row_start(Py_ssize_t step) noexcept nogil:
    return step * (step + 1) // 2 - 1


cdef inline void age_glances(
    const Model* model, const Workspace* work, int step, double speed_mps, bint blind
) noexcept nogil:
    """Move every glance's belief on to `step`, and write that row's rewards."""
    cdef double* yy = work.yy
    cdef double* yh = work.yh
    cdef double* hh = work.hh
    cdef double* row = work.triangle + row_start(step)
    cdef double process_y = model.process_y, process_h = model.process_h
    cdef double shift = model.off_road_reward - work.on_road_reward[step]
    cdef Sensor sensor = model.off_road
    cdef Symmetric weights = work.weights[step], s
    cdef Py_ssize_t j
    for j in range(step + 1):
        s = predict(Symmetric(yy[j], yh[j], hh[j]), speed_mps, process_y, process_h)
        if not blind:
            s = observe(s, sensor)
        yy[j], yh[j], hh[j] = s.yy, s.yh, s.hh
        row[j] = inner(weights, s) + shift


cdef inline void fill_rewards(
    const Model* model, const Situation* situation, Symmetric on_road, Symmetric running,
    const Workspace* work,
) noexcept nogil:
    """Write each glance's reward at each step, less the road's. Needs `work.weights`."""
    cdef double speed_mps
    cdef int t
    work.yy[0], work.yh[0], work.hh[0] = running.yy, running.yh, running.hh
    # All starts are written first: a vector load stalls on a scalar that was only just stored.
    for t in range(1, work.horizon + 1):
        work.yy[t], work.yh[t], work.hh[t] = on_road.yy, on_road.yh, on_road.hh
        on_road = step_on_road(model, on_road, speed_at(situation, t - 1))
        work.on_road_reward[t] = inner(work.weights[t], on_road)
    for t in range(1, work.horizon + 1):
        speed_mps = speed_at(situation, t - 1)
        if is_blind(&model.off_road):
            age_glances(model, work, t, speed_mps, True)
        else:
            age_glances(model, work, t, speed_mps, False)


cdef inline void hard_backup(const Model* model, const Workspace* work) noexcept nogil:
    """SRopt. Leaves in values[0] and values[1] the worth of step 1's two glances."""
    cdef double* values = work.values
    cdef double* row
    cdef double switch = model.switch_reward, on_road
    cdef Py_ssize_t t, j
    for j in range(work.horizon + 2):
        values[j] = 0
    for t in range(work.horizon, 0, -1):
        row = work.triangle + row_start(t)
        on_road = max(0.0, switch + values[t + 1])
        for j in range(t + 1):
            values[j] = row[j] + max(values[j], switch) - on_road


cdef inline void soft_backup(const Model* model, const Workspace* work) noexcept nogil:
    """SRMCE: the same with log-sum-exp, so on exponentials of values. Consumes the rewards."""
    cdef double* values = work.values
    cdef double* row
    cdef double switch = exp(model.switch_reward), per_on_road
    cdef Py_ssize_t t, j
    exponentiate(work.triangle, row_start(work.horizon + 1))
    for j in range(work.horizon + 2):
        values[j] = 1
    for t in range(work.horizon, 0, -1):
        row = work.triangle + row_start(t)
        work.leave_odds[t] = switch * values[t + 1]
        per_on_road = 1 / (1 + work.leave_odds[t])
        for j in range(t + 1):
            values[j] = row[j] * (values[j] + switch) * per_on_road


cdef inline void fill_continuation(
    const Model* model, const Workspace* work, double* continuation
) noexcept nogil:
    """After `soft_backup`: continuation[k - 1] is the log weight of staying away k more steps.

    That is V(k + 1) - V(1) for the soft value V on the road, plus k side-task rewards. It holds
    all that future glances add up to, and nothing of the running glance's belief.
    """
    cdef double total = 0
    cdef int t
    for t in range(1, work.horizon + 1):
        total += model.off_road_reward - work.on_road_reward[t] - log1p(work.leave_odds[t])
        continuation[t - 1] = total
    # The last step may also end without a switch.
    continuation[work.horizon - 1] += log(1 + exp(-model.switch_reward))


cdef inline double return_probability(
    const Model* model, const Situation* situation, Symmetric running, const double* continuation,
    const Workspace* work,
) noexcept nogil:
    """The chance of looking back now: one against the sum over every later return."""
    cdef Model local = model[0]
    cdef Situation now = situation[0]
    cdef double reward = 0, keep_odds = 0
    cdef int t
    for t in range(work.horizon):
        running = step_off_road(&local, running, speed_at(&now, t))
        reward += inner(work.weights[t + 1], running)
        work.values[t] = reward + continuation[t]
    exponentiate(work.values, work.horizon)
    for t in range(work.horizon):
        keep_odds += work.values[t]
    return 1 / (1 + keep_odds)
