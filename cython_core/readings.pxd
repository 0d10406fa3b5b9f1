# The newest valid sample of each signal, and whether it is still fresh.

from libc.math cimport NAN, floor
from libc.stdint cimport int64_t, uint64_t

from cython_core.samples cimport SIGNAL_COUNT

cdef struct SignalLimits:
    double low
    double high
    int64_t timeout_ns
    bint whole

cdef struct Readings:
    double value[<int>SIGNAL_COUNT]
    int64_t expires_ns[<int>SIGNAL_COUNT]
    int64_t invalid_count[<int>SIGNAL_COUNT]
    # One bit for each signal that has had a valid sample in this tick.
    uint64_t arrived


cdef inline void forget_readings(Readings* readings) noexcept nogil:
    cdef int signal
    for signal in range(SIGNAL_COUNT):
        readings.value[signal] = NAN


cdef inline bint take_sample(
    Readings* readings, const SignalLimits* limits, int signal, int64_t time_ns, double value
) noexcept nogil:
    """Keep a plausible value and count any other. Returns whether it was kept."""
    if not limits.low <= value <= limits.high or (limits.whole and value != floor(value)):
        readings.invalid_count[signal] += 1
        return False
    readings.value[signal] = value
    readings.expires_ns[signal] = time_ns + limits.timeout_ns
    readings.arrived |= <uint64_t>1 << signal
    return True


cdef inline double reading(const Readings* readings, int signal, int64_t now_ns) noexcept nogil:
    """NaN where the signal is missing or stale."""
    return readings.value[signal] if now_ns <= readings.expires_ns[signal] else NAN


cdef inline double arrival(const Readings* readings, int signal, int64_t now_ns) noexcept nogil:
    """NaN unless a sample came in this tick."""
    return reading(readings, signal, now_ns) if readings.arrived >> signal & 1 else NAN
