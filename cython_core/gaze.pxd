# From tracker frames to what the policy needs: away or not, in which zone, eyes shut, or lost.

from libc.math cimport M_PI, NAN, exp, fabs, isnan, remainder
from libc.stdint cimport int64_t

from cython_core.freeze_watch cimport MS, FreezeWatch, restart_freeze_watch, watch_for_freeze
from cython_core.gaze_classifier cimport (
    Classifier, away_log_odds, away_zone, distance_from_road, from_ahead
)
from cython_core.glance_filter cimport GlanceFilter, GlanceRates, filter_frame, start_glances
from cython_core.model cimport clamp, step_s
from cython_core.readings cimport Readings, reading
from cython_core.samples cimport Signal, Zone
from cython_core.straight_ahead cimport (
    Direction, StraightAhead, forget_straight_ahead, learn_straight_ahead
)

cdef enum:
    LONGEST_BLINK_MS = 400
    CLOSED_USABLE_MS = 700
    UNDISPUTED_MS = 400
    # A glance outlives its tracking this long. After that only the fault is reported.
    LOST_GLANCE_MS = 10_000
    # How long a glance with the eyes alone outlives the sight of them.
    HIDDEN_EYES_MS = 3500

cdef struct GazeSettings:
    Classifier classifier
    GlanceRates rates
    bint learn_straight_ahead

# The eyes or the head. `direction` is the newest frame's, NaN where not seen.
cdef struct Part:
    Direction direction
    StraightAhead ahead
    FreezeWatch freeze

cdef struct Gaze:
    GlanceFilter glances
    Part eyes
    Part head
    double bend_deg
    int64_t frame_ns
    int64_t usable_ns
    int64_t usable_until_ns
    int64_t eyes_only_glance_until_ns
    int64_t shut_since_ns
    int64_t shut_ns
    int open_frames
    int64_t agreed_since_ns
    int agreeing_frames
    double verdict_s
    double zone_votes[<int>Zone.UNKNOWN]
    # Of the newest frame that was away; NaN if it had a zone but no direction.
    double away_yaw_deg
    bint learning
    bint frozen
    bint lost
    bint away
    bint last_frame_away
    bint eyes_shut


cdef inline void lose_gaze(Gaze* g) noexcept nogil:
    """Forget the running glance, but not what was learnt."""
    g.lost, g.away, g.last_frame_away, g.eyes_shut = True, False, False, False
    g.eyes.direction = g.head.direction = Direction(NAN, NAN)


cdef inline void pass_over(Part* part, int64_t time_ns) noexcept nogil:
    """Behind shut lids many trackers repeat their last direction, which is no freeze."""
    part.direction = Direction(NAN, NAN)
    if not part.freeze.frozen:
        part.freeze.changed_ns = time_ns


cdef inline void restart_gaze_clock(Gaze* g, int64_t now_ns) noexcept nogil:
    """Drop all that rests on earlier times."""
    lose_gaze(g)
    restart_freeze_watch(&g.eyes.freeze, now_ns)
    restart_freeze_watch(&g.head.freeze, now_ns)
    g.frozen = False
    g.usable_until_ns = g.eyes_only_glance_until_ns = g.agreed_since_ns = now_ns


cdef inline double read_direction(
    Gaze* g, Part* part, const Readings* readings, int yaw_signal, int64_t time_ns
) noexcept nogil:
    """Returns the direction's weight. Pitch and quality follow `yaw_signal` in `Signal`."""
    cdef double yaw_rad = reading(readings, yaw_signal, time_ns)
    cdef double pitch_rad = reading(readings, yaw_signal + 1, time_ns)
    cdef double quality = reading(readings, yaw_signal + 2, time_ns)
    cdef bint jittered = part.freeze.jitters
    quality = 1 if isnan(quality) else quality
    part.direction = Direction(NAN, NAN)
    if isnan(yaw_rad + pitch_rad) or quality <= 0.1:
        part.freeze.frozen = False
        return 0
    watch_for_freeze(&part.freeze, yaw_rad + 2.718 * pitch_rad + 7.389 * quality, time_ns)
    # A tracker that comes to life late was stuck until now.
    if part.freeze.jitters and not jittered and part.ahead.ticks > 3 * 25:
        forget_straight_ahead(&part.ahead)
    # Some trackers send zeros when they lose the face, which must not end a glance.
    if part.freeze.frozen or (jittered and g.away and yaw_rad == 0 and pitch_rad == 0):
        return 0
    if fabs(yaw_rad) > M_PI or fabs(pitch_rad) > M_PI:
        yaw_rad, pitch_rad = remainder(yaw_rad, 2 * M_PI), remainder(pitch_rad, 2 * M_PI)
    part.direction = Direction(yaw_rad * (180 / M_PI), pitch_rad * (180 / M_PI))
    g.usable_until_ns = max(g.usable_until_ns, readings.expires_ns[yaw_signal])
    # Good trackers report about 0.5 for a clear view of the eyes.
    return min((quality - 0.1) / 0.4, 1.0)


