# When to warn, why, and how hard. docs/warnings.md gives the rules and their sources.

from libc.stdint cimport int64_t, uint8_t

from cython_core.risk cimport Risk
from cython_core.samples cimport Zone
from edge.decision cimport Cause, Stage

cdef enum Rule:
    DEFAULT_RULE
    AGB_RULE
    EOR_RULE
    ATTEND_RULE

# In ticks of 40 ms. A glance of n ticks has lasted from n to n + 1 ticks, hence the 74 for 3.0 s.
cdef enum:
    FLOOR_TICKS = 25
    CEILING_TICKS = 74
    SLOW_TURN_CEILING_TICKS = 124
    CHECK_ALLOWANCE_TICKS = 25
    TURN_ALLOWANCE_TICKS = 50
    WINDOW_TICKS = 750
    ACCUMULATED_TICKS = 250
    REFILL_DELAY_TICKS = 3
    CHIME_AFTER_TICKS = 8
    URGENT_AFTER_TICKS = 50
    RELEASE_TICKS = 6
    RESUME_TICKS = 125

# What the estimators and the solver say of this tick.
cdef struct Evidence:
    # Whether the gaze is known to be on the road, is away, and is away with no sign of coming back.
    bint on_road
    bint away
    bint surely_away
    bint into_signalled_turn
    Zone zone
    int glance_ticks
    double shut_s
    double warning_index
    double steady_threshold_ticks
    Risk risk
    double speed_kmh

cdef struct PolicySettings:
    Rule rule
    # The length of `eor`'s timer and of `attend`'s buffer.
    int timer_ticks
    # What the evidence must reach.
    double warning_index
    double lane_chance
    double headway_chance

cdef struct PolicyState:
    int64_t tick
    int64_t counted_until_tick
    uint8_t half_ticks_at[WINDOW_TICKS]
    int half_ticks_in_window
    int drained_ticks
    int warned_ticks
    int quiet_ticks
    Stage stage
    Cause cause
    double threshold_ticks


cdef inline bint is_check(Zone zone) noexcept nogil:
    return zone == Zone.MIRROR or zone == Zone.CLUSTER


cdef inline int newly_away_ticks(PolicyState* p, const Evidence* e) noexcept nogil:
    """Ticks of the glance not counted yet, its first ones included."""
    if not e.surely_away:
        return 0
    cdef int64_t uncounted = min(p.tick - p.counted_until_tick, <int64_t>127)
    p.counted_until_tick = p.tick
    return min(e.glance_ticks + 1, <int>uncounted)


cdef inline int beyond_a_check(const Evidence* e, int new_ticks) noexcept nogil:
    """Those of the new ticks that are not in a check's first second."""
    cdef int countable = e.glance_ticks + 1 - (CHECK_ALLOWANCE_TICKS if is_check(e.zone) else 0)
    return max(min(countable, new_ticks), 0)


cdef inline bint has_accumulated(PolicyState* p, int half_ticks) noexcept nogil:
    """Ten seconds away within thirty. A chime starts the sum afresh, or every glance would warn."""
    cdef int slot
    if p.stage >= Stage.CHIME:
        for slot in range(WINDOW_TICKS):
            p.half_ticks_at[slot] = 0
        p.half_ticks_in_window = 0
        return False
    slot = p.tick % WINDOW_TICKS
    p.half_ticks_in_window += half_ticks - p.half_ticks_at[slot]
    p.half_ticks_at[slot] = half_ticks
    return p.half_ticks_in_window >= 2 * ACCUMULATED_TICKS


