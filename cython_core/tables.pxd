from cython_core.model cimport Situation, Status, Symmetric
from cython_core.solver cimport Solver

cdef enum:
    SPEED_NODES = 49
    ACCELERATION_NODES = 29
    GAIN_NODES = 9
    # The horizon's 50 values, padded to whole vectors.
    NODE_FLOATS = 52

cdef struct Grid:
    float continuation[SPEED_NODES][ACCELERATION_NODES][GAIN_NODES][NODE_FLOATS]
    # One over the steady threshold in ticks, which stays finite at a standstill.
    float per_threshold[SPEED_NODES][GAIN_NODES]
    double worst_error


cdef class Tables:
    cdef readonly Solver solver
    cdef readonly double warning_index
    cdef Grid grid

    cdef Status solve(
        self, const Situation* situation, Symmetric running, double* probability
    ) noexcept nogil
    cdef double steady_threshold_s(self, double speed_mps, double steer_gain_per_m) noexcept nogil
    cdef Status look_up(
        self, const Situation* situation, Symmetric running, double* probability
    ) noexcept nogil
    cdef void build(self) noexcept nogil
    cdef double measure_error(self) noexcept nogil