cdef inline Zone classify_directions(
    Gaze* g, const Classifier* c, const Readings* readings, int64_t time_ns, double* away
) noexcept nogil:
    cdef double eyes_weight = read_direction(g, &g.eyes, readings, Signal.GAZE_YAW, time_ns)
    cdef double head_weight = read_direction(g, &g.head, readings, Signal.HEAD_YAW, time_ns)
    g.frozen = g.eyes.freeze.frozen or (g.head.freeze.frozen and not eyes_weight)
    if eyes_weight + head_weight == 0:
        if g.frozen:
            g.usable_until_ns = time_ns - 1
        return Zone.UNKNOWN
    cdef double eyes_deg = NAN, head_deg = NAN
    cdef Direction d
    if head_weight:
        head_deg = distance_from_road(c.head_road, &g.head.ahead, g.head.direction, g.bend_deg)
        # The head makes about three quarters of a glance's turn.
        d = from_ahead(&g.head.ahead, g.head.direction)
        d = Direction(d.yaw_deg / 0.75, d.pitch_deg / 0.75)
    if eyes_weight:
        eyes_deg = distance_from_road(c.road, &g.eyes.ahead, g.eyes.direction, g.bend_deg)
        d = from_ahead(&g.eyes.ahead, g.eyes.direction)
        g.learning = not g.eyes.ahead.learnt
        g.eyes_only_glance_until_ns = time_ns
        if g.glances.away_probability > 0.5 and head_deg <= 0:
            g.eyes_only_glance_until_ns += <int64_t>HIDDEN_EYES_MS * MS
    else:
        g.learning = not g.head.ahead.learnt
        # A head that never left the road cannot tell that the eyes came back.
        if head_deg <= 0 and time_ns < g.eyes_only_glance_until_ns:
            away[0] = 0.5
            return Zone.ROAD
    cdef double log_odds = away_log_odds(c, eyes_deg, eyes_weight, head_deg, head_weight)
    # No profile's classifier may call a direction this far from the road "on the road".
    if (eyes_deg if eyes_weight else head_deg) >= 3:
        log_odds = max(log_odds, 2 * (eyes_weight or head_weight))
    away[0] = 1 / (1 + exp(-log_odds))
    if away[0] <= 0.5:
        return Zone.ROAD
    g.away_yaw_deg = d.yaw_deg
    return away_zone(c, d)


cdef inline void watch_eyelids(Gaze* g, bint shut, int64_t time_ns) noexcept nogil:
    """One stray open frame does not end a closure."""
    if shut:
        if not g.eyes_shut:
            g.eyes_shut, g.shut_since_ns = True, time_ns
        g.shut_ns, g.open_frames = time_ns, 0
    elif g.eyes_shut:
        g.open_frames += 1
        g.eyes_shut = g.open_frames < 2 or time_ns - g.shut_ns < 100 * MS


