"""STRopt and the general side task, against brute force, the car's solver and the shared cases."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from cython_core.parameters import ModelParameters, Reward, SensorVariance
from cython_core.planner import Driver
from cython_core.side_task import SideTask, simple_task, solve_side_task, typing_task
from cython_core.solver import Solver, SolverError
from cython_core.stropt import best_sequence, gain_over_holding
from edge.profile import load_profile
from firmware_bridge.settings import from_table

SENSING = [(0, 0), (0.05, 1e-4), (0.64, 0.01), (0, 0.01), (0.3, np.inf)]


def restless_driver(seed):
    """Rewards under which the gaze switches within a short horizon."""
    random = np.random.default_rng(seed)
    base = load_profile("thesis")
    weights = -np.array([100, 60, 10, 2]) * random.lognormal(0, 0.7, 4)
    return replace(
        base,
        reward=Reward(*weights, random.uniform(0.01, 0.3), -random.uniform(0.002, 0.05)),
        process_variance=replace(base.process_variance, heading=3e-5),
        on_road_variance=SensorVariance(*SENSING[seed % 5]),
        off_road_variance=SensorVariance(*[(np.inf, np.inf), (9, 0.5)][seed % 2]),
    )


def every_return(parameters, speeds, eyes_off_ticks):
    driver, reward = Driver(parameters), parameters.reward
    beliefs = np.array([Solver(parameters).belief(speeds[0], eyes_off_ticks)])
    returns, away = np.zeros(1), np.array([eyes_off_ticks > 0])
    for speed, weights in zip(speeds, driver.belief_rewards(speeds)[1:], strict=False):
        beliefs = np.vstack([driver.stepped(beliefs, speed, gaze) for gaze in (False, True)])
        before, away = np.tile(away, 2), np.repeat([False, True], len(away))
        returns = np.tile(returns, 2) + beliefs @ weights
        returns += reward.off_road * away + reward.switch * (away != before)
    return returns


@pytest.mark.parametrize("seed", range(20))
def test_stropt_finds_the_best_of_all_sequences(seed):
    parameters, speeds, ticks = restless_driver(seed), np.linspace(15, 18, 17), seed % 3 * 4
    returns = every_return(parameters, speeds, ticks)
    search = best_sequence(parameters, speeds, ticks)
    assert search.best_return == pytest.approx(returns.max(), abs=1e-9)
    assert returns[search.away[1:] @ (1 << np.arange(16))] == pytest.approx(returns.max(), abs=1e-9)
    assert search.holding_return == pytest.approx(returns[-1 if ticks else 0])


def test_stropt_meets_the_shared_cases(shared):
    cases = json.loads(
        (shared / "reference/solver-cases.json").read_text().replace("null", "1e999")
    )
    cases = [case for case in cases if case.get("stropt")]
    assert len(cases) == 8
    for case in cases:
        gain = gain_over_holding(
            from_table(ModelParameters, case["parameters"], "case"),
            *(case[key] for key in ("speed_mps", "acceleration_mps2", "horizon", "eyes_off_ticks")),
        )
        expected = case["expected"]["stropt_gain_over_holding"]
        assert gain == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_stropt_takes_a_standstill_and_refuses_an_endless_horizon():
    thesis = load_profile("thesis")
    assert gain_over_holding(thesis, 0, 0, 76) == pytest.approx(76 * 0.07 - 3.5)
    with pytest.raises(SolverError, match="horizon"):
        gain_over_holding(thesis, 20, 0, 5000)


@pytest.mark.parametrize(("name", "ticks"), list(product(["motorway", "test-track"], [0, 1, 40])))
def test_the_simple_task_is_the_cars_model(name, ticks):
    profile, speeds = load_profile(name), 20 - 0.04 * np.arange(51)
    task = simple_task(profile.reward.off_road)
    car = Solver(profile).solution(20, -1, eyes_off_ticks=ticks)
    soft = solve_side_task(profile, task, speeds, ticks).switch_probability
    hard = solve_side_task(profile, task, speeds, ticks, soft=False).switch_probability
    assert soft[0, ticks, 0] == pytest.approx(car.srmce_switch_probability, rel=1e-9)
    assert hard[0, ticks, 0] == (car.sropt_switch_advantage > 0)


@pytest.mark.parametrize("soft", [True, False])
def test_a_random_task_has_the_value_of_a_plain_recursion(soft):
    random, parameters, speeds = np.random.default_rng(1), restless_driver(1), np.full(4, 20.0)
    task = SideTask(random.dirichlet(np.ones(3), (2, 2, 3, 2)), random.normal(size=(2, 3, 2)))
    driver = Driver(parameters)
    beliefs, weights = driver.beliefs(speeds, 6), driver.belief_rewards(speeds)

    def value(step, age, state):
        if step == len(speeds):
            return 0
        away, q = int(age > 0), []
        for switch, action in product((0, 1), (0, 1)):
            later = [value(step + 1, (age + 1) * (away != switch), i) for i in range(3)]
            earned = task.reward[away, state, action] + switch * parameters.reward.switch
            q.append(earned + task.transition[away, switch, state, action] @ later)
        return beliefs[step, age] @ weights[step] + (np.logaddexp.reduce(q) if soft else max(q))

    solved = solve_side_task(parameters, task, speeds, 2, soft).value
    assert [solved[0, 0, 1], solved[0, 2, 2]] == pytest.approx([value(0, 0, 1), value(0, 2, 2)])


def test_a_typist_presses_the_memorised_key_and_looks_away_for_an_unread_number():
    profile = load_profile("test-track")
    solution = solve_side_task(profile, typing_task(stake=5), np.full(101, 20.0), 20)
    finished_and_memorised = 3
    keys = solution.policy[0, 0].sum(axis=1)
    assert keys[finished_and_memorised, 0] > 0.99
    assert keys[4 + finished_and_memorised, 1] > 0.99
    assert keys[2, 0] == pytest.approx(0.5)
    unread, read = solution.switch_probability[0, 0, :2]
    assert unread > 2 * read


def test_a_task_whose_transitions_do_not_sum_to_one_is_refused():
    with pytest.raises(ValueError, match="distribution"):
        SideTask(np.full((2, 2, 1, 1, 1), 0.9), np.zeros((2, 1, 1)))
