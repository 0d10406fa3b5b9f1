"""Rauch-Tung-Striebel smoothing of offset, heading and curvature, with the E step of EM.

    offset'    = offset + s heading - s² curvature / 2 + push[0] + noise      s = distance driven
    heading'   = heading - s curvature + push[1] + noise
    curvature' = curvature + noise

The backward pass is in Bryson and Frazier's form, which inverts no matrix and so takes exact
sensors too. Its sums r and N give the noises' posterior moments (Durbin and Koopman, chapter 4).
"""

from libc.math cimport isnan, log
from libc.string cimport memcpy, memset

import numpy as np

cdef struct Step:
    double mean[3]  # before this step's measurements
    double covariance[3][3]
    double gain[3][3]  # by measurement
    double precision[3]  # of each innovation; 0 where nothing was measured
    double innovation[3]


def smooth(
    const double[::1] distance_m,
    const double[:, ::1] push,
    const double[:, ::1] measured,
    const double[::1] variance,
    const double[::1] prior_variance,
):
    """The smoothed states (n, 3), the negative log-likelihood and its gradient by `variance`.

    `measured` is (n, 3), NaN where there is no sample. `variance` holds the three process
    variances, then the three sensors'.
    """
    cdef Py_ssize_t count = distance_m.shape[0]
    if (
        count == 0
        or (push.shape[0], push.shape[1]) != (count, 2)
        or (measured.shape[0], measured.shape[1]) != (count, 3)
        or (variance.shape[0], prior_variance.shape[0]) != (6, 3)
    ):
        raise ValueError("the smoother's arrays disagree in shape")
    states, gradient = np.empty((count, 3)), np.zeros(6)
    cdef double[:, ::1] state_view = states
    cdef double[::1] gradient_view = gradient
    cdef double[::1] storage = np.empty(count * sizeof(Step) // sizeof(double))
    cdef Step* steps = <Step*>&storage[0]
    cdef double loss
    with nogil:
        loss = _filter(steps, distance_m, push, measured, &variance[0], &prior_variance[0])
        _smooth(steps, distance_m, state_view, &gradient_view[0])
    return states, loss, gradient


cdef double _filter(
    Step* steps,
    const double[::1] distance_m,
    const double[:, ::1] push,
    const double[:, ::1] measured,
    const double* variance,
    const double* prior_variance,
) noexcept nogil:
    cdef double x[3]
    cdef double p[3][3]
    cdef double column[3]
    cdef double loss = 0, s, spread
    cdef Py_ssize_t t, i, j, k
    cdef Step* step
    memset(p, 0, sizeof(p))
    for i in range(3):
        x[i], p[i][i] = 0, prior_variance[i]
    for t in range(distance_m.shape[0]):
        step = &steps[t]
        memcpy(step.mean, x, sizeof(x))
        memcpy(step.covariance, p, sizeof(p))
        spread = 1
        for k in range(3):
            step.precision[k] = 0
            if isnan(measured[t, k]):
                continue
            step.precision[k] = 1 / (p[k][k] + variance[3 + k])
            step.innovation[k] = measured[t, k] - x[k]
            spread *= step.precision[k]
            loss += step.innovation[k] * step.innovation[k] * step.precision[k] / 2
            memcpy(column, p[k], sizeof(column))
            for i in range(3):
                step.gain[k][i] = column[i] * step.precision[k]
                x[i] += step.gain[k][i] * step.innovation[k]
                for j in range(3):
                    p[i][j] -= column[i] * column[j] * step.precision[k]
        loss -= log(spread) / 2
        s = distance_m[t]
        _drive(&x[0], &x[1], x[2], s)
        x[0] += push[t, 0]
        x[1] += push[t, 1]
        for i in range(3):
            _drive(&p[i][0], &p[i][1], p[i][2], s)
        for i in range(3):
            _drive(&p[0][i], &p[1][i], p[2][i], s)
        p[1][0] = p[0][1]
        for i in range(3):
            p[i][i] += variance[i]
    return loss


cdef void _smooth(
    const Step* steps, const double[::1] distance_m, double[:, ::1] states, double* gradient
) noexcept nogil:
    cdef double r[3]
    cdef double n[3][3]
    cdef double n_gain[3]
    cdef double s, error, error_variance
    cdef Py_ssize_t t, i, k
    cdef const Step* step
    memset(r, 0, sizeof(r))
    memset(n, 0, sizeof(n))
    for t in range(distance_m.shape[0] - 1, -1, -1):
        step, s = &steps[t], distance_m[t]
        for i in range(3):
            gradient[i] += (n[i][i] - r[i] * r[i]) / 2
        _drive_back(r[0], &r[1], &r[2], s)
        for i in range(3):
            _drive_back(n[i][0], &n[i][1], &n[i][2], s)
        for i in range(3):
            _drive_back(n[0][i], &n[1][i], &n[2][i], s)
        n[2][1] = n[1][2]
        for k in range(2, -1, -1):
            if step.precision[k] == 0:
                continue
            for i in range(3):
                n_gain[i] = _dot(n[i], step.gain[k])
            error = step.innovation[k] * step.precision[k] - _dot(step.gain[k], r)
            error_variance = step.precision[k] + _dot(step.gain[k], n_gain)
            gradient[3 + k] += (error_variance - error * error) / 2
            r[k] += error
            for i in range(3):
                n[i][k] -= n_gain[i]
                n[k][i] -= n_gain[i]
            n[k][k] += error_variance
        for i in range(3):
            states[t, i] = step.mean[i] + _dot(step.covariance[i], r)


cdef inline void _drive(double* offset, double* heading, double curvature, double s) noexcept nogil:
    offset[0] += s * (heading[0] - s * curvature / 2)
    heading[0] -= s * curvature


cdef inline void _drive_back(
    double offset, double* heading, double* curvature, double s
) noexcept nogil:
    """The transpose of `_drive`."""
    curvature[0] -= s * (heading[0] + s * offset / 2)
    heading[0] += s * offset


cdef inline double _dot(const double* a, const double* b) noexcept nogil:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
