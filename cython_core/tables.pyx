"""The car's solver: what all future glances add up to, tabulated over the operating range.

The grid is even in (sqrt speed, acceleration, log steer gain) and is read tricubically. The
Riccati pass and the running glance's belief stay exact, since tabulated gains are too coarse.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport INFINITY, ceil, exp, fabs, fmod, isnan, log, sqrt
from libc.string cimport memcpy

from cython_core.bellman cimport return_probability
from cython_core.kalman cimport steady_on_road, step_off_road
from cython_core.model cimport CAR_HORIZON, clamp, step_s
from cython_core.riccati cimport riccati_pass
from cython_core.solver cimport raise_unless_solved

cdef double TOP_SPEED_MPS = 70, TOP_ACCELERATION_MPS2 = 10
cdef double LOW_GAIN_PER_M = 0.005, HIGH_GAIN_PER_M = 0.06
cdef double LOG_GAIN_SPAN = log(HIGH_GAIN_PER_M / LOW_GAIN_PER_M)
# Half of the 1e-3 that is promised, since the check only samples the range.
cdef double TOLERANCE = 5e-4

cdef enum:
    CHECKED_SITUATIONS = 4000
    # 20 s: a steady threshold beyond it is shown as infinite.
    LONGEST_TABULATED_TICKS = 500

SPEED_RANGE_MPS = (0.0, TOP_SPEED_MPS)
ACCELERATION_RANGE_MPS2 = (-TOP_ACCELERATION_MPS2, TOP_ACCELERATION_MPS2)
STEER_GAIN_RANGE_PER_M = (LOW_GAIN_PER_M, HIGH_GAIN_PER_M)


# A situation's place along each axis of the grid, from 0 to 1.
cdef struct Place:
    double speed
    double acceleration
    double gain


cdef inline Place place_of(const Situation* situation) noexcept nogil:
    return Place(
        sqrt(situation.speed_mps / TOP_SPEED_MPS),
        0.5 + 0.5 * situation.acceleration_mps2 / TOP_ACCELERATION_MPS2,
        log(situation.steer_gain_per_m / LOW_GAIN_PER_M) / LOG_GAIN_SPAN,
    )


cdef inline Situation situation_at(double speed, double acceleration, double gain) noexcept nogil:
    return Situation(
        speed * speed * TOP_SPEED_MPS,
        (2 * acceleration - 1) * TOP_ACCELERATION_MPS2,
        LOW_GAIN_PER_M * exp(gain * LOG_GAIN_SPAN),
    )


cdef inline bint in_range(const Situation* situation) noexcept nogil:
    return (
        0 <= situation.speed_mps <= TOP_SPEED_MPS
        and fabs(situation.acceleration_mps2) <= TOP_ACCELERATION_MPS2
        and LOW_GAIN_PER_M <= situation.steer_gain_per_m <= HIGH_GAIN_PER_M
    )


cdef inline int cubic_weights(double place, int nodes, float* weights) noexcept nogil:
    """Lagrange weights of four neighbouring nodes. Returns the first of them."""
    cdef int first = min(max(<int>(place * (nodes - 1)) - 1, 0), nodes - 4)
    cdef double x = place * (nodes - 1) - first
    weights[0] = (x - 1) * (x - 2) * (x - 3) * (-1.0 / 6)
    weights[1] = x * (x - 2) * (x - 3) * 0.5
    weights[2] = x * (x - 1) * (x - 3) * -0.5
    weights[3] = x * (x - 1) * (x - 2) * (1.0 / 6)
    return first


cdef inline void interpolate(const Grid* grid, Place place, double* continuation) noexcept nogil:
    cdef float by_speed[4]
    cdef float by_acceleration[4]
    cdef float by_gain[4]
    cdef float total[NODE_FLOATS]
    cdef int speed = cubic_weights(place.speed, SPEED_NODES, by_speed)
    cdef int acceleration = cubic_weights(place.acceleration, ACCELERATION_NODES, by_acceleration)
    cdef int gain = cubic_weights(place.gain, GAIN_NODES, by_gain)
    cdef const float* nodes
    cdef float weight
    cdef int i, j, t
    for t in range(NODE_FLOATS):
        total[t] = 0
    for i in range(4):
        for j in range(4):
            nodes = &grid.continuation[speed + i][acceleration + j][gain][0]
            weight = by_speed[i] * by_acceleration[j]
            for t in range(NODE_FLOATS):
                total[t] += weight * (
                    (by_gain[0] * nodes[t] + by_gain[1] * nodes[t + NODE_FLOATS])
                    + (
                        by_gain[2] * nodes[t + 2 * NODE_FLOATS]
                        + by_gain[3] * nodes[t + 3 * NODE_FLOATS]
                    )
                )
    for t in range(CAR_HORIZON):
        continuation[t] = total[t]


@cython.final
cdef class Tables:
    """Built by the exact solver, or taken from `stored`, the `bytes()` of tables built earlier.

    Outside their range, or where they are `too_coarse` for these parameters, they solve exactly.
    A solve uses scratch memory of the object's own, so each thread needs its own.
    """

    def __cinit__(self, parameters, double warning_index, bytes stored=None):
        self.solver = Solver(parameters)
        self.warning_index = warning_index
        if stored is None:
            with nogil:
                self.build()
                self.grid.worst_error = self.measure_error()
        elif len(stored) == sizeof(Grid):
            memcpy(&self.grid, <char*>stored, sizeof(Grid))
        else:
            raise ValueError(f"tables take {sizeof(Grid)} bytes, not {len(stored)}")

    def __bytes__(self):
        return PyBytes_FromStringAndSize(<char*>&self.grid, sizeof(Grid))

    @property
    def worst_error(self):
        """The largest error in probability that the check at build time found."""
        return self.grid.worst_error

    @property
    def too_coarse(self):
        return not self.grid.worst_error <= TOLERANCE

    def return_probability(
        self, double speed_mps, double acceleration_mps2, double steer_gain_per_m,
        (double, double, double) belief,
    ):
        """As `Solver.return_probability`, within 1e-3."""
        cdef Situation situation = Situation(speed_mps, acceleration_mps2, steer_gain_per_m)
        cdef double probability = 0
        raise_unless_solved(
            self.solve(&situation, Symmetric(belief[0], belief[1], belief[2]), &probability)
        )
        return probability

    def switch_probability(self, double speed_mps, double acceleration_mps2, eyes_off_ticks):
        """As `Solver.solution`'s SRMCE probability, within 1e-3."""
        belief = self.solver.belief(speed_mps, eyes_off_ticks)
        cdef double look_back = self.return_probability(
            speed_mps, acceleration_mps2, self.solver.parameters.steer_gain, belief
        )
        if eyes_off_ticks:
            return look_back
        # Leaving the road is keeping a glance whose belief is the road's, at a switch's cost more
        # and against the road at a switch's cost less.
        cdef double leave_odds = (1 - look_back) * exp(2 * self.solver.model.switch_reward)
        return leave_odds / (leave_odds + look_back)

    def threshold_s(self, double speed_mps, double steer_gain_per_m):
        """The steady threshold as the tick shows it; infinite past 20 s."""
        if not (speed_mps >= 0 and steer_gain_per_m > 0):
            raise_unless_solved(Status.INVALID_INPUT)
        return self.steady_threshold_s(speed_mps, steer_gain_per_m)

    cdef Status solve(
        self, const Situation* situation, Symmetric running, double* probability
    ) noexcept nogil:
        if self.grid.worst_error <= TOLERANCE and in_range(situation):
            return self.look_up(situation, running, probability)
        return self.solver.solve(
            situation, steady_on_road(&self.solver.model, situation.speed_mps), running, probability
        )

    cdef Status look_up(
        self, const Situation* situation, Symmetric running, double* probability
    ) noexcept nogil:
        cdef double continuation[CAR_HORIZON]
        interpolate(&self.grid, place_of(situation), continuation)
        riccati_pass(&self.solver.model, situation, CAR_HORIZON, self.solver.work.weights)
        cdef double result = return_probability(
            &self.solver.model, situation, running, continuation, &self.solver.work
        )
        if isnan(result):
            return Status.NOT_FINITE
        probability[0] = result
        return Status.SOLVED

    cdef double steady_threshold_s(self, double speed_mps, double steer_gain_per_m) noexcept nogil:
        cdef Situation steady = Situation(speed_mps, 0, steer_gain_per_m)
        cdef Place place = place_of(&steady)
        cdef float by_speed[4]
        cdef float by_gain[4]
        cdef int speed = cubic_weights(clamp(place.speed, 0, 1), SPEED_NODES, by_speed)
        cdef int gain = cubic_weights(clamp(place.gain, 0, 1), GAIN_NODES, by_gain)
        cdef double per_ticks = 0
        cdef int i, j
        for i in range(4):
            for j in range(4):
                per_ticks += by_speed[i] * by_gain[j] * self.grid.per_threshold[speed + i][gain + j]
        if not per_ticks * LONGEST_TABULATED_TICKS >= 1:
            return INFINITY
        return ceil(1 / per_ticks) * step_s()

    cdef void build(self) noexcept nogil:
        cdef Situation situation
        cdef Symmetric on_road
        cdef double speed, gain
        cdef int i, j, k, t
        for i in range(SPEED_NODES):
            speed = i / (SPEED_NODES - 1.0)
            on_road = steady_on_road(&self.solver.model, situation_at(speed, 0, 0).speed_mps)
            for k in range(GAIN_NODES):
                gain = k / (GAIN_NODES - 1.0)
                for j in range(ACCELERATION_NODES):
                    situation = situation_at(speed, j / (ACCELERATION_NODES - 1.0), gain)
                    self.solver.prepare(&situation, on_road)
                    for t in range(CAR_HORIZON):
                        self.grid.continuation[i][j][k][t] = self.solver.continuation[t]
                situation.acceleration_mps2 = 0
                self.grid.per_threshold[i][k] = 1 / self.solver.ticks_to_warning(
                    &situation, self.warning_index, 2 * LONGEST_TABULATED_TICKS
                )

    cdef double measure_error(self) noexcept nogil:
        """Compare with the exact solver at evenly scattered situations and glance lengths."""
        cdef Situation situation
        cdef Symmetric on_road, running
        cdef double worst = 0, exact = 0, tabulated = 0
        cdef int n, _
        for n in range(CHECKED_SITUATIONS):
            # Multiples of these irrational numbers fill the unit cube evenly.
            situation = situation_at(
                fmod(n * 0.8191725134, 1), fmod(n * 0.6710436067, 1), fmod(n * 0.5497004779, 1)
            )
            running = on_road = steady_on_road(&self.solver.model, situation.speed_mps)
            for _ in range(1 + (n % 13) * (n % 13)):
                running = step_off_road(&self.solver.model, running, situation.speed_mps)
            if (
                self.solver.solve(&situation, on_road, running, &exact) != Status.SOLVED
                or self.look_up(&situation, running, &tabulated) != Status.SOLVED
            ):
                return INFINITY
            worst = max(worst, fabs(tabulated - exact))
        return worst
