"""A model of an operator under supervision, and its file. Nothing here is particular to cars.

In a step the supervisor acts, each variable takes a level in turn, and the hidden state moves on.
Each of these depends on its `parents`: "action", "hidden", an earlier variable of this step, or
"last NAME", a variable of the step before (level 0 before the first step). The variables that are
remembered so make up the visible state. Tables are flat, with the last axis running fastest.
"""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cython_core.controller import HIDDEN_LIMIT, VARIABLE_LIMIT
from cython_core.limits import require_within
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.files import atomic_write, read_text
from firmware_bridge.settings import from_table, to_table

FORMAT_VERSION = 1
HIDDEN, ACTION, LAST = "hidden", "action", "last "

LEVEL_LIMIT = 100
SIZE_LIMIT_BYTES = 8_000_000
_LARGEST_NUMBER = 1e12
_SUM_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Variable:
    """`table` is P(level | parents). An `optional` variable is a stream that may be missing.

    The most telling parent comes first: where logs are thin, learning drops the last ones.
    """

    name: str
    levels: tuple[str, ...]
    parents: tuple[str, ...] = ()
    optional: bool = False
    table: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Reward:
    """A step earns `weight` times the entry of `table` that its parents pick."""

    name: str
    parents: tuple[str, ...]
    table: tuple[float, ...]
    weight: float = 1.0


@dataclass(frozen=True)
class Strategy:
    """Visible state v has `counts[v]` vectors, each an action and a value by hidden state."""

    counts: tuple[int, ...]
    actions: tuple[int, ...]
    vectors: tuple[float, ...]


@dataclass(frozen=True)
class Model:
    """Without `initial` and the tables it is a structure to learn; with `strategy`, solved."""

    task: str
    actions: tuple[str, ...]
    variables: tuple[Variable, ...]
    hidden: Variable
    rewards: tuple[Reward, ...]
    discount: float = 0.95
    origin: str = ""
    initial: tuple[float, ...] = ()
    strategy: Strategy | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require_within(self, 0, 0.999, "discount")
        self._check_names()
        self._check_parents()
        for reward in self.rewards:
            _check_numbers(reward.name, reward.table, math.prod(self.shape(reward.parents)))
            _check_numbers(f"the weight of {reward.name}", [reward.weight], 1)
        if self.initial or self.strategy:
            _check_probabilities("initial", self.initial, self.shape([HIDDEN]))
            for variable in (*self.variables, self.hidden):
                _check_probabilities(variable.name, variable.table, self.table_shape(variable))
        if self.strategy:
            self._check_strategy(self.strategy)

    @cached_property
    def slots(self) -> dict[str, int]:
        """Every possible parent and its count of levels, in the order of controller.pxd."""
        return {
            HIDDEN: len(self.hidden.levels),
            ACTION: len(self.actions),
            **{lead + v.name: len(v.levels) for lead in ("", LAST) for v in self.variables},
        }

    @cached_property
    def visible(self) -> tuple[str, ...]:
        """The parts of the visible state, each as "last NAME"."""
        children: list[Variable | Reward] = [*self.variables, self.hidden, *self.rewards]
        used = {parent for child in children for parent in child.parents}
        return tuple(name for name in self.slots if name.startswith(LAST) and name in used)

    def shape(self, axes: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.slots[name] for name in axes)

    def table_shape(self, variable: Variable) -> tuple[int, ...]:
        return self.shape((*variable.parents, variable.name))

    def strides(self, axes: Sequence[str], entry_size: int = 1) -> list[int]:
        """By slot, how far one level moves in a flat table with these axes."""
        strides = dict.fromkeys(self.slots, 0)
        for name in reversed(axes):
            strides[name] = entry_size
            entry_size *= self.slots[name]
        return list(strides.values())

    def _check_names(self) -> None:
        if not 1 <= len(self.variables) <= VARIABLE_LIMIT:
            raise ValueError(f"there must be from 1 to {VARIABLE_LIMIT} variables")
        if len(self.slots) != 2 + 2 * len(self.variables):
            raise ValueError("the variables' names must differ, also from hidden and action")
        if self.hidden.name != HIDDEN or HIDDEN not in self.hidden.parents:
            raise ValueError(f"the hidden state must be named {HIDDEN} and be its own parent")
        for name, count in self.slots.items():
            limit = HIDDEN_LIMIT if name == HIDDEN else LEVEL_LIMIT
            if not 1 <= count <= limit:
                raise ValueError(f"{name} has {count} levels, but may have from 1 to {limit}")

    def _check_parents(self) -> None:
        always_there = [variable.name for variable in self.variables if not variable.optional]
        known = [HIDDEN, ACTION, *(LAST + name for name in always_there)]
        for variable in self.variables:
            _check_among(variable, known)
            known += [] if variable.optional else [variable.name]
        _check_among(self.hidden, known)
        for reward in self.rewards:
            _check_among(reward, known)

    def _check_strategy(self, strategy: Strategy) -> None:
        states, vectors = math.prod(self.shape(self.visible)), len(strategy.actions)
        if len(strategy.counts) != states or min(strategy.counts) < 1:
            raise ValueError(f"the strategy needs vectors for each of {states} visible states")
        if sum(strategy.counts) != vectors or set(strategy.actions) - {*range(len(self.actions))}:
            raise ValueError("the strategy needs one of the model's actions for each vector")
        _check_numbers("the strategy", strategy.vectors, vectors * len(self.initial))


def load_model(path: Path) -> Model:
    try:
        table = json.loads(read_text(path, SIZE_LIMIT_BYTES))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a supervisor model, which is JSON: {error}") from None
    version = table.pop("supervisor_format", None) if isinstance(table, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path}: not a supervisor model; `eyesup supervisor learn` makes one")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}; this release reads up to {FORMAT_VERSION}")
    model = from_table(Model, table, path)
    if not model.initial:
        raise InputError(f"{path}: initial: missing")
    return model


def save_model(model: Model, path: Path) -> None:
    table = {"supervisor_format": FORMAT_VERSION, **to_table(model)}
    lines = [f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in table.items()]
    content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(content) > SIZE_LIMIT_BYTES:
        raise InputError(f"{path}: the model would exceed the limit of {SIZE_LIMIT_BYTES:,} bytes")
    with atomic_write(path) as file:
        file.write(content)


def _check_among(child: Variable | Reward, known: Collection[str]) -> None:
    if len(set(child.parents)) < len(child.parents):
        raise ValueError(f"{child.name} names a parent twice")
    for parent in child.parents:
        if parent not in known:
            raise ValueError(f"{child.name} cannot depend on {parent!r}; {suggest(parent, known)}")


def _check_numbers(name: str, numbers: Sequence[float], count: int) -> None:
    if len(numbers) != count:
        raise ValueError(f"{name} needs {count} numbers, not {len(numbers)}")
    if not math.hypot(*numbers) <= _LARGEST_NUMBER:
        raise ValueError(f"{name} holds a number that is not finite, or far too large")


def _check_probabilities(name: str, table: Sequence[float], shape: Sequence[int]) -> None:
    _check_numbers(name, table, math.prod(shape))
    sums = list(map(sum, zip(*[iter(table)] * shape[-1], strict=True)))
    if min(table) < 0 or max(1 - min(sums), max(sums) - 1) > _SUM_TOLERANCE:
        raise ValueError(f"{name} must hold probabilities, each {shape[-1]} of them adding up to 1")
