from cython_core.bellman cimport Workspace
from cython_core.model cimport Model, Situation, Status, Symmetric

cdef enum:
    # Two minutes: a threshold beyond it is reported as infinite.
    LONGEST_THRESHOLD_TICKS = 3000


cdef class Solver:
    cdef readonly object parameters
    cdef Model model
    cdef Workspace work
    cdef double* continuation
    cdef double* memory

    cdef Status solve(
        self, const Situation* situation, Symmetric on_road, Symmetric running, double* probability
    ) noexcept nogil
    cdef void prepare(self, const Situation* situation, Symmetric on_road) noexcept nogil
    cdef double ticks_to_warning(
        self, const Situation* steady, double warning_index, int limit_ticks
    ) noexcept nogil


cdef Status check_situation(const Situation* situation) noexcept nogil
cdef int raise_unless_solved(Status status) except -1
