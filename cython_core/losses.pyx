"""Calibration's losses with their gradients. docs/calibration.md derives them.

Drives come as `rows` (speed, away, offset, heading, angle, curvature) laid end to end, with each
one's first row in `starts` and the total after them. A gradient has `GRADIENT_SIZE` entries, in
the order of adjoint.pxd's Gradient.
"""

cimport cython
from libc.math cimport exp, fabs, isnan, log1p
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from cython_core.adjoint cimport Gradient, Policy, Row, policies_back
from cython_core.model cimport CAR_HORIZON, Model, Situation, Symmetric, speed_at
from cython_core.observed cimport (
    Drive, Filtered, belief_return, beliefs_back, follow_beliefs, gaze_return, steering_entropy,
    steering_likelihood, steering_likelihood_back, steering_regret, subtract_features,
)
from cython_core.planner cimport Driver, Planner, allocate

import numpy as np

GRADIENT_SIZE = sizeof(Gradient) // sizeof(double)


cpdef enum SteeringLoss:
    LIKELIHOOD
    REGRET
    GAP


cpdef enum GazeLoss:
    IGNORED
    RESTRICTED
    UNRESTRICTED


def snippet_losses(
    Driver driver, rows, starts, first_ages, const unsigned char[::1] new_road,
    SteeringLoss steering, GazeLoss gaze, best_rows=None,
):
    """Each drive's loss and the sum's gradient, for a driver whose horizon ends with the drive.

    A drive that is not a `new_road` shares speeds, curvatures and first age with the one before,
    and so its solve. UNRESTRICTED takes `best_rows`: the same drives with STRopt's gaze.
    """
    cdef Drives drives = Drives(driver, rows, starts, first_ages)
    cdef Drives best = Drives(driver, rows if best_rows is None else best_rows, starts, first_ages)
    if new_road.shape[0] != drives.count or not new_road[0]:
        raise ValueError("new_road needs an entry for each drive, and a true one first")
    cdef Planner planner = Planner(driver, drives.longest, 0, drives.oldest)
    cdef double[::1] losses = np.zeros(drives.count), total = np.zeros(GRADIENT_SIZE)
    cdef Gradient* gradient = <Gradient*>&total[0]
    cdef Drive* drive = &drives.drive
    cdef Py_ssize_t first = 0, stop, i
    cdef double value = 0
    drive.policies = best.drive.policies = planner.policies
    drive.policies_bar = best.drive.policies_bar = planner.policies_bar
    drive.restricted = best.drive.restricted = gaze != UNRESTRICTED
    with nogil:
        while first < drives.count:
            stop = first + 1
            while stop < drives.count and not new_road[stop]:
                stop += 1
            drives.choose(first)
            planner.plan_steering(drive.rows, drive.horizon)
            if gaze == RESTRICTED:
                value = first_value(planner, drive.first_age, stop - first, gradient)
            for i in range(first, stop):
                drives.choose(i)
                losses[i] = value + drives.loss(steering, -1 if gaze != IGNORED else 0, gradient)
                if gaze == UNRESTRICTED:
                    best.choose(i)
                    losses[i] += best.gaze_loss(gradient)
            planner.steering_back(gradient)
            first = stop
    return np.asarray(losses), np.asarray(total)


def receding_steering_losses(
    Driver driver, rows, starts, first_ages, const double[:, ::1] nodes,
    const int32_t[:, ::1] corners, const double[:, ::1] shares, SteeringLoss steering,
):
    """Each drive's steering loss and the sum's gradient, for a driver who plans anew at each step.

    A row's policy blends those at four `nodes` (speed, acceleration): its `corners`, by `shares`.
    """
    cdef Drives drives = Drives(driver, rows, starts, first_ages)
    if steering == GAP or not np.shape(corners) == np.shape(shares) == (len(rows), 4):
        raise ValueError("a receding horizon has no gap, and needs four corners a row")
    if nodes.shape[1] != 2 or not 0 <= np.min(corners) <= np.max(corners) < nodes.shape[0]:
        raise ValueError("a corner is not a node")
    cdef Planner planner = Planner(driver, CAR_HORIZON, 0, 0)
    cdef double[::1] losses = np.zeros(drives.count), total = np.zeros(GRADIENT_SIZE)
    cdef Gradient* gradient = <Gradient*>&total[0]
    cdef list storage = []
    cdef Policy* table = <Policy*>allocate(storage, nodes.shape[0], sizeof(Policy))
    cdef Policy* table_bar = <Policy*>allocate(storage, nodes.shape[0], sizeof(Policy))
    cdef Policy* policies = <Policy*>allocate(storage, drives.longest, sizeof(Policy))
    cdef Policy* policies_bar = <Policy*>allocate(storage, drives.longest, sizeof(Policy))
    cdef Drive* drive = &drives.drive
    cdef Row ahead[CAR_HORIZON + 1]
    cdef Py_ssize_t node, i, t, k, row
    drive.policies, drive.policies_bar, drive.restricted = policies, policies_bar, True
    with nogil:
        for node in range(nodes.shape[0]):
            plan_ahead(planner, ahead, nodes[node, 0], nodes[node, 1])
            table[node] = planner.policies[0]
        for i in range(drives.count):
            drives.choose(i)
            row = drives.starts[i]
            memset(policies, 0, drive.horizon * sizeof(Policy))
            memset(policies_bar, 0, drive.horizon * sizeof(Policy))
            for t in range(drive.horizon):
                for k in range(4):
                    add(&policies[t], table[corners[row + t, k]], shares[row + t, k])
                policies[t].f *= drive.rows[t].curvature
            losses[i] = drives.loss(steering, 0, gradient)
            for t in range(drive.horizon):
                policies_bar[t].f *= drive.rows[t].curvature
                for k in range(4):
                    add(&table_bar[corners[row + t, k]], policies_bar[t], shares[row + t, k])
        for node in range(nodes.shape[0]):
            plan_ahead(planner, ahead, nodes[node, 0], nodes[node, 1])
            planner.policies_bar[0] = table_bar[node]
            planner.steering_back(gradient)
    return np.asarray(losses), np.asarray(total)


