from dataclasses import replace

import numpy as np
import pytest

from calibration.supervisor.fitting import with_states
from calibration.supervisor.solving import solve
from cython_core.controller import Beliefs, Controller
from edge.supervisor.model import Reward, Variable
from tests.supervisor.models import OPERATOR, OPERATOR_TRUTH, flat, random_parameters, tiger

LISTEN, OPEN_LEFT, OPEN_RIGHT = range(3)


@pytest.mark.parametrize("seed", range(3))
def test_the_tiger_problem_solves_to_its_known_value(seed):
    solved = solve(tiger(), seed=seed)
    assert solved.converged
    assert solved.value == pytest.approx(19.37, abs=0.005)


def test_a_door_is_opened_once_one_side_leads_by_two():
    beliefs, actions = Beliefs(Controller(solve(tiger()).model), 1), []
    for side in (0, 1, 0, 0):
        beliefs.update(bytes([LISTEN, side]))
        actions += beliefs.actions()
    assert actions == [LISTEN, LISTEN, LISTEN, OPEN_RIGHT]


@pytest.mark.parametrize("seed", range(3))
def test_without_a_hidden_state_it_is_value_iteration(seed):
    random = np.random.default_rng(seed)
    rewards = random.normal(size=(9, 2))
    structure = replace(
        with_states(OPERATOR, 1),
        variables=(Variable("place", tuple("abcdefghi"), ("last place", "action")),),
        rewards=(Reward("prize", ("last place", "action"), flat(rewards)),),
    )
    parameters, values = random_parameters(structure, random), np.zeros((9, 2))
    for _ in range(1000):
        values = rewards + structure.discount * parameters.tables[0] @ values.max(1)
    solved = solve(parameters.into(structure))
    assert solved.value == pytest.approx(values[0].max(), abs=2e-3)
    assert solved.model.strategy.actions == tuple(values.argmax(1))


def value_on_a_grid(with_pulse):
    """The operator's model by value iteration, interpolating over the chance of being drowsy."""
    drowsy = np.linspace(0, 1, 801)
    beliefs, values = np.column_stack([1 - drowsy, drowsy]), np.zeros((2, len(drowsy)))
    slips, pulses = OPERATOR_TRUTH.tables
    for _ in range(250):
        offers = np.zeros((2, *values.shape))
        for action, last, slip, pulse in np.ndindex(2, 2, 2, 2):
            joint = beliefs * slips[:, last, slip] * (pulses[:, pulse] if with_pulse else 0.5)
            after = joint @ OPERATOR_TRUTH.transition[:, action, 1] / joint.sum(1)
            ahead = OPERATOR.discount * np.interp(after, drowsy, values[slip])
            offers[action, last] += joint.sum(1) * (ahead - slip - 0.8 * action)
        values = offers.max(0)
    return np.interp(OPERATOR_TRUTH.initial[1], drowsy, values[0])


@pytest.mark.parametrize("unmeasured", [(), ("pulse",)])
def test_with_a_visible_and_a_hidden_part_it_is_just_below_the_exact_value(unmeasured):
    exact = value_on_a_grid(not unmeasured)
    solved = solve(OPERATOR_TRUTH.into(OPERATOR), unmeasured=unmeasured)
    assert exact - 0.005 < solved.value < exact + 1e-4
    assert set(solved.model.strategy.actions) == {0, 1}


def test_a_model_with_too_many_outcomes_is_refused():
    levels = tuple(map(str, range(100)))
    variables = tuple(Variable(name, levels, (f"last {name}",)) for name in "abcde")
    structure = replace(OPERATOR, variables=variables, rewards=())
    with pytest.raises(ValueError, match="too large to solve"):
        solve(random_parameters(structure, np.random.default_rng(0)).into(structure))
