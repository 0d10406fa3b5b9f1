"""Random numbers from a NumPy generator, drawn in blocks."""

cimport cython
from libc.math cimport M_SQRT1_2, erfc, exp, sqrt

import numpy as np


@cython.final
cdef class Noise:
    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)
        self.block = np.empty(BLOCK)
        self.normals = <double*><size_t>self.block.ctypes.data
        self.used = BLOCK

    cdef double normal(self) noexcept:
        if self.used == BLOCK:
            self.generator.standard_normal(out=self.block)
            self.used = 0
        self.used += 1
        return self.normals[self.used - 1]

    cdef double uniform(self, double low, double high) noexcept:
        return low + (high - low) * erfc(self.normal() * M_SQRT1_2) / 2

    cdef double lognormal(self, double median, double sigma) noexcept:
        return median * exp(sigma * self.normal())

    cdef bint chance(self, double probability) noexcept:
        return self.uniform(0, 1) < probability

    cdef double wander(self, double value, double sigma, double step_share) noexcept:
        """The next value of Gauss-Markov noise, a step being `step_share` of its time constant."""
        cdef double kept = 1 - step_share
        return kept * value + sigma * sqrt(1 - kept * kept) * self.normal()
