# Speed and acceleration, from speed alone or from both.

from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport int64_t

from cython_core.linear_filter cimport Estimate, correct_state, diffuse, integrate, restart_state
from cython_core.model cimport clamp, step_s
from cython_core.readings cimport Readings, arrival, reading
from cython_core.samples cimport Signal

cdef struct SpeedFilter:
    Estimate estimate
    bint tracking
    bint jumped
    double unmeasured_s
    double speed_mps
    double acceleration_mps2


cdef inline void update_speed(SpeedFilter* f, Readings* readings, int64_t now_ns) noexcept nogil:
    cdef Estimate* e = &f.estimate
    cdef double latest_mps = fabs(reading(readings, Signal.SPEED, now_ns))
    cdef double measured_mps = fabs(arrival(readings, Signal.SPEED, now_ns))
    if isnan(latest_mps):
        f.tracking = False
        f.speed_mps = f.acceleration_mps2 = NAN
        return
    integrate(e, 2, 0, step_s())
    diffuse(e, 2, 0, 1, 0.05)
    diffuse(e, 2, 1, 1, 0.1)
    f.unmeasured_s += step_s()
    # No car changes speed faster than this. One such sample is wild; a second is believed.
    cdef bint jump = fabs(measured_mps - e.mean[0]) > 1 + 12 * f.unmeasured_s
    if not f.tracking or (jump and f.jumped):
        restart_state(e, 0, latest_mps, 0.1)
        restart_state(e, 1, 0, 1)
        f.tracking, f.jumped, f.unmeasured_s = True, False, 0
    elif jump:
        f.jumped = True
        readings.invalid_count[<int>Signal.SPEED] += 1
    elif not isnan(measured_mps):
        correct_state(e, 2, 0, measured_mps, 0.1)
        f.jumped, f.unmeasured_s = False, 0
    correct_state(e, 2, 1, arrival(readings, Signal.ACCELERATION, now_ns), 0.3)
    e.mean[0] = max(e.mean[0], 0.0)
    f.speed_mps, f.acceleration_mps2 = e.mean[0], clamp(e.mean[1], -10, 10)
