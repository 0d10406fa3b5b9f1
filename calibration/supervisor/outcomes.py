"""A model multiplied out: all that can happen in a step, by visible state and action."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from calibration.supervisor.fitting import Parameters
from calibration.supervisor.tables import Indices, by_context, contexts_of, places
from cython_core.arrays import Floats
from edge.supervisor.model import ACTION, HIDDEN, LAST, Model, Variable

# An outcome less likely than this in every hidden state is left out.
NEGLIGIBLE = 1e-5
MOST_ENTRIES = 60_000_000


@dataclass(frozen=True)
class Outcomes:
    """As `Backups` takes them. `rewards` is the expected one by [visible, action, hidden]."""

    first: Indices
    likelihoods: Floats
    next_visible: Indices
    contexts: Indices
    transitions: Floats
    rewards: Floats


def list_outcomes(model: Model, unmeasured: Collection[str] = ()) -> Outcomes:
    """`unmeasured` names the streams that will be missing."""
    parameters, names, states = Parameters.of(model), list(model.slots), model.slots[HIDDEN]
    given = (*model.visible, ACTION)
    pair_count = math.prod(model.shape(given))
    _require_room(pair_count * len(names))
    pairs = np.arange(pair_count)
    slots = np.zeros((pair_count, len(names)), np.int8)
    for name, levels in zip(given, np.unravel_index(pairs, model.shape(given)), strict=True):
        slots[:, names.index(name)] = levels
    likelihoods = np.ones((pair_count, states))

    for variable, table in zip(model.variables, parameters.tables, strict=True):
        if not variable.optional or (variable.name not in unmeasured and _tells(variable, table)):
            _require_room(likelihoods.size * len(variable.levels))
            chances = table.reshape(-1, len(variable.levels))[
                places(model, variable.parents, slots)
            ]
            joint = likelihoods[:, :, None] * chances
            rows, levels = np.nonzero((joint > NEGLIGIBLE).any(1))
            pairs, slots, likelihoods = pairs[rows], slots[rows], joint[rows, :, levels]
            slots[:, names.index(variable.name)] = levels

    first = np.searchsorted(pairs, np.arange(pair_count + 1))
    if not np.diff(first).all() or not (kept := np.add.reduceat(likelihoods, first[:-1])).all():
        raise ValueError("the model is too large to solve: every outcome of a step is unlikely")
    likelihoods /= kept[pairs]
    earned = np.zeros_like(likelihoods)
    for reward in model.rewards:
        earned += (reward.weight * np.array(reward.table))[places(model, reward.parents, slots)]
    remembered = [name.removeprefix(LAST) for name in model.visible]
    return Outcomes(
        first,
        likelihoods,
        places(model, remembered, slots)[:, 0].copy(),
        contexts_of(model, slots),
        by_context(model, parameters.transition),
        np.add.reduceat(likelihoods * earned, first[:-1]).reshape(-1, len(model.actions), states),
    )


def _tells(variable: Variable, table: Floats) -> bool:
    """Whether the variable says anything of the hidden state."""
    return HIDDEN in variable.parents and bool(np.ptp(table, variable.parents.index(HIDDEN)).any())


def _require_room(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise ValueError(f"the model is too large to solve: over {MOST_ENTRIES:,} outcomes")
