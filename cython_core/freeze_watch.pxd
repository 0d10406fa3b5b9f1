# Tells a tracker that has hung from one that sees no movement.

from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t

cdef enum:
    MS = 1_000_000
    FROZEN_MS = 800

cdef struct FreezeWatch:
    double fingerprint
    int repeats
    int64_t changed_ns
    int64_t lively_since_ns
    bint jitters
    bint frozen


cdef inline void restart_freeze_watch(FreezeWatch* w, int64_t now_ns) noexcept nogil:
    w.fingerprint, w.frozen, w.changed_ns = NAN, False, now_ns


cdef inline void watch_for_freeze(
    FreezeWatch* w, double fingerprint, int64_t time_ns
) noexcept nogil:
    """A tracker that has jittered for 2 s on end and then repeats itself exactly is frozen.

    One that never jitters may be a made-up or coarse signal, so it is given two minutes.
    """
    cdef int64_t still_ns = time_ns - w.changed_ns
    if fingerprint == w.fingerprint:
        w.repeats = min(w.repeats + 1, 8)
        w.frozen = w.repeats == 8 and still_ns >= <int64_t>MS * (
            FROZEN_MS if w.jitters else 120_000
        )
        return
    if still_ns > 250 * MS or isnan(w.fingerprint):
        w.lively_since_ns = time_ns
    w.jitters = w.jitters or time_ns - w.lively_since_ns >= 2000 * MS
    w.fingerprint, w.changed_ns, w.repeats, w.frozen = fingerprint, time_ns, 0, False
