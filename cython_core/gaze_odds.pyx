"""The tick's gaze classifier, for arrays."""

from libc.math cimport NAN, isnan

from cython_core.gaze_classifier cimport (
    Box, Classifier, away_log_odds, distance_outside, set_classifier
)
from cython_core.straight_ahead cimport Direction

import numpy as np


def log_odds_away(zones, classifier, const double[:, ::1] directions_deg):
    """For rows of gaze yaw and pitch, then the head's, from straight ahead. NaN is not seen."""
    if directions_deg.shape[1] != 4:
        raise ValueError("a row holds two directions")
    cdef double[::1] odds = np.empty(directions_deg.shape[0])
    cdef Classifier c
    cdef Py_ssize_t i
    set_classifier(&c, zones, classifier)
    for i in range(odds.shape[0]):
        odds[i] = away_log_odds(
            &c, outside(&c.road, &directions_deg[i, 0]), 1,
            outside(&c.head_road, &directions_deg[i, 2]), 1,
        )
    return np.asarray(odds)


cdef inline double outside(const Box* box, const double* direction) noexcept nogil:
    if isnan(direction[0] + direction[1]):
        return NAN
    return distance_outside(box, Direction(direction[0], direction[1]))
