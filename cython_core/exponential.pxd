# libm's exp is a call that the compiler cannot vectorise, and a solve needs 1,300 of them.

from libc.stdint cimport uint64_t

cdef union DoubleBits:
    double value
    uint64_t bits


cdef inline void exponentiate(double* values, Py_ssize_t count) noexcept nogil:
    """exp in place, within 3e-13. Overflow gives infinity; the least result is exp(-300)."""
    cdef DoubleBits rounded
    cdef double x, r2, r4
    # Bounds that the compiler cannot see stay one instruction each. Constants become branches.
    cdef volatile double hidden_zero = 0
    cdef double least = hidden_zero - 300, most = hidden_zero + 710
    cdef Py_ssize_t i
    for i in range(count):
        x = values[i]
        x = least if least > x else x
        x = most if most < x else x
        # x = k log 2 + r. Adding 1.5 * 2^52 + 1023 leaves the exponent of 2^k in the low bits.
        rounded.value = x * 1.4426950408889634 + 6755399441056767.0
        x -= (rounded.value - 6755399441056767.0) * 0.6931471805599453
        rounded.bits <<= 52
        r2 = x * x
        r4 = r2 * r2
        values[i] = rounded.value * (
            (1 + x) + r2 * (1.0 / 2 + x * (1.0 / 6)) + r4 * (
                (1.0 / 24 + x * (1.0 / 120)) + r2 * (1.0 / 720 + x * (1.0 / 5040))
                + r4 * (1.0 / 40320 + x * (1.0 / 362880) + r2 * (1.0 / 3628800))
            )
        )
