# The chance that the driver looks back too late. Lane and headway each give the time left to act,
# and the length of the glance so far says how likely it is to outlast that.

from libc.math cimport INFINITY, NAN, isnan, sqrt

from cython_core.lane_filter cimport LaneFilter
from cython_core.lead_tracker cimport Track
from cython_core.samples cimport Indicator, Zone

cdef struct RiskSettings:
    double reaction_s
    double shortest_glance_s
    double braking_mps2
    double lead_braking_mps2
    double car_width_m
    double side_glance_weight

# NaN where that part's signals are missing.
cdef struct Risk:
    double lane
    double headway


cdef inline double time_to_cover(
    double distance_m, double speed_mps, double acceleration_mps2
) noexcept nogil:
    """Infinite if the motion never gets there, or is already leading back from beyond it."""
    if distance_m <= 0:
        return 0 if speed_mps > 0 else INFINITY
    cdef double squared = speed_mps * speed_mps + 2 * acceleration_mps2 * distance_m
    if squared < 0 or speed_mps + sqrt(squared) <= 0:
        return INFINITY
    return 2 * distance_m / (speed_mps + sqrt(squared))


cdef inline double time_to_line(
    const RiskSettings* settings, const LaneFilter* lane, double side, double misjudged_mps
) noexcept nogil:
    """Until a wheel crosses the line on this side (1 is left), with the steering held.

    `misjudged_mps` is how far the driver's own idea of the lateral speed may be out.
    """
    cdef double room_m = (lane.width_m - settings.car_width_m) / 2 - side * lane.estimate.mean[0]
    cdef double drift_mps = side * lane.estimate.mean[1]
    # Only a clear drift counts for a car that already rides the line, or behind a slow camera.
    drift_mps += misjudged_mps if room_m > 0 and not lane.camera_is_slow else -0.1
    return time_to_cover(room_m, drift_mps, side * lane.acceleration_mps2)


cdef inline double time_to_brake(
    const RiskSettings* settings, const Track* lead, double acceleration_mps2
) noexcept nogil:
    """Until braking is only just enough, if the lead vehicle slows from now on.

    With closing speed w that grows at the rate x, that is the t at which
    gap - w t - x t^2 / 2 = (w + x t)^2 / (2 braking).
    """
    # Our own braking counts as far as the radar confirms that it slows the closing.
    cdef double eased_mps2 = min(-acceleration_mps2, lead.estimate.mean[2])
    eased_mps2 = min(eased_mps2, 0.9 * settings.braking_mps2) if eased_mps2 > 0 else 0
    cdef double closing_mps = -lead.estimate.mean[1]
    cdef double slowing_mps2 = settings.lead_braking_mps2 - eased_mps2
    cdef double factor = 1 + slowing_mps2 / settings.braking_mps2
    cdef double needed_m = max(closing_mps, 0.0) * closing_mps / (2 * settings.braking_mps2)
    return time_to_cover(
        lead.estimate.mean[0] - needed_m, closing_mps * factor, slowing_mps2 * factor
    )


cdef inline double chance_too_late(
    const RiskSettings* settings, double blind_s, double time_left_s
) noexcept nogil:
    """Glance lengths have a tail like the inverse cube: one of t lasts s more with (t/(t+s))^3."""
    if blind_s < settings.shortest_glance_s:
        return 0
    cdef double share = blind_s / (blind_s + max(time_left_s - settings.reaction_s, 0.0))
    return share * share * share


cdef inline Risk assess_risk(
    const RiskSettings* settings, Zone zone, double glance_s, const LaneFilter* lane,
    double misjudged_mps, double indicator, const Track* lead, double acceleration_mps2,
) noexcept nogil:
    """A signalled side has no line. `misjudged_mps` is NaN without a speed."""
    cdef Risk risk = Risk(NAN, NAN)
    cdef double blind_s = glance_s, left_s = INFINITY
    if zone == Zone.MIRROR or zone == Zone.WINDOW or zone == Zone.CLUSTER:
        blind_s *= settings.side_glance_weight
    if lane.tracking and not isnan(misjudged_mps):
        if indicator != <int>Indicator.LEFT:
            left_s = time_to_line(settings, lane, 1, misjudged_mps)
        if indicator != <int>Indicator.RIGHT:
            left_s = min(left_s, time_to_line(settings, lane, -1, misjudged_mps))
        risk.lane = chance_too_late(settings, blind_s, left_s)
    if lead.alive:
        left_s = time_to_brake(settings, lead, acceleration_mps2)
        risk.headway = chance_too_late(settings, blind_s, left_s)
    return risk
