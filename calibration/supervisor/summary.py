"""What a model's hidden states and its strategy come to, in words that can be checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from calibration.supervisor.fitting import Corpus, Log, Parameters
from calibration.supervisor.tables import by_context, contexts_of
from edge.supervisor.model import Model


def describe_states(model: Model, logs: Sequence[Log]) -> list[dict[str, Any]]:
    """Each hidden state's share of the logs, its mean stay, and its shares of each level."""
    corpus, parameters = Corpus(model, logs), Parameters.of(model)
    occupancy = corpus.occupancy(parameters) + 1e-300
    matrices = by_context(model, parameters.transition)
    stays = np.einsum("chh->ch", matrices)[contexts_of(model, corpus.slots)]
    states = []
    for weights, stay in zip(occupancy.T, stays.T, strict=True):
        levels = {}
        for variable, column in zip(model.variables, corpus.slots.T[2:], strict=False):
            counts = np.bincount(column + 1, weights, 1 + len(variable.levels))[1:]
            if counts.any():
                shares = (counts / counts.sum()).round(3).tolist()
                levels[variable.name] = dict(zip(variable.levels, shares, strict=True))
        leaves = max(float(weights @ (1 - stay) / weights.sum()), 1 / corpus.steps)
        states.append(
            {
                "share": round(float(weights.sum() / corpus.steps), 3),
                "stay_steps": round(1 / leaves, 1),
                "levels": levels,
            }
        )
    return states
