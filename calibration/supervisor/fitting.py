"""Baum-Welch for a model with actions, a visible state, and streams that may be missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from calibration.supervisor.tables import (
    Indices,
    by_context,
    contexts_of,
    estimate,
    from_context,
    places,
    stored,
)
from cython_core.arrays import Floats
from cython_core.baum_welch import expect
from edge.supervisor.model import HIDDEN, Model

# A row a step: the action, then each variable's level, which is -1 where a stream is missing.
Log = NDArray[np.int8]

PRIOR_STEPS = 10.0


@dataclass(frozen=True)
class Parameters:
    """A model's probabilities, each table shaped as (*parents, level)."""

    initial: Floats
    transition: Floats
    tables: tuple[Floats, ...]

    @classmethod
    def of(cls, model: Model) -> Self:
        variables = (model.hidden, *model.variables)
        transition, *tables = (np.reshape(v.table, model.table_shape(v)) for v in variables)
        return cls(np.array(model.initial), transition, tuple(tables))

    def into(self, structure: Model) -> Model:
        model = with_states(structure, len(self.initial))
        pairs = zip(model.variables, self.tables, strict=True)
        return replace(
            model,
            initial=stored(self.initial),
            hidden=replace(model.hidden, table=stored(self.transition)),
            variables=tuple(replace(variable, table=stored(table)) for variable, table in pairs),
        )


class Fit(NamedTuple):
    """`log_likelihood` is that of the parameters before their last update."""

    parameters: Parameters
    log_likelihood: float


def with_states(model: Model, count: int) -> Model:
    """The bare structure, with this many hidden states."""
    levels = model.hidden.levels
    if count != len(levels):
        levels = tuple(str(number + 1) for number in range(count))
    return replace(
        model,
        hidden=replace(model.hidden, levels=levels, table=()),
        variables=tuple(replace(variable, table=()) for variable in model.variables),
        initial=(),
        strategy=None,
    )


class Corpus:
    """Logs, with each distinct step held once: the passes then run over plain symbols."""

    def __init__(self, structure: Model, logs: Sequence[Log]) -> None:
        self.structure = structure
        self.starts = np.cumsum([0, *map(len, logs)], dtype=np.intp)
        if not logs or not all(map(len, logs)):
            raise ValueError("there must be logs, each with at least one step")
        steps = np.concatenate(logs)
        _check_levels(structure, steps)
        last = np.roll(steps[:, 1:], 1, axis=0)
        last[self.starts[:-1]] = 0
        last *= [name in structure.visible for name in list(structure.slots)[-last.shape[1] :]]
        slots = np.column_stack([np.zeros(len(steps), np.int8), steps, last])
        first, symbols = _distinct_rows(slots)
        self.symbols, self.slots = symbols.astype(np.int32), slots[first]
        self.frequencies = np.bincount(symbols).astype(float)
        self.logged = self.slots[:, 2 : 1 + steps.shape[1]].max(axis=0) >= 0
        self._layouts: dict[int, _Layout] = {}

    @property
    def steps(self) -> int:
        return len(self.symbols)

    def count(self, prior_steps: float = PRIOR_STEPS) -> Parameters:
        """The plain MDP: one hidden state, and every probability a ratio of counts."""
        layout = self._layout(1)
        tables = tuple(
            estimate(layout.counts(k, self.frequencies[:, None]), prior_steps)
            for k in range(len(layout.places))
        )
        return Parameters(
            np.ones(1), np.ones(layout.model.table_shape(layout.model.hidden)), tables
        )

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """Of each log, given its actions."""
        layout = self._layout(len(parameters.initial))
        known = np.log(layout.likelihoods(parameters.tables, layout.known)[:, 0])
        return np.asarray(
            self._expect(parameters)[0] + np.add.reduceat(known[self.symbols], self.starts[:-1])
        )

    def occupancy(self, parameters: Parameters) -> Floats:
        """[symbol, hidden state]: the expected count of steps."""
        return self._expect(parameters)[3]

    def fit(
        self,
        start: Parameters,
        iterations: int = 200,
        tolerance: float = 1e-5,
        prior_steps: float = PRIOR_STEPS,
        *,
        lasting: bool = False,
    ) -> Fit:
        """Iterate until the log-likelihood of a step gains less than `tolerance`.

        A stream that no log has keeps its table. So does the hidden state, if it is `lasting`.
        """
        layout = self._layout(len(start.initial))
        parameters, tables, reached = start, list(start.tables), -np.inf
        for k in layout.known:
            tables[k] = estimate(layout.counts(k, self.frequencies[:, None]), prior_steps)
        known = self.frequencies @ np.log(layout.likelihoods(tables, layout.known)[:, 0])
        for _ in range(iterations):
            log_likelihoods, first, pairs, occupancy = self._expect(parameters)
            for k in layout.telling:
                tables[k] = estimate(layout.counts(k, occupancy), prior_steps)
            transition = estimate(from_context(layout.model, pairs), prior_steps)
            parameters = Parameters(
                estimate(first.sum(0), prior_steps),
                start.transition if lasting else transition,
                tuple(tables),
            )
            before, reached = reached, log_likelihoods.sum()
            if abs(reached - before) < tolerance * self.steps:
                break
        return Fit(parameters, float(reached + known))

    def _expect(self, parameters: Parameters) -> tuple[Floats, Floats, Floats, Floats]:
        layout = self._layout(len(parameters.initial))
        return expect(
            parameters.initial,
            by_context(layout.model, parameters.transition),
            layout.likelihoods(parameters.tables, layout.telling),
            layout.contexts,
            self.symbols,
            self.starts,
        )

    def _layout(self, states: int) -> "_Layout":
        if states not in self._layouts:
            self._layouts = {states: _Layout(with_states(self.structure, states), self.slots)}
        return self._layouts[states]


