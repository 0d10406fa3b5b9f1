# From directions to zones, and to the log-odds that the gaze is off the road (thesis 6.1).

from libc.math cimport isnan

from cython_core.samples cimport Zone
from cython_core.straight_ahead cimport Direction, StraightAhead, could_be_ahead

cdef struct Box:
    double least_yaw_deg
    double most_yaw_deg
    double least_pitch_deg
    double most_pitch_deg

cdef struct Classifier:
    Box road
    Box head_road
    Box mirrors[3]
    Box cluster
    double bias
    double gaze_slope
    double head_slope
    double head_only_slope


cdef inline Box make_box(object region) except *:
    return Box(region.yaw_deg[0], region.yaw_deg[1], region.pitch_deg[0], region.pitch_deg[1])


cdef inline void set_classifier(Classifier* c, object zones, object weights) except *:
    c.road, c.head_road = make_box(zones.road), make_box(zones.head_road)
    c.mirrors[0] = make_box(zones.left_mirror)
    c.mirrors[1] = make_box(zones.centre_mirror)
    c.mirrors[2] = make_box(zones.right_mirror)
    c.cluster = make_box(zones.cluster)
    c.bias = weights.bias
    c.gaze_slope = weights.gaze_slope_per_deg
    c.head_slope = weights.head_slope_per_deg
    c.head_only_slope = weights.head_only_slope_per_deg


cdef inline double distance_outside(const Box* box, Direction d) noexcept nogil:
    """Degrees beyond the box's nearest edge; negative inside."""
    return max(
        max(box.least_yaw_deg - d.yaw_deg, d.yaw_deg - box.most_yaw_deg),
        max(box.least_pitch_deg - d.pitch_deg, d.pitch_deg - box.most_pitch_deg),
    )


cdef inline Direction from_ahead(const StraightAhead* ahead, Direction d) noexcept nogil:
    return Direction(
        d.yaw_deg - ahead.direction.yaw_deg, d.pitch_deg - ahead.direction.pitch_deg
    )


cdef inline double distance_from_road(
    Box road, const StraightAhead* ahead, Direction d, double bend_deg
) noexcept nogil:
    """The road's region stretches into a bend. While learning, doubt goes to the driver."""
    road.least_yaw_deg += min(bend_deg, 0.0)
    road.most_yaw_deg += max(bend_deg, 0.0)
    cdef double distance_deg = distance_outside(&road, from_ahead(ahead, d))
    if ahead.learnt:
        return distance_deg
    if not ahead.found and could_be_ahead(d):
        return min(distance_deg, -5.0)
    return min(distance_deg, distance_outside(&road, d))


cdef inline double away_log_odds(
    const Classifier* c, double gaze_deg, double gaze_weight, double head_deg, double head_weight
) noexcept nogil:
    """Each distance counts by its weight, and is NaN where that part is not seen."""
    if isnan(gaze_deg):
        return head_weight * (c.bias + c.head_only_slope * head_deg)
    if isnan(head_deg):
        return gaze_weight * (c.bias + c.gaze_slope * gaze_deg)
    # Eyes often move alone, so a head that stays ahead says little.
    return gaze_weight * (
        c.bias + c.gaze_slope * gaze_deg + head_weight * c.head_slope * max(head_deg, -5.0)
    ) + (1 - gaze_weight) * head_weight * c.head_only_slope * max(head_deg, 0.0)


cdef inline Zone away_zone(const Classifier* c, Direction d) noexcept nogil:
    """The zone of a direction that is off the road."""
    cdef int i
    for i in range(3):
        if distance_outside(&c.mirrors[i], d) <= 0:
            return Zone.MIRROR
    if distance_outside(&c.cluster, d) <= 0:
        return Zone.CLUSTER
    if c.road.least_pitch_deg <= d.pitch_deg <= c.road.most_pitch_deg:
        return Zone.WINDOW
    return Zone.CABIN
