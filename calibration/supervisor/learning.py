"""From logs to a model: an MDP by counting, operator types by clustering, or a POMDP."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from calibration.supervisor.fitting import PRIOR_STEPS, Corpus, Log, Parameters, with_states
from calibration.supervisor.tables import by_context, from_context
from cython_core.arrays import Floats
from edge.supervisor.model import HIDDEN, Model

Method = Literal["pomdp", "types", "mdp"]

MOST_STATES = 6
HELD_OUT_EVERY = 4
FEWEST_LOGS = 8

# In log-likelihood a step. Spare states gain about this much by chance.
_NEGLIGIBLE_GAIN = 5e-4
_TRIAL_ITERATIONS = 8
_SPLIT_SPREAD = 0.5
_SPLIT_STAYS = 0.95
# A type lasts, but a belief must not become so sure that a change of operator goes unnoticed.
_TYPE_CHANGES = 1e-5


class Score(NamedTuple):
    """Held-out log-likelihood a step, and the standard error of its distance from the best."""

    states: int
    log_likelihood: float
    stderr: float


class Learnt(NamedTuple):
    model: Model
    scores: list[Score]


def learn(
    structure: Model,
    logs: Sequence[Log],
    method: Method = "pomdp",
    *,
    states: int | None = None,
    most_states: int = MOST_STATES,
    prior_steps: float = PRIOR_STEPS,
    seed: int = 0,
) -> Learnt:
    """Without `states`, takes the fewest that are as good as the best on held-out logs.

    `types` clusters whole logs as a mixture of Markov chains (Nikolaidis and others, 2015): it is
    the same fit with a hidden state that lasts.
    """
    random, lasting = np.random.default_rng(seed), method == "types"
    corpus = Corpus(structure, logs)
    states = 1 if method == "mdp" else states
    if states:
        *_, parameters = _grow(corpus, states, prior_steps, lasting, random)
        return Learnt(parameters.into(structure), [])
    training, held_out = _hold_out(structure, logs, random)
    candidates, fits = [], []
    for candidate in _grow(training, most_states, prior_steps, lasting, random):
        candidates.append(candidate)
        fits.append(held_out.log_likelihoods(candidate))
        scores = _scores(np.array(fits) / held_out.steps)
        best = max(score.log_likelihood for score in scores)
        chosen = next(
            s.states for s in scores if best - s.log_likelihood <= max(s.stderr, _NEGLIGIBLE_GAIN)
        )
        if len(candidates) >= chosen + 2:
            break
    fit = corpus.fit(candidates[chosen - 1], prior_steps=prior_steps, lasting=lasting)
    return Learnt(fit.parameters.into(structure), scores)


def _hold_out(
    structure: Model, logs: Sequence[Log], random: np.random.Generator
) -> tuple[Corpus, Corpus]:
    """Every fourth log, alike among those with and without each stream. Few logs are cut up."""
    pieces = -(-FEWEST_LOGS // len(logs))
    logs = [piece for log in logs for piece in np.array_split(log, pieces) if len(piece)]
    if len(logs) < FEWEST_LOGS:
        raise ValueError("the logs are too short to hold any out")
    logs = sorted(
        (logs[i] for i in random.permutation(len(logs))),
        key=lambda log: (log < 0).all(axis=0).tolist(),
    )
    held = np.arange(len(logs)) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1
    return (
        Corpus(structure, [logs[i] for i in np.flatnonzero(~held)]),
        Corpus(structure, [logs[i] for i in np.flatnonzero(held)]),
    )


def _scores(shares: Floats) -> list[Score]:
    gaps = shares - shares[np.argmax(shares.sum(1))]
    errors = gaps.std(1, ddof=1) * np.sqrt(shares.shape[1])
    return [Score(i + 1, float(row.sum()), float(errors[i])) for i, row in enumerate(shares)]


def _grow(
    corpus: Corpus, most_states: int, prior_steps: float, lasting: bool, random: np.random.Generator
) -> Iterator[Parameters]:
    """Fits with 1, 2, ... states. Each starts from the most promising split of the one before."""
    parameters = corpus.count(prior_steps)
    yield parameters
    for count in range(1, most_states):
        trials = [
            corpus.fit(
                _split(corpus, parameters, trial % count, lasting, random),
                _TRIAL_ITERATIONS,
                prior_steps=prior_steps,
                lasting=lasting,
            )
            for trial in range(max(count, 3))
        ]
        best = max(trials, key=lambda trial: trial.log_likelihood).parameters
        parameters = corpus.fit(best, prior_steps=prior_steps, lasting=lasting).parameters
        yield parameters


def _split(
    corpus: Corpus, parameters: Parameters, state: int, lasting: bool, random: np.random.Generator
) -> Parameters:
    """One more hidden state: a twin of `state`, both disturbed and each tending to stay itself.

    A stream that no log has is not disturbed: no fit would undo that, and it would seem to tell.
    """
    structure, count = corpus.structure, len(parameters.initial)
    origins, twins = [*range(count), state], [state, count]
    shares = np.where(np.equal(origins, state), 0.5, 1)
    tables = []
    for variable, table, logged in zip(
        structure.variables, parameters.tables, corpus.logged, strict=True
    ):
        if HIDDEN in variable.parents:
            axis = variable.parents.index(HIDDEN)
            tilt = random.normal(0, _SPLIT_SPREAD, table.shape[-1]) * logged
            table = np.moveaxis(table, axis, -2)[..., origins, :]
            table[..., twins, :] *= np.exp([tilt, -tilt])
            table = np.moveaxis(table / table.sum(-1, keepdims=True), -2, axis)
        tables.append(table)
    matrices = by_context(with_states(structure, count), parameters.transition)
    matrices = matrices[:, origins][:, :, origins] * shares
    for twin, other in (twins, twins[::-1]):
        either = matrices[:, twin, twins].sum(1)
        matrices[:, twin, twin] = _SPLIT_STAYS * either
        matrices[:, twin, other] = (1 - _SPLIT_STAYS) * either
    if lasting:
        matrices[:] = (1 - _TYPE_CHANGES) * np.eye(count + 1) + _TYPE_CHANGES / (count + 1)
    transition = from_context(with_states(structure, count + 1), matrices)
    return Parameters(parameters.initial[origins] * shares, transition, tuple(tables))


def without_streams(model: Model, logs: Sequence[Log], names: Sequence[str]) -> list[Log]:
    """Copies of the logs, as if these variables had not been measured."""
    hidden = np.isin(["", *(variable.name for variable in model.variables)], names)
    return [np.where(hidden, np.int8(-1), log) for log in logs]