cdef inline Cause default_cause(
    PolicyState* p, const PolicySettings* settings, const Evidence* e
) noexcept nogil:
    # 19.9, so that 20 km/h still counts after rounding to another unit.
    cdef bint moving = e.speed_kmh >= 19.9
    # What is allowed for still counts half, or a phone held by the cluster would never add up.
    cdef int half_ticks = newly_away_ticks(p, e) * moving
    if not e.into_signalled_turn:
        half_ticks += beyond_a_check(e, half_ticks)
    cdef bint accumulated = has_accumulated(p, half_ticks)
    cdef int allowance = 0, ceiling = CEILING_TICKS
    if e.into_signalled_turn:
        allowance = TURN_ALLOWANCE_TICKS
        ceiling = SLOW_TURN_CEILING_TICKS if e.speed_kmh < 49 else CEILING_TICKS
    elif is_check(e.zone):
        allowance = CHECK_ALLOWANCE_TICKS
    p.threshold_ticks = min(
        max(e.steady_threshold_ticks, <double>FLOOR_TICKS) + allowance, <double>ceiling
    )
    cdef double soonest_ticks = p.threshold_ticks if allowance else <double>FLOOR_TICKS
    if not moving:
        return Cause.NONE
    if e.shut_s >= 1:
        return Cause.EYES_CLOSED
    if not e.surely_away:
        return Cause.NONE
    if e.risk.headway > settings.headway_chance:
        return Cause.HEADWAY
    if e.risk.lane > settings.lane_chance:
        return Cause.LANE_DEPARTURE
    if e.glance_ticks >= (soonest_ticks if e.warning_index >= settings.warning_index else ceiling):
        return Cause.EYES_CLOSED if e.zone == Zone.CLOSED else Cause.LONG_GLANCE
    return Cause.ACCUMULATED_GLANCES if accumulated else Cause.NONE


cdef inline Cause attend_cause(PolicyState* p, const Evidence* e, int buffer_ticks) noexcept nogil:
    cdef int away_ticks = beyond_a_check(e, newly_away_ticks(p, e))
    p.drained_ticks = min(p.drained_ticks + away_ticks, buffer_ticks)
    if e.on_road and p.tick - p.counted_until_tick >= REFILL_DELAY_TICKS:
        p.drained_ticks = max(p.drained_ticks - 1, 0)
    if away_ticks == 0 or p.drained_ticks < buffer_ticks:
        return Cause.NONE
    return Cause.LONG_GLANCE if e.glance_ticks + 1 >= buffer_ticks else Cause.ACCUMULATED_GLANCES


cdef inline void set_stage(
    PolicyState* p, Cause demanded, bint sustained, bint staged
) noexcept nogil:
    """A warning keeps its cause and never softens. One that soon follows takes up its stage."""
    if demanded == Cause.NONE and not (sustained and p.stage != Stage.SILENT):
        p.quiet_ticks = min(p.quiet_ticks + 1, <int>RESUME_TICKS)
        if p.quiet_ticks >= RELEASE_TICKS:
            p.stage, p.cause = Stage.SILENT, Cause.NONE
        if p.quiet_ticks == RESUME_TICKS:
            p.warned_ticks = 0
        return
    if p.stage == Stage.SILENT:
        p.cause = demanded
    # Only a long glance starts with the lamp alone. The other causes cannot wait to be heard.
    if not staged or demanded not in (Cause.NONE, Cause.LONG_GLANCE):
        p.warned_ticks = max(p.warned_ticks, <int>CHIME_AFTER_TICKS)
    if staged and p.warned_ticks >= URGENT_AFTER_TICKS:
        p.stage = Stage.URGENT
    else:
        p.stage = Stage.CHIME if p.warned_ticks >= CHIME_AFTER_TICKS else Stage.VISUAL
    p.warned_ticks = min(p.warned_ticks + 1, <int>URGENT_AFTER_TICKS)
    p.quiet_ticks = 0


cdef inline void decide(
    PolicyState* p, const PolicySettings* settings, const Evidence* e
) noexcept nogil:
    cdef Cause cause = Cause.NONE
    cdef bint staged = settings.rule == DEFAULT_RULE
    p.tick += 1
    p.threshold_ticks = settings.timer_ticks
    if settings.rule == DEFAULT_RULE:
        cause = default_cause(p, settings, e)
    elif settings.rule == ATTEND_RULE:
        cause = attend_cause(p, e, settings.timer_ticks)
    elif settings.rule == AGB_RULE:
        p.threshold_ticks = e.steady_threshold_ticks
        if e.surely_away and e.warning_index >= settings.warning_index:
            cause = Cause.LONG_GLANCE
    elif e.surely_away and e.glance_ticks >= settings.timer_ticks:
        cause = Cause.LONG_GLANCE
    set_stage(p, cause, e.away and (e.speed_kmh >= 15 or not staged), staged)
