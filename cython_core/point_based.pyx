"""Point-based backups for a POMDP with a visible and a hidden part (Ong and others, 2010).

Beliefs and value vectors span only the hidden states, and each belongs to one visible state.
"""

cimport cython
from libc.math cimport INFINITY

from cython_core.controller cimport MOST_HIDDEN

import numpy as np

# The most that learning tries by default.
cdef enum:
    USUAL_HIDDEN = 6

cdef struct Choice:
    const double* ahead
    Py_ssize_t vector_count
    const Py_ssize_t* candidates
    const Py_ssize_t* first_candidate


@cython.final
cdef class Backups:
    """Holds for each point a plan: an action, and for each outcome the vector to go on with.

    The outcomes of visible state v and action a run from first_outcome[v * actions + a]. Outcome o
    has probability likelihoods[o, h], leads to next_visible[o], and moves the hidden state by the
    transition numbered contexts[o]. The caller answers for all indices.

    `ahead[context, vector, h]` is a vector, discounted and taken back through that transition.
    """

    cdef const Py_ssize_t[::1] first_outcome, next_visible, contexts, visible
    cdef const double[:, ::1] likelihoods, beliefs
    cdef const double[:, :, ::1] rewards
    cdef int[:, ::1] successors, trial
    cdef int[::1] actions

    def __cinit__(
        self, first_outcome, likelihoods, next_visible, contexts, rewards, visible, beliefs
    ):
        self.first_outcome, self.likelihoods = first_outcome, likelihoods
        self.next_visible, self.contexts, self.rewards = next_visible, contexts, rewards
        self.visible, self.beliefs = visible, beliefs
        if self.beliefs.shape[1] > MOST_HIDDEN:
            raise ValueError(f"at most {MOST_HIDDEN} hidden states are possible")
        most_outcomes = np.diff(first_outcome).max()
        self.successors = np.zeros((len(beliefs), most_outcomes), np.intc)
        self.trial = np.zeros((self.rewards.shape[1], most_outcomes), np.intc)
        self.actions = np.zeros(len(beliefs), np.intc)

    def plan(
        self, const double[:, :, ::1] ahead, const Py_ssize_t[::1] candidates,
        const Py_ssize_t[::1] first_candidate,
    ):
        """Choose each point's best plan from each visible state's candidates. Returns the actions.

        A tie goes to the lower action.
        """
        cdef Py_ssize_t point, action, best_action, o
        cdef double value, best
        cdef Choice choice = Choice(
            &ahead[0, 0, 0], ahead.shape[1], &candidates[0], &first_candidate[0]
        )
        with nogil:
            for point in range(self.beliefs.shape[0]):
                best, best_action = -INFINITY, 0
                for action in range(self.rewards.shape[1]):
                    value = self.try_action(point, action, &choice)
                    if value > best + 1e-12:
                        best, best_action = value, action
                self.actions[point] = best_action
                for o in range(self.trial.shape[1]):
                    self.successors[point, o] = self.trial[best_action, o]
        return np.array(self.actions)

    cdef double try_action(
        self, Py_ssize_t point, Py_ssize_t action, const Choice* choice
    ) noexcept nogil:
        """A constant size lets the compiler unroll the usual case."""
        if self.beliefs.shape[1] == USUAL_HIDDEN:
            return self.choose_successors(point, action, choice, USUAL_HIDDEN)
        return self.choose_successors(point, action, choice, self.beliefs.shape[1])

    cdef inline double choose_successors(
        self, Py_ssize_t point, Py_ssize_t action, const Choice* choice, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t visible = self.visible[point], o, c, h, chosen, to
        cdef Py_ssize_t pair = visible * self.rewards.shape[1] + action
        cdef Py_ssize_t first = self.first_outcome[pair]
        cdef double[MOST_HIDDEN] weighed
        cdef double total = 0, value, best
        cdef const double* belief = &self.beliefs[point, 0]
        cdef const double* likelihoods = &self.likelihoods[0, 0]
        cdef const double* vectors
        cdef int* trial = &self.trial[action, 0]
        for h in range(n):
            total += belief[h] * self.rewards[visible, action, h]
        for o in range(first, self.first_outcome[pair + 1]):
            for h in range(n):
                weighed[h] = belief[h] * likelihoods[o * n + h]
            best, chosen, to = -INFINITY, 0, self.next_visible[o]
            vectors = choice.ahead + self.contexts[o] * choice.vector_count * n
            for c in range(choice.first_candidate[to], choice.first_candidate[to + 1]):
                value = 0
                for h in range(n):
                    value += weighed[h] * vectors[choice.candidates[c] * n + h]
                chosen = c if value > best else chosen
                best = max(value, best)
            trial[o - first] = choice.candidates[chosen]
            total += best
        return total

    def follow(self, const double[:, :, ::1] ahead):
        """Each point's vector under its plan. Far cheaper than planning again."""
        cdef Py_ssize_t n = self.beliefs.shape[1], point
        cdef double[:, ::1] vectors = np.empty_like(self.beliefs)
        cdef const double* start = &ahead[0, 0, 0]
        with nogil:
            for point in range(self.beliefs.shape[0]):
                if n == USUAL_HIDDEN:
                    self.follow_plan(point, start, ahead.shape[1], &vectors[point, 0], USUAL_HIDDEN)
                else:
                    self.follow_plan(point, start, ahead.shape[1], &vectors[point, 0], n)
        return vectors.base

    cdef inline void follow_plan(
        self, Py_ssize_t point, const double* ahead, Py_ssize_t vector_count, double* vector,
        Py_ssize_t n,
    ) noexcept nogil:
        cdef Py_ssize_t visible = self.visible[point], action = self.actions[point], o, h
        cdef Py_ssize_t pair = visible * self.rewards.shape[1] + action
        cdef Py_ssize_t first = self.first_outcome[pair]
        cdef double[MOST_HIDDEN] total
        cdef const double* likelihoods = &self.likelihoods[0, 0]
        cdef const int* successors = &self.successors[point, 0]
        cdef const double* successor
        for h in range(n):
            total[h] = self.rewards[visible, action, h]
        for o in range(first, self.first_outcome[pair + 1]):
            successor = ahead + (self.contexts[o] * vector_count + successors[o - first]) * n
            for h in range(n):
                total[h] += likelihoods[o * n + h] * successor[h]
        for h in range(n):
            vector[h] = total[h]