def receding_gaze_losses(
    Driver driver, const double[:, ::1] nodes, const int64_t[::1] starts,
    const double[:, ::1] counts=None,
):
    """The losses (n, 2) of keeping and of switching the gaze, and their weighted sum's gradient.

    Node i has the entries from starts[i] on, one for each eyes-off duration from 0. SRMCE's loss
    is the negative log of the act's probability, SRopt's its regret. `counts` are the weights.
    """
    sizes = np.diff(starts)
    if nodes.shape[1] != 2 or len(sizes) != nodes.shape[0] or starts[0] or sizes.min() < 1:
        raise ValueError("each node needs at least one entry")
    cdef double[:, ::1] losses = np.empty((starts[nodes.shape[0]], 2))
    if counts is not None and np.shape(counts) != np.shape(losses):
        raise ValueError("each entry needs two counts")
    cdef Planner planner = Planner(driver, CAR_HORIZON, sizes.max(), sizes.max())
    cdef double[::1] total = np.zeros(GRADIENT_SIZE)
    cdef Gradient* gradient = <Gradient*>&total[0]
    cdef bint weighted = counts is not None
    cdef Row ahead[CAR_HORIZON + 1]
    cdef Py_ssize_t node, entry
    cdef double switches, on_road_mass, sign, chance
    cdef int d
    with nogil:
        for node in range(nodes.shape[0]):
            plan_ahead(planner, ahead, nodes[node, 0], nodes[node, 1])
            planner.plan_glances(0, starts[node + 1] - starts[node] - 1)
            on_road_mass = 0
            for d in range(planner.running + 1):
                entry, sign = starts[node] + d, -1 if d else 1
                chance = choose(driver, sign * planner.worth[d], &losses[entry, 0])
                if weighted:
                    switches = chance * counts[entry, 0] - (1 - chance) * counts[entry, 1]
                    gradient.switch += switches
                    planner.mass[d] = sign * switches
                    on_road_mass -= sign * switches
            if weighted:
                planner.glances_back(0, on_road_mass, gradient)
                planner.steering_back(gradient)
    return np.asarray(losses), np.asarray(total)


cdef double choose(Driver driver, double gain, double* losses) noexcept nogil:
    """The chance of a switch that leads to `gain` more. Fills the losses of keeping and of it."""
    cdef double advantage = gain + driver.model.switch_reward
    cdef double doubt = log1p(exp(-fabs(advantage))) if driver.soft else 0
    losses[0], losses[1] = max(advantage, 0.0) + doubt, max(-advantage, 0.0) + doubt
    return exp(-losses[1]) if driver.soft else advantage > 0


cdef double first_value(
    Planner planner, int first_age, double count, Gradient* gradient
) noexcept nogil:
    """The value of all the gaze's choices. Adds the gradient of `count` times that."""
    cdef double losses[2]
    planner.plan_glances(first_age, first_age)
    cdef double worth = planner.worth[0]
    cdef double chance = choose(planner.driver, -worth if first_age else worth, losses)
    gradient.switch += count * chance
    planner.mass[0] = count * (1 - chance if first_age else chance)
    planner.glances_back(first_age, count - planner.mass[0], gradient)
    return planner.on_road_value + (worth if first_age else 0) + losses[0]


cdef void plan_ahead(
    Planner planner, Row* ahead, double speed_mps, double acceleration_mps2
) noexcept nogil:
    """The car's horizon, at unit curvature: the feedforward is proportional to it."""
    cdef Situation situation = Situation(speed_mps, acceleration_mps2, 0)
    cdef int t
    for t in range(CAR_HORIZON + 1):
        ahead[t] = Row(speed_at(&situation, t), 0, 0, 0, 0, 1)
    planner.plan_steering(ahead, CAR_HORIZON)


