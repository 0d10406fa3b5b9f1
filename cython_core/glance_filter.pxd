# The exact forward filter over the signed glance duration (thesis 6.3.2, without particles).
#
# A hypothesis is a side (road or away) and an age in ticks. Frames reweight the hypotheses at the
# tracker's own rate; ticks age them. Switching rates are constant from YOUNG ticks on, so all
# older hypotheses move as one, and only their shares of that one mass are kept apart.

from libc.math cimport exp, log

from cython_core.kalman cimport mix, step_off_road
from cython_core.model cimport Model, Symmetric, clamp, step_s

cdef enum:
    YOUNG = 15
    # The last of these holds every longer glance, at their mean age.
    OLD = 112

cdef struct GlanceRates:
    double leave_per_s[YOUNG + 1]
    double return_per_s[YOUNG + 1]
    double error_share

cdef struct GlanceFilter:
    double road[YOUNG + 1]
    double away[YOUNG + 1]
    double old_share[OLD]
    double oldest_age
    double away_probability
    # For each age: the model driver's belief, and the chance of having stayed away that long.
    Symmetric belief[YOUNG + 1]
    double survival[YOUNG + OLD]

cdef struct Glance:
    int age_ticks
    double warning_index


cdef inline void set_rates(GlanceRates* rates, object dynamics, tuple knots_s) except *:
    cdef double dwell_s, share
    cdef int age, knot
    for age in range(YOUNG + 1):
        dwell_s = clamp(age * step_s(), knots_s[0], knots_s[3])
        knot = 0
        while knots_s[knot + 1] < dwell_s:
            knot += 1
        share = (dwell_s - knots_s[knot]) / (knots_s[knot + 1] - knots_s[knot])
        leave, back = dynamics.leave_rate_per_s, dynamics.return_rate_per_s
        rates.leave_per_s[age] = leave[knot] + share * (leave[knot + 1] - leave[knot])
        rates.return_per_s[age] = back[knot] + share * (back[knot + 1] - back[knot])
        # Whatever the profile, a flicker towards the road must not start a glance anew.
        if age * step_s() < 0.1:
            rates.leave_per_s[age] = min(rates.leave_per_s[age], 0.005)
    rates.error_share = dynamics.error_share


cdef inline void start_glances(GlanceFilter* f, int away_age, double away_share) noexcept nogil:
    """Believe in a glance of this age (at most YOUNG), or else in a long look at the road."""
    cdef int age
    for age in range(YOUNG + 1):
        f.road[age] = f.away[age] = 0
    for age in range(OLD):
        f.old_share[age] = age == 0
    f.road[YOUNG] = 1 - away_share
    f.away[min(away_age, <int>YOUNG)] = f.away_probability = away_share


cdef inline void filter_frame(
    GlanceFilter* f, const GlanceRates* rates, double elapsed_s, double frame_away
) noexcept nogil:
    """Take in a frame that is away with probability `frame_away`; 0.5 tells nothing.

    A tracker's errors last, so frames less than 1/30 s apart share one frame's weight.
    """
    cdef double seen_away = rates.error_share + (1 - 2 * rates.error_share) * frame_away
    cdef double odds = seen_away / (1 - seen_away)
    if elapsed_s < 1.0 / 30:
        odds = exp(log(odds) * elapsed_s * 30)
    cdef double leaving = 0, returning = 0, moved
    cdef int age
    for age in range(YOUNG + 1):
        moved = f.road[age] * min(rates.leave_per_s[age] * elapsed_s, 0.5)
        f.road[age] -= moved
        leaving += moved
        moved = f.away[age] * min(rates.return_per_s[age] * elapsed_s, 0.5)
        f.away[age] -= moved
        returning += moved
    f.road[0] += returning
    f.away[0] += leaving
    cdef double road_total = 0, away_total = 0
    for age in range(YOUNG + 1):
        road_total += f.road[age]
        away_total += f.away[age]
    cdef double scale = 1 / (road_total + odds * away_total)
    for age in range(YOUNG + 1):
        f.road[age] *= scale
        f.away[age] *= scale * odds
    f.away_probability = away_total * scale * odds


cdef inline void age_hypotheses(
    GlanceFilter* f, const Model* model, Symmetric on_road, double speed_mps, double stay
) noexcept nogil:
    """Move on one tick. `stay` is the model driver's chance of having stayed away in the last."""
    cdef double old = f.away[YOUNG] + f.away[YOUNG - 1]
    cdef double kept = f.away[YOUNG] / old if old > 0 else 0
    cdef double oldest = f.old_share[OLD - 1] + f.old_share[OLD - 2]
    cdef double oldest_kept = f.old_share[OLD - 1] / oldest if oldest > 0 else 0
    cdef double share
    cdef int age
    f.oldest_age = 1 + oldest_kept * f.oldest_age + (1 - oldest_kept) * (YOUNG + OLD - 2)
    f.old_share[OLD - 2] = oldest
    f.survival[YOUNG + OLD - 2] += oldest_kept * (
        f.survival[YOUNG + OLD - 1] - f.survival[YOUNG + OLD - 2]
    )
    f.belief[YOUNG - 1] = mix(f.belief[YOUNG], kept, f.belief[YOUNG - 1], 1 - kept)
    f.away[YOUNG - 1] = old
    f.road[YOUNG - 1] += f.road[YOUNG]
    # What is negligible becomes zero, since arithmetic on denormal numbers is slow.
    for age in range(OLD - 1, 0, -1):
        share = f.old_share[age - 1] * kept
        f.old_share[age] = share if share > 1e-30 else 0
    for age in range(YOUNG + OLD - 1, 0, -1):
        share = f.survival[age - 1] * stay
        f.survival[age] = share if share > 1e-30 else 0
    for age in range(YOUNG, 0, -1):
        f.road[age], f.away[age] = f.road[age - 1], f.away[age - 1]
        f.belief[age] = step_off_road(model, f.belief[age - 1], speed_mps)
    f.road[0] = f.away[0] = 0
    f.old_share[0], f.survival[0] = 1 - kept, 1
    f.belief[0] = step_off_road(model, on_road, speed_mps)


cdef inline Symmetric mean_belief(const GlanceFilter* f) noexcept nogil:
    """The model driver's belief, averaged over the ages of a glance away (thesis 6.15)."""
    if not f.away_probability > 0:
        return f.belief[0]
    cdef Symmetric total = Symmetric(0, 0, 0)
    cdef double per_mass = 1 / f.away_probability
    cdef int age
    for age in range(YOUNG + 1):
        total = mix(total, 1, f.belief[age], f.away[age] * per_mass)
    return total


cdef inline Glance median_glance(const GlanceFilter* f) noexcept nogil:
    """Given that the gaze is away. A mean would shrink with every doubt of a look back."""
    cdef double remaining = f.away_probability / 2
    cdef int age
    for age in range(YOUNG):
        remaining -= f.away[age]
        if remaining <= 0:
            return Glance(age, 1 - f.survival[age])
    for age in range(YOUNG, YOUNG + OLD - 1):
        remaining -= f.away[YOUNG] * f.old_share[age - YOUNG]
        if remaining <= 0:
            return Glance(age, 1 - f.survival[age])
    return Glance(<int>min(f.oldest_age + 0.5, 1e9), 1 - f.survival[YOUNG + OLD - 1])