cdef inline void take_frame(
    Gaze* g, const GazeSettings* settings, const Readings* readings, int64_t time_ns
) noexcept nogil:
    """Classify the tracker's readings as they stand at this time, and filter the result."""
    cdef double away = 0.5, label = reading(readings, Signal.GAZE_ZONE, time_ns)
    cdef Zone zone
    if reading(readings, Signal.EYE_CLOSURE, time_ns) >= 0.8:
        pass_over(&g.eyes, time_ns)
        pass_over(&g.head, time_ns)
        zone, g.usable_until_ns = Zone.CLOSED, time_ns + CLOSED_USABLE_MS * MS
    elif label < <int>Zone.UNKNOWN:
        zone, away = <Zone><int>label, label != <int>Zone.ROAD
        g.away_yaw_deg, g.learning, g.frozen = NAN, False, False
        g.usable_until_ns = readings.expires_ns[<int>Signal.GAZE_ZONE]
    else:
        zone = classify_directions(g, &settings.classifier, readings, time_ns, &away)
    cdef double elapsed_s = 0.04 if g.lost else clamp((time_ns - g.frame_ns) * 1e-9, 0, 0.5)
    g.frame_ns = time_ns
    if zone != Zone.UNKNOWN:
        if g.lost and not g.away:
            start_glances(&g.glances, 0, 0.5)
        g.lost, g.usable_ns = False, time_ns
        watch_eyelids(g, zone == Zone.CLOSED, time_ns)
    if zone == Zone.CLOSED:
        # A blink tells nothing. A longer closure is a glance away, from its start.
        away = 1.0 if time_ns - g.shut_since_ns > LONGEST_BLINK_MS * MS else 0.5
        if away == 1 and not g.away:
            start_glances(&g.glances, <int>((time_ns - g.shut_since_ns) * 1e-9 / step_s()), 0.99)
    if not g.lost:
        filter_frame(&g.glances, &settings.rates, elapsed_s, away)
    if away != 0.5:
        take_verdict(g, zone, elapsed_s)


cdef inline int agreed_ticks(const Gaze* g, int64_t now_ns) noexcept nogil:
    """How long every frame has said "away"."""
    return <int>min((now_ns - g.agreed_since_ns) // (40 * MS), 1_000_000) * g.last_frame_away


cdef inline void take_verdict(Gaze* g, Zone zone, double elapsed_s) noexcept nogil:
    cdef double share = min(elapsed_s / 0.3, 0.4)
    cdef int other
    for other in range(<int>Zone.UNKNOWN):
        g.zone_votes[other] += share * ((other == <int>zone) + 1e-9 - g.zone_votes[other])
    if g.last_frame_away != (zone != Zone.ROAD):
        g.last_frame_away, g.agreed_since_ns, g.agreeing_frames = zone != Zone.ROAD, g.frame_ns, 0
    g.agreeing_frames, g.verdict_s = min(g.agreeing_frames + 1, 4), elapsed_s
    # No profile's dynamics may outweigh frames that have all agreed for this long.
    if (
        g.away != g.last_frame_away
        and g.agreeing_frames == 4
        and g.frame_ns - g.agreed_since_ns >= UNDISPUTED_MS * MS
    ):
        start_glances(&g.glances, agreed_ticks(g, g.frame_ns), 0.99 if g.last_frame_away else 0.01)
    if g.last_frame_away:
        g.away = g.away or g.glances.away_probability > 0.8
    else:
        g.away = g.away and g.glances.away_probability > 0.2


cdef inline void finish_gaze_tick(
    Gaze* g, const GazeSettings* settings, bint driving, int64_t now_ns
) noexcept nogil:
    if g.lost:
        if g.away and now_ns - g.usable_ns > <int64_t>LOST_GLANCE_MS * MS:
            lose_gaze(g)
    elif now_ns > g.usable_until_ns:
        # A look at the lap hides the face, so a glance goes on when tracking ends.
        g.lost, g.eyes_shut = True, False
        if g.away and not g.last_frame_away:
            g.last_frame_away, g.agreed_since_ns = True, now_ns
        # One frame of a fast tracker is more likely a stray than the start of a glance.
        g.away = g.away or (g.last_frame_away and g.agreeing_frames * g.verdict_s >= 0.03)
        g.last_frame_away = g.away
    elif driving and settings.learn_straight_ahead and fabs(g.bend_deg) < 8:
        learn_straight_ahead(&g.eyes.ahead, g.eyes.direction)
        learn_straight_ahead(&g.head.ahead, g.head.direction)


cdef inline Zone current_zone(const Gaze* g) noexcept nogil:
    if not g.away:
        return Zone.UNKNOWN if g.lost else Zone.ROAD
    cdef int best = <int>Zone.CABIN, zone
    for zone in range(<int>Zone.MIRROR, <int>Zone.UNKNOWN):
        if g.zone_votes[zone] > g.zone_votes[best]:
            best = zone
    return <Zone>best


cdef inline double shut_s(const Gaze* g) noexcept nogil:
    """How long the eyes have been seen shut."""
    return (g.shut_ns - g.shut_since_ns) * 1e-9 if g.eyes_shut else 0
