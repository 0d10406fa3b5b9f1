"""Exact SRopt and SRMCE for one set of model parameters and one horizon."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, ceil, exp, isfinite, isnan, log

from cython_core.bellman cimport (
    fill_continuation, fill_rewards, hard_backup, return_probability, row_start, soft_backup
)
from cython_core.kalman cimport steady_on_road, step_off_road
from cython_core.model cimport CAR_HORIZON, make_model, step_s
from cython_core.riccati cimport Steering, first_steering, riccati_pass

from typing import NamedTuple

# Memory grows with the square of the horizon: 400 MB at this limit.
LONGEST_HORIZON = 10_000
LONGEST_GLANCE_TICKS = 1_000_000

Solution = NamedTuple(
    "Solution",
    [
        ("srmce_switch_probability", float),
        ("sropt_switch_advantage", float),
        ("steering_feedback", tuple),
        ("steering_feedforward", float),
        ("steering_variance", float),
    ],
)


class SolverError(ValueError):
    """A solve ended in a status other than SOLVED."""


cdef Status check_situation(const Situation* situation) noexcept nogil:
    if (
        0 <= situation.speed_mps <= 1000
        and -1000 <= situation.acceleration_mps2 <= 1000
        and 0 < situation.steer_gain_per_m <= 10
    ):
        return Status.SOLVED
    return Status.INVALID_INPUT


cdef int raise_unless_solved(Status status) except -1:
    if status == Status.INVALID_INPUT:
        raise SolverError(
            "invalid input: speed must be from 0 to 1000 m/s, acceleration within 1000 m/s2, "
            "and steer gain above 0 and at most 10 per m"
        )
    if status == Status.NOT_FINITE:
        raise SolverError("not finite: these parameters overflow the solver")
    return 0


@cython.final
cdef class Solver:
    """Allocates once. A belief is the covariance (offset, offset x heading, heading)."""

    def __cinit__(self, parameters, horizon=CAR_HORIZON):
        if not 1 <= horizon <= LONGEST_HORIZON:
            raise SolverError(f"horizon is {horizon}, but must be from 1 to {LONGEST_HORIZON}")
        cdef Py_ssize_t size = horizon + 2
        self.parameters = parameters
        self.model = make_model(parameters)
        self.memory = <double*>PyMem_Calloc(10 * size + row_start(size), sizeof(double))
        if self.memory == NULL:
            raise MemoryError
        self.continuation = self.memory
        self.work = Workspace(
            horizon=horizon,
            weights=<Symmetric*>(self.memory + size),
            yy=self.memory + 4 * size,
            yh=self.memory + 5 * size,
            hh=self.memory + 6 * size,
            on_road_reward=self.memory + 7 * size,
            leave_odds=self.memory + 8 * size,
            values=self.memory + 9 * size,
            triangle=self.memory + 10 * size,
        )

    def __dealloc__(self):
        PyMem_Free(self.memory)

    cdef Status solve(
        self, const Situation* situation, Symmetric on_road, Symmetric running, double* probability
    ) noexcept nogil:
        """SRMCE's chance that a driver who is away, with belief `running`, looks back now."""
        if check_situation(situation) != Status.SOLVED:
            return Status.INVALID_INPUT
        riccati_pass(&self.model, situation, self.work.horizon, self.work.weights)
        fill_rewards(&self.model, situation, on_road, running, &self.work)
        soft_backup(&self.model, &self.work)
        if not isfinite(self.work.values[0]):
            return Status.NOT_FINITE
        probability[0] = 1 / (1 + self.work.values[0] * exp(-self.model.switch_reward))
        return Status.SOLVED

    cdef void prepare(self, const Situation* situation, Symmetric on_road) noexcept nogil:
        """Leave the weights and the continuation that serve any glance in this situation."""
        cdef double unused
        self.solve(situation, on_road, on_road, &unused)
        fill_continuation(&self.model, &self.work, self.continuation)

    cdef double ticks_to_warning(
        self, const Situation* steady, double warning_index, int limit_ticks
    ) noexcept nogil:
        """When a glance's index reaches `warning_index`, with the last tick's share as fraction."""
        cdef Symmetric belief = steady_on_road(&self.model, steady.speed_mps)
        cdef double survival = 1, stay
        cdef int tick
        self.prepare(steady, belief)
        for tick in range(limit_ticks):
            belief = step_off_road(&self.model, belief, steady.speed_mps)
            stay = 1 - return_probability(
                &self.model, steady, belief, self.continuation, &self.work
            )
            if not 1 - survival * stay < warning_index:
                return tick + max(log((1 - warning_index) / survival) / log(stay), 1e-9)
            survival *= stay
        return INFINITY

    def belief(self, double speed_mps, eyes_off_ticks=0):
        """The steady on-road belief at a speed, aged by some ticks off the road."""
        if not 0 <= eyes_off_ticks <= LONGEST_GLANCE_TICKS:
            raise SolverError(f"eyes_off_ticks must be from 0 to {LONGEST_GLANCE_TICKS}")
        cdef Situation situation = Situation(speed_mps, 0, 1)
        raise_unless_solved(check_situation(&situation))
        cdef Symmetric belief = steady_on_road(&self.model, speed_mps)
        cdef int _
        for _ in range(<int>eyes_off_ticks):
            belief = step_off_road(&self.model, belief, speed_mps)
        return belief.yy, belief.yh, belief.hh

    def return_probability(
        self, double speed_mps, double acceleration_mps2, double steer_gain_per_m,
        (double, double, double) belief,
    ):
        """SRMCE's chance that a driver who is away, with this belief, looks back now."""
        cdef Situation situation = Situation(speed_mps, acceleration_mps2, steer_gain_per_m)
        cdef Symmetric running = Symmetric(belief[0], belief[1], belief[2])
        cdef double probability = 0
        raise_unless_solved(
            self.solve(&situation, steady_on_road(&self.model, speed_mps), running, &probability)
        )
        return probability

    def solution(
        self, double speed_mps, double acceleration_mps2=0, double curvature_per_m=0,
        eyes_off_ticks=0,
    ):
        """Both gaze policies and the steering policy at step 0. No ticks means on the road."""
        cdef Situation situation = Situation(
            speed_mps, acceleration_mps2, self.parameters.steer_gain
        )
        cdef (double, double, double) belief = self.belief(speed_mps, eyes_off_ticks)
        cdef Symmetric on_road = steady_on_road(&self.model, speed_mps)
        cdef Symmetric running = Symmetric(belief[0], belief[1], belief[2])
        cdef double* values = self.work.values
        cdef double switch = self.model.switch_reward, probability = 0, advantage
        raise_unless_solved(self.solve(&situation, on_road, running, &probability))
        if eyes_off_ticks == 0:
            probability = 1 / (1 + exp(-switch) / values[1])
        fill_rewards(&self.model, &situation, on_road, running, &self.work)
        hard_backup(&self.model, &self.work)
        advantage = switch + (values[1] if eyes_off_ticks == 0 else -values[0])
        cdef Steering steering = first_steering(
            &self.model, &situation, curvature_per_m, self.work.horizon
        )
        if not isfinite(probability + advantage + steering.feedforward):
            raise_unless_solved(Status.NOT_FINITE)
        return Solution(
            probability,
            advantage,
            (steering.offset_gain, 0.0, steering.heading_gain, steering.angle_gain),
            steering.feedforward,
            steering.variance,
        )

    def threshold_s(self, double speed_mps, double warning_index):
        """The glance length at which a steady drive reaches the index; infinite past 2 minutes."""
        cdef Situation steady = Situation(speed_mps, 0, self.parameters.steer_gain)
        raise_unless_solved(check_situation(&steady))
        cdef double ticks = self.ticks_to_warning(&steady, warning_index, LONGEST_THRESHOLD_TICKS)
        if isnan(ticks):
            raise_unless_solved(Status.NOT_FINITE)
        return round(ceil(ticks) * step_s(), 2)
