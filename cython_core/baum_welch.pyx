"""The forward and backward passes of a hidden Markov model whose transitions depend on the step."""

from libc.math cimport INFINITY, log

from cython_core.controller cimport MOST_HIDDEN

import numpy as np

# Rescaling only when the numbers grow this small keeps divisions out of most steps.
cdef double SMALL = 1e-50

cdef struct Passes:
    const double* initial
    const double* transitions
    const double* likelihoods
    const int* contexts
    double* forward
    double* scales
    double* pair_sums
    double* occupancy


cdef inline double forward_pass(
    const Passes* p, const int* symbols, Py_ssize_t steps, int n
) noexcept nogil:
    """f[t] = L[t] * (f[t-1] T[t-1]). Returns the log-likelihood."""
    cdef double[MOST_HIDDEN] predicted, filtered
    cdef double total, log_likelihood = 0
    cdef const double* transition
    cdef Py_ssize_t t, symbol
    cdef int i, j
    for i in range(n):
        predicted[i] = p.initial[i]
    for t in range(steps):
        symbol, total = symbols[t], 0
        for i in range(n):
            filtered[i] = predicted[i] * p.likelihoods[symbol * n + i]
            total += filtered[i]
        p.scales[t] = 1
        if total < SMALL or t == steps - 1:
            if not total > 0:
                return -INFINITY
            p.scales[t] = 1 / total
            log_likelihood += log(total)
            for i in range(n):
                filtered[i] *= p.scales[t]
        transition = p.transitions + p.contexts[symbol] * n * n
        for j in range(n):
            p.forward[t * n + j] = filtered[j]
            predicted[j] = filtered[0] * transition[j]
        for i in range(1, n):
            for j in range(n):
                predicted[j] += filtered[i] * transition[i * n + j]
    return log_likelihood


cdef inline void backward_pass(
    const Passes* p, const int* symbols, Py_ssize_t steps, int n, double* first
) noexcept nogil:
    """b[t] = T[t] (L[t+1] * b[t+1]), scaled so that f[t] * b[t] is the posterior."""
    cdef double[MOST_HIDDEN] ahead, filtered, backward
    cdef const double* transition
    cdef double* pair_sums
    cdef Py_ssize_t t, symbol
    cdef int i, j
    for i in range(n):
        backward[i] = 1
    for t in range(steps - 1, -1, -1):
        symbol = symbols[t]
        for i in range(n):
            filtered[i] = p.forward[t * n + i]
        if t < steps - 1:
            transition = p.transitions + p.contexts[symbol] * n * n
            pair_sums = p.pair_sums + p.contexts[symbol] * n * n
            for i in range(n):
                backward[i] = transition[i * n] * ahead[0]
                for j in range(1, n):
                    backward[i] += transition[i * n + j] * ahead[j]
            for i in range(n):
                for j in range(n):
                    pair_sums[i * n + j] += filtered[i] * ahead[j]
        for i in range(n):
            ahead[i] = backward[i] * (p.likelihoods[symbol * n + i] * p.scales[t])
        for i in range(n):
            p.occupancy[symbol * n + i] += filtered[i] * backward[i]
    for i in range(n):
        first[i] = filtered[i] * backward[i]


cdef inline double both_passes(
    const Passes* p, const int* symbols, Py_ssize_t steps, int n, double* first
) noexcept nogil:
    cdef double log_likelihood = forward_pass(p, symbols, steps, n)
    if steps and log_likelihood > -INFINITY:
        backward_pass(p, symbols, steps, n, first)
    return log_likelihood


cdef double unrolled_passes(
    const Passes* p, const int* symbols, Py_ssize_t steps, int n, double* first
) noexcept nogil:
    """A constant size lets the compiler unroll each usual case."""
    if n == 2:
        return both_passes(p, symbols, steps, 2, first)
    if n == 3:
        return both_passes(p, symbols, steps, 3, first)
    if n == 4:
        return both_passes(p, symbols, steps, 4, first)
    if n == 5:
        return both_passes(p, symbols, steps, 5, first)
    if n == 6:
        return both_passes(p, symbols, steps, 6, first)
    return both_passes(p, symbols, steps, n, first)


def expect(
    const double[::1] initial, const double[:, :, ::1] transitions,
    const double[:, ::1] likelihoods, const int[::1] contexts, const int[::1] symbols,
    const Py_ssize_t[::1] starts,
):
    """The expectation step for logs of symbols, log i running from starts[i] to starts[i + 1].

    Symbol s has likelihoods[s, h] and is followed by transitions[contexts[s], h, h']. The caller
    answers for these indices. Returns each log's log-likelihood and first posterior, and the
    expected counts of transitions and of symbols by hidden state.
    """
    cdef int n = initial.shape[0]
    cdef Py_ssize_t logs = starts.shape[0] - 1, i
    if not 0 < n == transitions.shape[1] == transitions.shape[2] == likelihoods.shape[1]:
        raise ValueError("the tables disagree on the number of hidden states")
    if n > MOST_HIDDEN:
        raise ValueError(f"at most {MOST_HIDDEN} hidden states are possible")
    longest = np.diff(starts).max()
    cdef double[::1] forward = np.empty(longest * n), scales = np.empty(longest)
    cdef double[::1] log_likelihoods = np.empty(logs)
    cdef double[:, ::1] first = np.zeros((logs, n)), occupancy = np.zeros_like(likelihoods)
    cdef double[:, :, ::1] pair_sums = np.zeros_like(transitions)
    cdef Passes passes = Passes(
        &initial[0], &transitions[0, 0, 0], &likelihoods[0, 0], &contexts[0], &forward[0],
        &scales[0], &pair_sums[0, 0, 0], &occupancy[0, 0],
    )
    with nogil:
        for i in range(logs):
            log_likelihoods[i] = unrolled_passes(
                &passes, &symbols[0] + starts[i], starts[i + 1] - starts[i], n, &first[i, 0]
            )
    return log_likelihoods.base, first.base, np.multiply(pair_sums, transitions), occupancy.base
