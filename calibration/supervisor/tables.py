"""A model's tables as arrays: where a step's entry lies, and how counts become probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cython_core.arrays import Floats
from edge.supervisor.model import HIDDEN, Model

Indices = NDArray[np.intp]

_STORED_DIGITS = 6


def places(model: Model, axes: Sequence[str], slots: NDArray[Any]) -> Indices:
    """[row, hidden state]: the place in a flat table with these axes, for each row of slots."""
    strides = model.strides(axes)
    offsets = np.zeros(len(slots), np.intp)
    for slot in np.flatnonzero(strides):
        offsets += slots[:, slot] * np.intp(strides[slot])
    return offsets[:, None] + strides[0] * np.arange(model.slots[HIDDEN])


def contexts_of(model: Model, slots: NDArray[Any]) -> Indices:
    """Which of `by_context`'s matrices moves the hidden state after each row of slots."""
    return places(model, [p for p in model.hidden.parents if p != HIDDEN], slots)[:, 0].copy()


def by_context(model: Model, transition: Floats) -> Floats:
    """The hidden state's table as [context, from, to]."""
    count = model.slots[HIDDEN]
    moved = np.moveaxis(transition, model.hidden.parents.index(HIDDEN), -2)
    return np.ascontiguousarray(moved.reshape(-1, count, count))


def from_context(model: Model, matrices: Floats) -> Floats:
    """The inverse of `by_context`."""
    others = model.shape([p for p in model.hidden.parents if p != HIDDEN])
    shaped = matrices.reshape(*others, *matrices.shape[1:])
    return np.moveaxis(shaped, -2, model.hidden.parents.index(HIDDEN))


def estimate(counts: Floats, prior_steps: float) -> Floats:
    """P(last axis | the others), with a Dirichlet prior worth `prior_steps` in each situation.

    The prior's mean is the same estimate without the last parent, and so on down to no parent,
    whose prior is one step spread evenly. So a situation never seen behaves like the most
    similar ones that were.
    """
    if counts.ndim == 1:
        mean, prior_steps = np.full(len(counts), 1 / len(counts)), min(prior_steps, 1)
    else:
        mean = estimate(counts.sum(-2), prior_steps)[..., None, :]
    smoothed = counts + max(prior_steps, 1e-300) * mean
    return np.asarray(smoothed / smoothed.sum(-1, keepdims=True))


def stored(numbers: Floats) -> tuple[float, ...]:
    """Flat and rounded, which makes a file a third of the size."""
    return tuple([float(f"{number:.{_STORED_DIGITS}g}") for number in numbers.ravel().tolist()])
