"""Point-based value iteration, with beliefs over the hidden state alone."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from calibration.supervisor.outcomes import Outcomes, list_outcomes
from calibration.supervisor.tables import Indices, stored
from cython_core.arrays import Floats
from cython_core.point_based import Backups
from edge.supervisor.model import Model, Strategy

POINTS = 16

_MOST_ROUNDS = 200
# Of the rewards' range: a round whose plans gain less at the average point is the last.
_TOLERANCE = 3e-5
_SETTLED = 1e-3
_WALKERS, _WALK_STEPS = 500, 120
_CELLS = 6


class Solved(NamedTuple):
    """`value` is the discounted return from the start, a lower bound on the model's best."""

    model: Model
    value: float
    converged: bool


def solve(
    model: Model, *, unmeasured: Collection[str] = (), points: int = POINTS, seed: int = 0
) -> Solved:
    """Uses at most `points` beliefs in each visible state, and plans without `unmeasured` streams.

    A round plans at every point, then finds the value of keeping to those plans. A point only
    ever takes a better vector, so the values rise from a lower bound and the rounds end.
    """
    outcomes = list_outcomes(model, unmeasured)
    initial = np.array(model.initial) / sum(model.initial)
    visible, beliefs = _likely_beliefs(outcomes, initial, points, np.random.default_rng(seed))
    backups = Backups(
        outcomes.first,
        outcomes.likelihoods,
        outcomes.next_visible,
        outcomes.contexts,
        outcomes.rewards,
        visible,
        beliefs,
    )
    vectors = np.full_like(beliefs, outcomes.rewards.min() / (1 - model.discount))
    actions = np.zeros(len(beliefs), np.intc)
    discounted = model.discount * outcomes.transitions.transpose(0, 2, 1)
    enough = _TOLERANCE * float(np.ptp(outcomes.rewards))

    def follow(ahead: Floats) -> Floats:
        return backups.follow(ahead @ discounted)

    def take_better(offered: Floats, planned: Indices) -> float:
        gains = np.einsum("ph,ph->p", offered - vectors, beliefs)
        better = gains >= 0
        vectors[better], actions[better] = offered[better], planned[better]
        return float(gains[better].sum() / len(gains))

    for _ in range(_MOST_ROUNDS):
        useful = _useful(vectors, visible, beliefs)
        first = np.searchsorted(visible[useful], np.arange(len(outcomes.rewards) + 1))
        planned = backups.plan(vectors @ discounted, useful, first).astype(np.intp)
        gain = take_better(follow(vectors), planned)
        take_better(_settle(follow, vectors, model.discount), planned)
        if converged := gain <= enough:
            break

    useful = _useful(vectors, visible, beliefs)
    strategy = _strategy(vectors[useful], actions[useful].tolist(), visible[useful])
    value = float((vectors[visible == 0] @ initial).max())
    return Solved(replace(model, strategy=strategy), value, converged)


def _settle(follow: Callable[[Floats], Floats], start: Floats, discount: float) -> Floats:
    """Just below the fixed point of `follow`, which is the value of keeping to the plans for ever.

    `follow` is affine, so GMRES finds that in a fraction of the sweeps that repeating it takes.
    """
    # Imported here, so that `--help` and a refusal do not wait for SciPy.
    from scipy.sparse.linalg import LinearOperator, gmres

    followed = follow(start)

    def shrinkage(change: Floats) -> Floats:
        return change - (follow(start + change.reshape(start.shape)) - followed).ravel()

    system = LinearOperator((start.size, start.size), shrinkage, dtype=np.float64)
    change, _ = gmres(system, (followed - start).ravel(), rtol=_SETTLED, restart=60, maxiter=2)
    settled = start + change.reshape(start.shape)
    return settled + min((follow(settled) - settled).min(), 0) / (1 - discount)


def _likely_beliefs(
    outcomes: Outcomes, initial: Floats, points: int, random: np.random.Generator
) -> tuple[Indices, Floats]:
    """The commonest beliefs in each visible state, on random walks through the model.

    Walkers differ in the actions that they prefer. Half of them start anywhere.
    """
    visible_count, action_count, states = outcomes.rewards.shape
    everywhere = np.arange(visible_count)
    if states == 1:
        return everywhere, np.ones((visible_count, 1))
    # One running sum serves every draw, since each (hidden, visible, action) adds exactly 1.
    running = np.cumsum(outcomes.likelihoods.T)
    preferences = random.dirichlet(np.full(action_count, 0.5), _WALKERS)
    visible = random.integers(visible_count, size=_WALKERS) * (np.arange(_WALKERS) % 2)
    beliefs = np.tile(initial, (_WALKERS, 1))
    met = [(everywhere, np.tile(initial, (visible_count, 1)))]
    for _ in range(_WALK_STEPS):
        met.append((visible, beliefs))
        pair, hidden = visible * action_count + _draw(preferences, random), _draw(beliefs, random)
        drawn = hidden * visible_count * action_count + pair + random.random(_WALKERS)
        outcome = np.searchsorted(running, drawn) - hidden * len(outcomes.contexts)
        outcome = outcome.clip(outcomes.first[pair], outcomes.first[pair + 1] - 1)
        weighed = beliefs * outcomes.likelihoods[outcome] + 1e-300
        beliefs = np.einsum("wh,whk->wk", weighed, outcomes.transitions[outcomes.contexts[outcome]])
        visible, beliefs = outcomes.next_visible[outcome], beliefs / beliefs.sum(1, keepdims=True)
    visible, beliefs = map(np.concatenate, zip(*met, strict=True))

    # Square roots make the cells finer near certainty, where small differences decide.
    cells = np.rint(np.sqrt(beliefs) * _CELLS).astype(np.int64) @ (_CELLS + 1) ** np.arange(states)
    cells = np.unique(cells, return_inverse=True)[1]
    _, example, cell_of, visits = np.unique(
        visible * len(cells) + cells, return_index=True, return_inverse=True, return_counts=True
    )
    means = np.stack([np.bincount(cell_of, column) for column in beliefs.T], 1) / visits[:, None]
    order = np.lexsort((-visits, visible[example]))
    owners = visible[example[order]]
    kept = np.arange(len(order)) - np.searchsorted(owners, owners) < points
    return owners[kept], means[order[kept]]


def _draw(chances: Floats, random: np.random.Generator) -> Indices:
    return np.asarray((chances[:, :-1].cumsum(1) < random.random((len(chances), 1))).sum(1))


def _spans(visible: Indices) -> list[slice]:
    edges = np.flatnonzero(np.diff(visible, prepend=-1, append=-1))
    return [slice(*edge) for edge in pairwise(edges.tolist())]


def _useful(vectors: Floats, visible: Indices, beliefs: Floats) -> Indices:
    """The vectors that are the best of their visible state at some point."""
    best = [span.start + (beliefs[span] @ vectors[span].T).argmax(1) for span in _spans(visible)]
    return np.unique(np.concatenate(best))


def _strategy(vectors: Floats, actions: list[int], visible: Indices) -> Strategy:
    """Where all of a visible state's vectors agree on the action, one will do."""
    kept = [
        range(span.start, span.stop if len(set(actions[span])) > 1 else span.start + 1)
        for span in _spans(visible)
    ]
    rows = [row for span in kept for row in span]
    return Strategy(
        tuple(map(len, kept)), tuple(actions[row] for row in rows), stored(vectors[rows])
    )
