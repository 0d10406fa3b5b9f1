# The supervisor in the tick. Each whole second of the clock it sums up the second, updates its
# belief and arms a stage. Each tick it may raise the policy's stage to that one, never lower it.
# driving.py names the levels. Learning reads them from the decisions, so it sees what the car sees.

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t, uint32_t

from cython_core.controller cimport Belief, Network, choose_action, start_belief, update_belief
from cython_core.readings cimport Readings, reading
from cython_core.samples cimport Signal
from edge.decision cimport Cause, DecisionRecord, Stage
from edge.policy cimport FLOOR_TICKS, RELEASE_TICKS, Evidence, is_check

cdef enum:
    # The action and the seven variables.
    STEP_WIDTH = 8
    # A second counts if the car moved and the gaze was known for this many of its ticks.
    ENOUGH_TICKS = 20
    BASELINE_LEAST_S = 10
    BASELINE_MEMORY_S = 300

cdef struct Second:
    int ticks
    int away_ticks
    int check_ticks
    int steered_ticks
    double leftmost_rad
    double rightmost_rad
    int warned

cdef struct Baseline:
    double mean
    int seconds

# All zeros is the start of a drive.
cdef struct Supervision:
    bint started
    int64_t clock_s
    Second second
    Baseline steering
    Baseline heart_rate
    Baseline variability
    Belief belief
    int armed
    int raised
    int release_ticks


cdef inline int relative_level(
    Baseline* baseline, double value, double low, double high
) noexcept nogil:
    """Low, usual or high for this driver, as a share of the last minutes' mean. -1 if unknown."""
    if isnan(value):
        return -1
    baseline.seconds = min(baseline.seconds + 1, <int>BASELINE_MEMORY_S)
    baseline.mean += (value - baseline.mean) / baseline.seconds
    if baseline.seconds < BASELINE_LEAST_S:
        return -1
    return (value >= low * baseline.mean) + (value > high * baseline.mean)


cdef inline bint is_excused(const Evidence* e) noexcept nogil:
    return is_check(e.zone) or e.into_signalled_turn


cdef inline void count_tick(Second* second, const Evidence* e, double steering_rad) noexcept nogil:
    second.ticks += 1
    second.away_ticks += e.away and not is_excused(e)
    second.check_ticks += e.away and is_excused(e)
    if not isnan(steering_rad):
        if second.steered_ticks == 0:
            second.leftmost_rad, second.rightmost_rad = -INFINITY, INFINITY
        second.steered_ticks += 1
        second.leftmost_rad = max(second.leftmost_rad, steering_rad)
        second.rightmost_rad = min(second.rightmost_rad, steering_rad)


cdef inline void sum_up(
    Supervision* s, const Evidence* e, const Readings* readings, int64_t now_ns, signed char* step
) noexcept nogil:
    cdef const Second* second = &s.second
    cdef int ticks = e.glance_ticks
    cdef double share = <double>second.away_ticks / second.ticks
    cdef double swing_rad = (
        second.leftmost_rad - second.rightmost_rad if second.steered_ticks >= ENOUGH_TICKS else NAN
    )
    step[0] = s.armed
    step[1] = e.speed_kmh >= 80
    step[2] = 0
    if e.surely_away and not is_excused(e):
        step[2] = 1 + min(ticks * 2 // 25, 4) + (ticks >= 75)
    step[3] = 2 + (share >= 0.4) + (share >= 0.8) if share > 0 else second.check_ticks > 0
    step[4] = second.warned
    # Times the speed, or the hidden state would be spent on learning that slow means more steering.
    step[5] = relative_level(&s.steering, swing_rad * e.speed_kmh, 0.5, 1.3)
    step[6] = relative_level(
        &s.heart_rate, reading(readings, Signal.HEART_RATE, now_ns), 0.97, 1.03
    )
    step[7] = relative_level(
        &s.variability, reading(readings, Signal.HEART_RATE_VARIABILITY, now_ns), 0.88, 1.12
    )


cdef inline uint32_t turn_second(
    Supervision* s, const Network* network, const Evidence* e, const Readings* readings,
    int64_t now_ns,
) noexcept nogil:
    """Returns the step as four bits a level, plus one, the action lowest. 0 if it did not count."""
    cdef signed char[STEP_WIDTH] step
    cdef uint32_t packed = 0
    cdef double imposed = reading(readings, Signal.INTERVENTION, now_ns)
    cdef int i
    if s.second.ticks >= ENOUGH_TICKS:
        sum_up(s, e, readings, now_ns, step)
        for i in range(STEP_WIDTH):
            packed |= <uint32_t>(step[i] + 1) << (4 * i)
        if network != NULL:
            update_belief(&s.belief, network, step)
    if not isnan(imposed):
        s.armed = <int>imposed
    elif network != NULL and packed:
        s.armed = choose_action(&s.belief, network)
    else:
        s.armed = Stage.SILENT
    s.second = Second(0, 0, 0, 0, 0, 0, 0)
    return packed


cdef inline void raise_stage(
    Supervision* s, const Evidence* e, bint watching, DecisionRecord* decision
) noexcept nogil:
    """Checks and signalled turns keep their time. A raised stage holds until the glance ends."""
    cdef bint due = (
        decision.stage != Stage.SILENT or (e.glance_ticks >= FLOOR_TICKS and not is_excused(e))
    )
    s.release_ticks = RELEASE_TICKS if e.away else max(s.release_ticks - 1, 0)
    if not watching or s.release_ticks == 0:
        s.raised = Stage.SILENT
    elif e.surely_away and due:
        s.raised = max(s.raised, s.armed)
    decision.stage = max(<int>decision.stage, s.raised)
    if decision.stage != Stage.SILENT and decision.cause == Cause.NONE:
        decision.cause = Cause.SUPERVISOR


cdef inline void supervise(
    Supervision* s, const Network* network, bint may_warn, const Evidence* e,
    const Readings* readings, DecisionRecord* decision,
) noexcept nogil:
    """Amends the policy's finished decision. `network` is NULL without a model."""
    cdef int64_t now_ns = decision.time_ns, clock_s = now_ns // 1_000_000_000
    # Unknown speed and gaze are NaN, which fails both tests.
    cdef bint watching = decision.speed_mps * 3.6 >= 19.9 and decision.away_probability >= 0
    if not s.started and network != NULL:
        start_belief(&s.belief, network)
    decision.observation = 0
    if clock_s != s.clock_s or not s.started:
        decision.observation = turn_second(s, network, e, readings, now_ns)
    s.started, s.clock_s = True, clock_s
    if not may_warn:
        s.armed = Stage.SILENT
    decision.required_stage, decision.armed_stage = decision.stage, s.armed
    raise_stage(s, e, watching, decision)
    s.second.warned = max(s.second.warned, <int>decision.stage)
    if watching:
        count_tick(
            &s.second, e,
            NAN if reading(readings, Signal.STEERING_ASSIST, now_ns) == 1
            else decision.steering_angle_rad,
        )
