"""The car's solve along any speeds, keeping what its reverse pass needs.

At step t there are `running` + t glances: first those that were running at step 0, from the
youngest to the oldest, then one for each step on which a later glance may start. As in
bellman.pxd, values are relative to being on the road at the same step.
"""

cimport cython
from libc.math cimport exp, log, log1p
from libc.string cimport memcpy, memset

from cython_core.adjoint cimport (
    age, belief_weights, belief_weights_back, fill_policies, policies_back, step_off_road_back
)
from cython_core.exponential cimport exponentiate
from cython_core.kalman cimport inner, mix, observe, predict, step_off_road, step_on_road
from cython_core.model cimport is_blind, make_model, make_sensor, step_s

import numpy as np

STEP_S = step_s()


@cython.final
cdef class Driver:
    """The model's parameters as the lab's kernels take them.

    `soft` chooses SRMCE over SRopt. `noise_ratio` multiplies the steering's variance. `anchor` is
    the off-road sensing that `losses` holds still. `fits_sensing` asks for the sensing's gradient.
    """

    def __cinit__(self, parameters, soft=True, noise_ratio=1.0, anchor=None, fits_sensing=False):
        anchor = anchor or parameters.off_road_variance
        self.model = make_model(parameters)
        self.anchor = make_sensor(anchor.offset, anchor.heading)
        self.steer_gain = parameters.steer_gain
        self.precision_y = self.model.off_road.seen_y / self.model.off_road.noise_y
        self.precision_h = self.model.off_road.seen_h / self.model.off_road.noise_h
        self.soft, self.noise_ratio, self.fits_sensing = soft, noise_ratio, fits_sensing

    def policies(self, const double[:] speed_mps, const double[:] curvature_per_m):
        """For steps 0..T: gains on offset, heading and angle, feedforward, and Q_uu."""
        rows = np.zeros((speed_mps.shape[0], sizeof(Row) // sizeof(double)))
        rows[:, 0], rows[:, -1] = speed_mps, curvature_per_m
        result = np.empty((len(rows), sizeof(Policy) // sizeof(double)))
        cdef double[:, ::1] source = rows, target = result
        if len(rows):
            fill_policies(
                &self.model, self.steer_gain, <Row*>&source[0, 0], len(rows) - 1,
                <Policy*>&target[0, 0],
            )
        return result

    def belief_rewards(self, speed_mps):
        """For steps 0..T, the three numbers whose dot product with a belief is its reward."""
        cdef double[:, ::1] policies = self.policies(speed_mps, np.zeros_like(speed_mps))
        cdef double[:, ::1] result = np.empty((policies.shape[0], 3))
        cdef Symmetric weights
        cdef Py_ssize_t t
        for t in range(policies.shape[0]):
            weights = belief_weights(<Policy*>&policies[t, 0])
            result[t, 0], result[t, 1], result[t, 2] = weights.yy, 2 * weights.yh, weights.hh
        return np.asarray(result)

    def stepped(self, const double[:, :] beliefs, double speed_mps, bint away):
        """Beliefs (n, 3), a step later. A look at the road is an ordinary Kalman update."""
        if beliefs.shape[1] != 3:
            raise ValueError("a belief has three numbers")
        result = np.empty((beliefs.shape[0], 3))
        cdef double[:, ::1] after = result
        cdef Symmetric s
        cdef Py_ssize_t i
        for i in range(beliefs.shape[0]):
            s = Symmetric(beliefs[i, 0], beliefs[i, 1], beliefs[i, 2])
            if away:
                s = step_off_road(&self.model, s, speed_mps)
            else:
                s = step_on_road(&self.model, s, speed_mps)
            after[i, 0], after[i, 1], after[i, 2] = s.yy, s.yh, s.hh
        return result

    def beliefs(self, const double[:] speed_mps, int oldest):
        """The belief (T + 1, oldest + 1, 3) by step and eyes-off duration, under the restriction.

        Glances that run at step 0 are aged at that step's speed.
        """
        if oldest < 0 or speed_mps.shape[0] == 0:
            raise ValueError("beliefs need a step and a duration")
        cdef double[:, :, ::1] result = np.empty((speed_mps.shape[0], oldest + 1, 3))
        cdef Symmetric* now = <Symmetric*>&result[0, 0, 0]
        cdef Symmetric* before
        cdef Py_ssize_t t, d
        age(&self.model, speed_mps[0], oldest, now)
        for t in range(speed_mps.shape[0] - 1):
            before, now = now, now + oldest + 1
            now[0] = step_on_road(&self.model, before[0], speed_mps[t])
            for d in range(oldest):
                now[d + 1] = step_off_road(&self.model, before[d], speed_mps[t])
        return np.asarray(result)


@cython.final
cdef class Planner:
    """Room for horizons up to `horizon`, and for `running` glances of up to `oldest` steps."""

    def __cinit__(self, Driver driver, Py_ssize_t horizon, int running, int oldest):
        cdef Py_ssize_t glances = running + horizon + 1, cells
        cdef list storage = []
        self.driver, self.storage, self.running = driver, storage, running
        cells = self.row_start(horizon + 1)
        self.policies = <Policy*>allocate(storage, horizon, sizeof(Policy))
        self.policies_bar = <Policy*>allocate(storage, horizon, sizeof(Policy))
        self.on_road = <Symmetric*>allocate(storage, horizon, sizeof(Symmetric))
        self.leave = <double*>allocate(storage, horizon, sizeof(double))
        self.on_road_mass = <double*>allocate(storage, horizon, sizeof(double))
        self.aged = <Symmetric*>allocate(storage, oldest, sizeof(Symmetric))
        self.worth = <double*>allocate(storage, glances, sizeof(double))
        self.mass = <double*>allocate(storage, glances, sizeof(double))
        self.beliefs_bar = <Symmetric*>allocate(storage, glances, sizeof(Symmetric))
        self.yy = <double*>allocate(storage, cells, sizeof(double))
        self.yh = <double*>allocate(storage, cells, sizeof(double))
        self.hh = <double*>allocate(storage, cells, sizeof(double))
        self.keep = <double*>allocate(storage, cells, sizeof(double))

    cdef void plan_steering(self, const Row* rows, int horizon) noexcept nogil:
        self.rows, self.horizon = rows, horizon
        fill_policies(&self.driver.model, self.driver.steer_gain, rows, horizon, self.policies)
        memset(self.policies_bar, 0, (horizon + 1) * sizeof(Policy))

    cdef void steering_back(self, Gradient* gradient) noexcept nogil:
        policies_back(
            &self.driver.model, self.driver.steer_gain, self.rows, self.horizon, self.policies,
            self.policies_bar, gradient,
        )

    cdef void plan_glances(self, int youngest, int oldest) noexcept nogil:
        """Solve for the glances that have lasted `youngest` to `oldest` steps at step 0.

        Leaves step 1's `on_road_value` and each glance's `worth`. A glance of 0 steps is one that
        starts with step 1.
        """
        cdef int j
        self.running = oldest - youngest
        age(&self.driver.model, self.rows.speed, oldest, self.aged)
        self.on_road[0] = self.aged[0]
        for j in range(self.running + 1):
            self.yy[j] = self.aged[youngest + j].yy
            self.yh[j] = self.aged[youngest + j].yh
            self.hh[j] = self.aged[youngest + j].hh
        self.on_road_value = self.fill_rewards()
        self.on_road_value += self.back_up()

    cdef Py_ssize_t row_start(self, Py_ssize_t step) noexcept nogil:
        """A row has a last, spare entry: the on-road belief that the next glance starts from."""
        return step * self.running + step * (step + 1) // 2

    cdef double fill_rewards(self) noexcept nogil:
        """Put each cell's reward, less the road's, in `keep`. Returns the sum of the road's."""
        cdef Model model = self.driver.model
        cdef bint blind = is_blind(&model.off_road)
        cdef double total = 0, speed, reward
        cdef Symmetric weights, s
        cdef Py_ssize_t t, before, now, spare
        for t in range(1, self.horizon + 1):
            speed, weights = self.rows[t - 1].speed, belief_weights(&self.policies[t])
            s = self.on_road[t] = step_on_road(&model, self.on_road[t - 1], speed)
            reward = inner(weights, s)
            total += reward
            before, now = self.row_start(t - 1), self.row_start(t)
            spare = now + self.running + t
            self.yy[spare], self.yh[spare], self.hh[spare], self.keep[spare] = s.yy, s.yh, s.hh, 0
            step_row(&model, self.yy, self.yh, self.hh, before, now, speed, blind)
            reward_row(
                self.yy + now, self.yh + now, self.hh + now, self.keep + now, self.running + t,
                weights, model.off_road_reward - reward,
            )
        return total

    cdef double back_up(self) noexcept nogil:
        """Turn the rewards in `keep` into the chance that each glance goes on, and fill `leave`.

        Returns what the freedom to look away adds to the value on the road.
        """
        cdef double* worth = self.worth
        cdef double* row = self.keep + self.row_start(self.horizon)
        cdef double switch = self.driver.model.switch_reward, odds = exp(switch)
        cdef double total = 0, gain, share, reward
        cdef bint soft = self.driver.soft
        cdef Py_ssize_t t, j
        if soft:
            j = self.row_start(1)
            exponentiate(self.keep + j, self.row_start(self.horizon + 1) - j)
        for j in range(self.running + self.horizon):
            worth[j], row[j] = row[j], 1
        self.leave[self.horizon] = 0
        for t in range(self.horizon - 1, 0, -1):
            row = self.keep + self.row_start(t)
            if soft:
                gain = odds * worth[self.running + t]
                share = 1 / (1 + gain)
                total += log1p(gain)
                self.leave[t] = gain * share
                for j in range(self.running + t):
                    reward, row[j] = row[j], worth[j] / (worth[j] + odds)
                    worth[j] = reward * (worth[j] + odds) * share
            else:
                gain = max(switch + worth[self.running + t], 0.0)
                total += gain
                self.leave[t] = gain > 0
                for j in range(self.running + t):
                    reward, row[j] = row[j], worth[j] > switch
                    worth[j] = reward + max(worth[j], switch) - gain
        if soft:
            for j in range(self.running + 1):
                worth[j] = log(worth[j])
        return total

    cdef void fill_occupancy(self, double on_road_mass, Gradient* gradient) noexcept nogil:
        """Run step 1's masses forward under the policy, leaving each cell's in `keep`."""
        cdef double* mass = self.mass
        cdef double* row
        cdef double away = 0, returning, leaving, kept
        cdef Py_ssize_t t, j
        for j in range(self.running + 1):
            away += mass[j]
        for t in range(1, self.horizon + 1):
            row, returning = self.keep + self.row_start(t), 0
            for j in range(self.running + t):
                kept = mass[j] * row[j]
                returning += mass[j] - kept
                row[j], mass[j] = mass[j], kept
            self.on_road_mass[t] = on_road_mass
            leaving = mass[self.running + t] = on_road_mass * self.leave[t]
            gradient.off_road += away
            gradient.switch += leaving + returning
            away += leaving - returning
            on_road_mass += returning - leaving

    cdef void glances_back(
        self, int youngest, double on_road_mass, Gradient* gradient
    ) noexcept nogil:
        """Differentiate a sum of step 1's values: `mass` weighs each glance's.

        A value's derivative by a reward is how often that reward is earned, so one forward pass
        gives it. The sensing's then takes one pass back through the beliefs.
        """
        cdef double p_y = self.driver.precision_y, p_h = self.driver.precision_h, mass, speed
        cdef Symmetric* bar = self.beliefs_bar
        cdef Symmetric total, weights, s
        cdef Gradient local
        cdef Py_ssize_t t, j, cell
        self.fill_occupancy(on_road_mass, gradient)
        local = gradient[0]
        memset(bar, 0, (self.running + self.horizon) * sizeof(Symmetric))
        for t in range(self.horizon, 0, -1):
            cell, speed = self.row_start(t), self.rows[t - 1].speed
            total = mix(self.on_road[t], self.on_road_mass[t], self.on_road[t], 0)
            weights = belief_weights(&self.policies[t])
            for j in range(self.running + t):
                s = Symmetric(self.yy[cell + j], self.yh[cell + j], self.hh[cell + j])
                mass = self.keep[cell + j]
                total = mix(total, 1, s, mass)
                if self.driver.fits_sensing:
                    bar[j] = step_off_road_back(
                        mix(bar[j], 1, weights, mass), s, speed, p_y, p_h, &local
                    )
            belief_weights_back(&self.policies[t], total, &self.policies_bar[t])
        if self.driver.fits_sensing:
            total = Symmetric(0, 0, 0)
            for j in range(youngest + self.running, 0, -1):
                if j >= youngest:
                    total = mix(total, 1, bar[j - youngest], 1)
                total = step_off_road_back(total, self.aged[j], self.rows.speed, p_y, p_h, &local)
        gradient[0] = local


# Each loop below has few enough arrays for the compiler to vectorise it.
cdef inline void step_row(
    const Model* model, double* yy, double* yh, double* hh, Py_ssize_t before, Py_ssize_t now,
    double speed_mps, bint blind,
) noexcept nogil:
    cdef double process_y = model.process_y, process_h = model.process_h
    cdef Sensor sensor = model.off_road
    cdef Py_ssize_t count = now - before, j
    cdef Symmetric s
    memcpy(yy + now, yy + before, count * sizeof(double))
    memcpy(yh + now, yh + before, count * sizeof(double))
    memcpy(hh + now, hh + before, count * sizeof(double))
    for j in range(now, now + count):
        s = predict(Symmetric(yy[j], yh[j], hh[j]), speed_mps, process_y, process_h)
        if not blind:
            s = observe(s, sensor)
        yy[j], yh[j], hh[j] = s.yy, s.yh, s.hh


cdef inline void reward_row(
    const double* yy, const double* yh, const double* hh, double* rewards, Py_ssize_t count,
    Symmetric weights, double shift,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        rewards[j] = inner(weights, Symmetric(yy[j], yh[j], hh[j])) + shift
