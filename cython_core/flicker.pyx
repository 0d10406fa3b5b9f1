"""The gaze behind labels of which some are wrong: a hidden Markov chain, road or away."""

import numpy as np


def draw_true_gaze(labels, known, double leave, double back, double wrong, uniform):
    """One draw from the posterior, by filtering forwards and sampling backwards.

    `labels` is true for away, and counts where `known`. `leave`, `back` and `wrong` are chances
    in each step, and `uniform` has a random number for each.
    """
    if not len(labels) == len(known) == len(uniform):
        raise ValueError("each step needs a label, a flag and a random number")
    if not (0 < leave < 1 and 0 < back < 1 and 0 < wrong < 1):
        raise ValueError("chances lie between 0 and 1")
    drawn = np.empty(len(labels), bool)
    cdef const unsigned char[:] label = labels.view(np.uint8), seen = known.view(np.uint8)
    cdef unsigned char[::1] away = drawn.view(np.uint8)
    cdef const double[:] random = uniform
    cdef double[::1] filtered = np.empty(len(labels))
    cdef double chance = leave / (leave + back), if_away = 1, if_road = 1
    cdef Py_ssize_t t
    with nogil:
        for t in range(filtered.shape[0]):
            if seen[t] and label[t]:
                chance = updated(chance, 1 - wrong, wrong)
            elif seen[t]:
                chance = updated(chance, wrong, 1 - wrong)
            filtered[t] = chance
            chance = chance * (1 - back) + (1 - chance) * leave
        for t in range(filtered.shape[0] - 1, -1, -1):
            away[t] = random[t] < updated(filtered[t], if_away, if_road)
            if_away = 1 - back if away[t] else back
            if_road = leave if away[t] else 1 - leave
    return drawn


cdef inline double updated(double away, double if_away, double if_road) noexcept nogil:
    return away * if_away / (away * if_away + (1 - away) * if_road)
