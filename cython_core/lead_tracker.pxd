# The vehicle ahead. A radar's nearest target jumps between cars, signs and oncoming traffic, so
# a target counts only once it has moved as one vehicle would, and a track outlives a short gap.
# The states are the gap, the relative speed and the relative acceleration.

from libc.math cimport fabs, isnan, sqrt
from libc.stdint cimport int64_t

from cython_core.linear_filter cimport Estimate, correct_state, diffuse, integrate, restart_state
from cython_core.model cimport step_s
from cython_core.readings cimport Readings, arrival, reading
from cython_core.samples cimport Signal

cdef enum:
    CONFIRMING_TICKS = 10
    # What never moved is mostly beside the road, and leaves the beam sooner than this.
    CONFIRMING_STILL_TICKS = 40
    COASTING_TICKS = 12

cdef struct Track:
    Estimate estimate
    bint alive
    int seen_for_ticks
    int unseen_ticks

cdef struct LeadTracker:
    Track lead
    Track candidate


cdef inline void coast(Track* track) noexcept nogil:
    if track.alive:
        integrate(&track.estimate, 3, 0, step_s())
        integrate(&track.estimate, 3, 1, step_s())
        diffuse(&track.estimate, 3, 0, 1, 0.05)
        diffuse(&track.estimate, 3, 2, 0.98, 0.25)
        track.unseen_ticks += 1
        track.alive = track.unseen_ticks <= COASTING_TICKS


cdef inline bint follows(Track* track, double gap_m, double relative_mps) noexcept nogil:
    """Take the target in if it is where the track expects it. `relative_mps` may be NaN."""
    cdef Estimate* e = &track.estimate
    if (
        not track.alive
        or fabs(gap_m - e.mean[0]) > 1.5 + 0.03 * gap_m + 3 * sqrt(e.covariance[0][0])
        or fabs(relative_mps - e.mean[1]) > 1.5 + 3 * sqrt(e.covariance[1][1])
    ):
        return False
    correct_state(e, 3, 0, gap_m, 0.4)
    correct_state(e, 3, 1, relative_mps, 0.3)
    track.seen_for_ticks = min(track.seen_for_ticks + track.unseen_ticks, 1000)
    track.unseen_ticks = 0
    return True


cdef inline void update_lead(
    LeadTracker* tracker, const Readings* readings, double speed_mps, int64_t now_ns
) noexcept nogil:
    cdef Track* candidate = &tracker.candidate
    cdef double gap_m = arrival(readings, Signal.LEAD_DISTANCE, now_ns)
    cdef double relative_mps = reading(readings, Signal.LEAD_RELATIVE_SPEED, now_ns)
    coast(&tracker.lead)
    coast(candidate)
    # Many radars send a gap of zero for "no target".
    if not gap_m > 0 or follows(&tracker.lead, gap_m, relative_mps):
        return
    if not follows(candidate, gap_m, relative_mps):
        restart_state(&candidate.estimate, 0, gap_m, 0.4)
        if isnan(relative_mps):
            restart_state(&candidate.estimate, 1, 0, 8)
        else:
            restart_state(&candidate.estimate, 1, relative_mps, 0.3)
        restart_state(&candidate.estimate, 2, 0, 1)
        candidate.alive, candidate.seen_for_ticks, candidate.unseen_ticks = True, 0, 0
    cdef double own_speed_mps = speed_mps + candidate.estimate.mean[1]
    if own_speed_mps > -2 and candidate.seen_for_ticks >= (
        CONFIRMING_TICKS if own_speed_mps > 2 else CONFIRMING_STILL_TICKS
    ):
        tracker.lead = candidate[0]
        candidate.alive = False