class _Layout:
    """Where each symbol lies in each table. A missing level lies one past the table's end.

    Of the variables that the logs have, the `telling` ones depend on the hidden state.
    """

    def __init__(self, model: Model, slots: NDArray[np.int8]) -> None:
        self.model = model
        self.contexts = contexts_of(model, slots).astype(np.int32)
        self.places: list[Indices] = []
        self.telling: list[int] = []
        self.known: list[int] = []
        for k, variable in enumerate(model.variables):
            where = places(model, (*variable.parents, variable.name), slots)
            missing = slots[:, 2 + k] < 0
            where[missing] = np.prod(model.table_shape(variable))
            self.places.append(where if HIDDEN in variable.parents else where[:, :1])
            if not missing.all():
                (self.telling if HIDDEN in variable.parents else self.known).append(k)

    def likelihoods(self, tables: Sequence[Floats], variables: list[int]) -> Floats:
        product = np.ones((len(self.contexts), self.model.slots[HIDDEN]))
        for k in variables:
            product *= np.append(tables[k], 1).take(self.places[k])
        return product

    def counts(self, k: int, occupancy: Floats) -> Floats:
        shape = self.model.table_shape(self.model.variables[k])
        counts = np.bincount(self.places[k].ravel(), occupancy.ravel(), np.prod(shape) + 1)
        return counts[:-1].astype(float).reshape(shape)


def _check_levels(structure: Model, steps: Log) -> None:
    lowest = [0, *(-variable.optional for variable in structure.variables)]
    counts = list(structure.slots.values())[1 : 1 + len(lowest)]
    if steps.shape[1:] != (len(lowest),) or ((steps < lowest) | (steps >= counts)).any():
        raise ValueError("a log needs a column of levels for the action and for each variable")


def _distinct_rows(rows: NDArray[np.int8]) -> tuple[Indices, Indices]:
    """One place of each distinct row, and for every row the number of its kind."""
    keys, size = np.zeros(len(rows), np.int64), 1
    for column in rows.T:
        if size > 1 << 55:
            keys, size = np.unique(keys, return_inverse=True)[1], len(rows)
        radix = int(column.max()) + 2
        keys, size = keys * radix + column + 1, size * radix
    distinct, kinds = np.unique(keys, return_inverse=True)
    first = np.empty(len(distinct), np.intp)
    first[kinds] = np.arange(len(rows))
    return first, kinds
