cimport cython

cdef enum:
    BLOCK = 2048


@cython.final
cdef class Noise:
    cdef object generator, block
    cdef double* normals
    cdef int used

    cdef double normal(self) noexcept
    cdef double uniform(self, double low, double high) noexcept
    cdef double lognormal(self, double median, double sigma) noexcept
    cdef bint chance(self, double probability) noexcept
    cdef double wander(self, double value, double sigma, double step_share) noexcept
