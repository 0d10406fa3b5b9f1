"""What the benchmark needs of a task."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from calibration.supervisor.fitting import Log, Parameters, with_states
from cython_core.arrays import Floats
from edge.supervisor.model import LAST, Model, Strategy


class Episodes(NamedTuple):
    """For each episode its log, its return by the simulation's truth, and other figures."""

    logs: list[Log]
    returns: Floats
    figures: dict[str, Floats]


@dataclass(frozen=True)
class Task:
    """`run(model, seeds, physiology)` runs an episode a seed, at best `batch` at a time.

    `logs` episodes are learnt from, and each strategy is judged on `episodes` others.
    """

    structure: Model
    unit: str
    physiology: tuple[str, ...]
    run: Callable[[Model | None, range, bool], Episodes]
    batch: int
    logs: int
    episodes: int
    rules: dict[str, Model]


def rule(structure: Model, choose: Callable[[dict[str, int]], int]) -> Model:
    """A model that learnt nothing and acts by `choose`, which gets the visible levels by name."""
    model = with_states(structure, 1)
    shapes = map(model.table_shape, (model.hidden, *model.variables))
    transition, *tables = (np.full(shape, 1 / shape[-1]) for shape in shapes)
    names = [name.removeprefix(LAST) for name in model.visible]
    actions = tuple(
        int(choose(dict(zip(names, levels, strict=True))))
        for levels in product(*map(range, model.shape(model.visible)))
    )
    return replace(
        Parameters(np.ones(1), transition, tuple(tables)).into(model),
        strategy=Strategy((1,) * len(actions), actions, (0.0,) * len(actions)),
    )