cdef inline void add(Policy* total, Policy p, double share) noexcept nogil:
    total.y += share * p.y
    total.h += share * p.h
    total.a += share * p.a
    total.f += share * p.f
    total.uu += share * p.uu


@cython.final
@cython.internal
cdef class Drives:
    """Checked rows, and room to follow one drive of them at a time."""

    cdef Driver driver
    cdef const double[:, ::1] rows
    cdef const int64_t[::1] starts
    cdef const int64_t[::1] first_ages
    cdef Py_ssize_t count
    cdef int longest
    cdef int oldest
    cdef list storage
    cdef Drive drive

    def __cinit__(self, Driver driver, rows, starts, first_ages):
        self.driver, self.rows, self.starts, self.first_ages = driver, rows, starts, first_ages
        lengths = np.diff(starts)
        if rows.shape != (starts[len(lengths)], sizeof(Row) // sizeof(double)) or starts[0]:
            raise ValueError("the drives do not cover the rows")
        if lengths.shape != first_ages.shape or lengths.min() < 2 or first_ages.min() < 0:
            raise ValueError("each drive needs two rows or more, and a first age")
        self.count, self.longest, self.oldest = len(lengths), lengths.max() - 1, first_ages.max()
        self.storage = []
        self.drive.beliefs = self.oldest + <Symmetric*>allocate(
            self.storage, self.oldest + self.longest, sizeof(Symmetric)
        )
        self.drive.beliefs_bar = <Symmetric*>allocate(self.storage, self.longest, sizeof(Symmetric))
        self.drive.filtered = <Filtered*>allocate(self.storage, self.longest, sizeof(Filtered))

    cdef void choose(self, Py_ssize_t index) noexcept nogil:
        self.drive.rows = <const Row*>&self.rows[self.starts[index], 0]
        self.drive.horizon = self.starts[index + 1] - self.starts[index] - 1
        self.drive.first_age = self.first_ages[index]

    cdef double loss(
        self, SteeringLoss steering, double gaze_sign, Gradient* gradient
    ) noexcept nogil:
        """The steering's loss, where it was recorded, plus `gaze_sign` times the gaze's return."""
        cdef Model* model = &self.driver.model
        cdef bint steered = not isnan(self.drive.rows.offset)
        cdef double total = 0
        if steered and steering != LIKELIHOOD:
            total = self.steering_gap(steering, gradient)
        follow_beliefs(model, &self.drive)
        if steered and steering == LIKELIHOOD:
            total = steering_likelihood(
                model, &self.drive, self.driver.steer_gain, self.driver.noise_ratio
            )
            steering_likelihood_back(
                &self.drive, self.driver.noise_ratio, self.driver.fits_sensing, gradient
            )
        if gaze_sign:
            total += gaze_return(model, &self.drive, gaze_sign, gradient)
        self.sensing_back(gradient)
        return total

    cdef double gaze_loss(self, Gradient* gradient) noexcept nogil:
        follow_beliefs(&self.driver.model, &self.drive)
        cdef double total = gaze_return(&self.driver.model, &self.drive, 1, gradient)
        self.sensing_back(gradient)
        return total

    cdef void sensing_back(self, Gradient* gradient) noexcept nogil:
        if self.driver.fits_sensing:
            beliefs_back(
                &self.driver.model, &self.drive, self.driver.precision_y, self.driver.precision_h,
                gradient,
            )

    cdef double steering_gap(self, SteeringLoss steering, Gradient* gradient) noexcept nogil:
        """The return lost against a driver who knows the state, less what the beliefs explain.

        Those beliefs are the anchor's. Were they free, worse sensing would always explain more.
        """
        cdef Model model = self.driver.model
        cdef Drive* drive = &self.drive
        cdef Gradient excess = Gradient(0, 0, 0, 0, 0, 0, 0, 0, 0)
        model.off_road = self.driver.anchor
        follow_beliefs(&model, drive)
        cdef double total = belief_return(drive, 0, 1)
        if self.driver.soft:
            total += steering_entropy(drive)
        if steering == REGRET:
            return total + steering_regret(drive)
        policies_back(
            &model, self.driver.steer_gain, drive.rows, drive.horizon, drive.policies, NULL, &excess
        )
        subtract_features(drive, self.driver.steer_gain, &excess)
        gradient.offset += excess.offset
        gradient.lateral_speed += excess.lateral_speed
        gradient.steering_angle += excess.steering_angle
        gradient.steering_rate += excess.steering_rate
        return total + (
            model.offset_reward * excess.offset
            + model.lateral_speed_reward * excess.lateral_speed
            + model.steering_angle_reward * excess.steering_angle
            + model.steering_rate_reward * excess.steering_rate
        )
