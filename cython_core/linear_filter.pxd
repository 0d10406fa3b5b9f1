# A Kalman filter of up to four states, for the estimators. `size` is a constant at each call.

cdef struct Estimate:
    double mean[4]
    double covariance[4][4]


cdef inline void restart_state(Estimate* e, int i, double mean, double deviation) noexcept nogil:
    """Set one state, independent of the others."""
    cdef int j
    for j in range(4):
        e.covariance[i][j] = e.covariance[j][i] = 0
    e.mean[i] = mean
    e.covariance[i][i] = deviation * deviation


cdef inline void integrate(Estimate* e, int size, int i, double duration_s) noexcept nogil:
    """State i gains `duration_s` times state i + 1."""
    cdef int j
    e.mean[i] += duration_s * e.mean[i + 1]
    for j in range(size):
        e.covariance[i][j] += duration_s * e.covariance[i + 1][j]
    for j in range(size):
        e.covariance[j][i] += duration_s * e.covariance[j][i + 1]


cdef inline void diffuse(Estimate* e, int size, int i, double keep, double noise) noexcept nogil:
    """State i shrinks to the share `keep`, and gains noise of this standard deviation."""
    cdef int j
    e.mean[i] *= keep
    for j in range(size):
        e.covariance[i][j] *= keep
        e.covariance[j][i] *= keep
    e.covariance[i][i] += noise * noise


cdef inline void correct(
    Estimate* e, int size, const double* row, double measured, double noise
) noexcept nogil:
    """Take in measured = row . state + noise. The update is symmetric by construction."""
    cdef double cross[4]
    cdef double variance = noise * noise, surprise = measured
    cdef int i, j
    for i in range(size):
        cross[i] = 0
        for j in range(size):
            cross[i] += e.covariance[i][j] * row[j]
        variance += row[i] * cross[i]
        surprise -= row[i] * e.mean[i]
    cdef double inverse = 1 / variance
    for i in range(size):
        e.mean[i] += cross[i] * surprise * inverse
        for j in range(size):
            e.covariance[i][j] -= cross[i] * cross[j] * inverse


cdef inline void correct_state(
    Estimate* e, int size, int i, double measured, double noise
) noexcept nogil:
    """Take in a measurement of state i, unless it is NaN."""
    cdef double row[4]
    cdef int j
    if measured == measured:
        for j in range(size):
            row[j] = j == i
        correct(e, size, row, measured, noise)
