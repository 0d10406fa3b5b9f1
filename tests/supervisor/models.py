"""Small models whose answers are known."""

from functools import cache
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from calibration.supervisor.fitting import Parameters
from edge.supervisor.model import Model, Reward, Variable

SAMPLES = Path(__file__).with_name("samples")

OPERATOR = Model(
    task="operator",
    actions=("wait", "nudge"),
    variables=(
        Variable("slip", ("no", "yes"), ("hidden", "last slip")),
        Variable("pulse", ("low", "high"), ("hidden",), optional=True),
    ),
    hidden=Variable("hidden", ("alert", "drowsy"), ("hidden", "action")),
    rewards=(Reward("slip", ("slip",), (0.0, -1.0)), Reward("nudge", ("action",), (0.0, -0.8))),
)
OPERATOR_TRUTH = Parameters(
    np.array([0.7, 0.3]),
    np.array([[[0.96, 0.04], [0.96, 0.04]], [[0.03, 0.97], [0.5, 0.5]]]),
    (
        np.array([[[0.95, 0.05], [0.9, 0.1]], [[0.4, 0.6], [0.3, 0.7]]]),
        np.array([[0.2, 0.8], [0.8, 0.2]]),
    ),
)


def flat(table):
    return tuple(np.ravel(table).astype(float).tolist())


def tiger(discount=0.95):
    """Kaelbling, Littman and Cassandra, 1998."""
    sides, even = ("left", "right"), np.full((2, 2), 0.5)
    hearing = [[[0.85, 0.15], [0.15, 0.85]], even, even]
    return Model(
        task="tiger",
        actions=("listen", "open left", "open right"),
        variables=(Variable("heard", sides, ("action", "hidden"), table=flat(hearing)),),
        hidden=Variable("hidden", sides, ("action", "hidden"), table=flat([np.eye(2), even, even])),
        rewards=(Reward("door", ("action", "hidden"), flat([[-1, -1], [-100, 10], [10, -100]])),),
        discount=discount,
        initial=(0.5, 0.5),
    )


def random_parameters(model, random):
    shapes = map(model.table_shape, (model.hidden, *model.variables))
    transition, *tables = (random.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes)
    return Parameters(
        random.dirichlet(np.ones(len(model.hidden.levels))), transition, tuple(tables)
    )


def row(variable, table, levels):
    return table[tuple(levels.get(parent, 0) for parent in variable.parents)]


def sample_logs(model, parameters, lengths, random):
    """The second action is taken in a tenth of the steps."""

    def draw(chances):
        return int(np.searchsorted(chances.cumsum(), random.random()))

    logs = []
    for length in lengths:
        levels, steps = {"hidden": draw(parameters.initial)}, []
        for _ in range(length):
            levels["action"] = int(random.random() < 0.1)
            for variable, table in zip(model.variables, parameters.tables, strict=True):
                levels[variable.name] = draw(row(variable, table, levels))
            steps.append([levels["action"], *(levels[v.name] for v in model.variables)])
            levels["hidden"] = draw(row(model.hidden, parameters.transition, levels))
            levels |= {f"last {v.name}": levels[v.name] for v in model.variables}
        logs.append(np.array(steps, np.int8))
    return logs


@cache
def operator_logs(count):
    return sample_logs(OPERATOR, OPERATOR_TRUTH, [300] * count, np.random.default_rng(count))


def chance(model, parameters, log, path):
    """Of a log together with one path of hidden states, which is a step longer."""
    levels, product = {}, parameters.initial[path[0]]
    for step, hidden, following in zip(log, path, path[1:], strict=False):
        levels |= {"hidden": hidden, "action": step[0]}
        for variable, table, level in zip(
            model.variables, parameters.tables, step[1:], strict=True
        ):
            levels[variable.name] = level
            product *= row(variable, table, levels)[level] if level >= 0 else 1
        product *= row(model.hidden, parameters.transition, levels)[following]
        levels |= {f"last {v.name}": levels[v.name] for v in model.variables}
    return product


def hmm_case(states, symbols, lengths, iterations):
    """A plain HMM, its logs and a start; then the same for hmmlearn, by its faster method."""
    structure = Model(
        task="hmm",
        actions=("wait",),
        variables=(Variable("symbol", tuple(map(str, range(symbols))), ("hidden",)),),
        hidden=Variable("hidden", tuple(map(str, range(states))), ("hidden",)),
        rewards=(),
    )
    random = np.random.default_rng(states)
    start = random_parameters(structure, random)
    seen = random.integers(symbols, size=(sum(lengths), 1))
    logs = np.split(np.hstack([0 * seen, seen]).astype(np.int8), np.cumsum(lengths)[:-1])
    peer = CategoricalHMM(
        states,
        n_features=symbols,
        n_iter=iterations,
        tol=-np.inf,
        init_params="",
        implementation="scaling",
    )
    peer.startprob_, peer.transmat_ = start.initial.copy(), start.transition.copy()
    peer.emissionprob_ = start.tables[0].copy()
    return structure, logs, start, peer, (seen, lengths)
