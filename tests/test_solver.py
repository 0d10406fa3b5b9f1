import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cython_core.parameters import ModelParameters, ProcessVariance, Reward, SensorVariance
from cython_core.solver import Solver, SolverError
from edge.profile import load_profile
from tests.reference_solver import Reference


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


def log_uniform(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp)


def cost(low, high):
    return log_uniform(low, high).map(lambda size: -size)


variance = st.sampled_from([0, math.inf]) | log_uniform(1e-4, 10)
parameter_sets = st.builds(
    ModelParameters,
    log_uniform(0.005, 0.06),
    st.builds(
        Reward,
        cost(0.1, 50),
        cost(1, 100),
        cost(1, 30),
        cost(3, 300),
        st.floats(0, 0.5),
        cost(0.02, 8),
    ),
    st.builds(ProcessVariance, st.just(1e-4), st.just(1e-4), log_uniform(1e-6, 1e-4)),
    st.builds(SensorVariance, st.just(0) | log_uniform(1e-4, 0.1), st.sampled_from([0, 1e-3])),
    st.builds(SensorVariance, variance, variance),
)
situations = st.tuples(st.just(0) | st.floats(0, 70), st.floats(-10, 10), st.floats(-0.01, 0.01))


@settings(max_examples=40)
@given(parameter_sets, situations, st.integers(1, 50), st.sampled_from([0, 1, 30]))
def test_agrees_with_the_dense_reference(parameters, situation, horizon, eyes_off_ticks):
    solution = Solver(parameters, horizon).solution(*situation, eyes_off_ticks)
    reference = Reference(parameters, *situation, horizon)
    keep, switch = reference.by_recursion(eyes_off_ticks, np.logaddexp)
    assert solution.srmce_switch_probability == close(np.exp(switch - np.logaddexp(keep, switch)))
    keep, switch = reference.by_recursion(eyes_off_ticks, max)
    assert solution.sropt_switch_advantage == close(switch - keep)
    assert solution.steering_feedback == close(reference.feedback)
    assert solution.steering_feedforward == close(reference.feedforward)
    assert solution.steering_variance == close(reference.steering_variance)


@settings(max_examples=15)
@given(parameter_sets, situations, st.sampled_from([0, 5]))
def test_agrees_with_trying_every_gaze_sequence(parameters, situation, eyes_off_ticks):
    solution = Solver(parameters, 6).solution(*situation, eyes_off_ticks)
    keep, switch = Reference(parameters, *situation, 6).by_brute_force(eyes_off_ticks)
    share = np.exp(np.logaddexp.reduce(switch) - np.logaddexp.reduce(keep + switch))
    assert solution.srmce_switch_probability == close(share)
    assert solution.sropt_switch_advantage == close(max(switch) - max(keep))


def test_at_a_standstill_the_gaze_is_a_plain_two_state_chain():
    profile = load_profile("thesis")
    switch, away = math.exp(profile.reward.switch), math.exp(profile.reward.off_road)
    step = np.array([[1, switch], [away * switch, away]])
    road_value, away_value = np.linalg.matrix_power(step, 50) @ [1, 1]
    expected = switch * road_value / (switch * road_value + away_value)
    assert Solver(profile).solution(0, 0, 0, 10).srmce_switch_probability == close(expected)


def test_a_driver_who_senses_no_heading_infers_it_from_the_offset():
    profile = replace(load_profile("thesis"), on_road_variance=SensorVariance(0.01, math.inf))
    belief = Reference(profile, 20, 0, 0, 1).start(0)
    assert Solver(profile).belief(20) == pytest.approx([belief[0, 0], belief[0, 2], belief[2, 2]])
    assert 0 < Solver(profile).solution(0, 2, 0, 5).srmce_switch_probability < 1


@pytest.mark.parametrize("off_road", [-100, 0, 100])
@pytest.mark.parametrize("switch", [-100, 0])
@pytest.mark.parametrize("noise", [0, 1e3])
def test_the_corners_of_the_parameter_range_solve(off_road, switch, noise):
    parameters = ModelParameters(
        0.02,
        Reward(-1e3, -1e3, 0, -1e-3, off_road, switch),
        ProcessVariance(noise, noise, noise),
        SensorVariance(0, 0),
        SensorVariance(math.inf, math.inf),
    )
    assert 0 <= Solver(parameters, 600).solution(70, -10, 0, 500).srmce_switch_probability <= 1


@pytest.mark.parametrize("situation", [(math.nan, 0, 0.02), (-1, 0, 0.02), (9, math.inf, 0.02)])
def test_a_bad_situation_has_a_named_status(situation):
    with pytest.raises(SolverError, match="invalid input"):
        Solver(load_profile()).return_probability(*situation, (0, 0, 0))


def test_a_belief_of_nan_has_a_named_status():
    with pytest.raises(SolverError, match="not finite"):
        Solver(load_profile()).return_probability(20, 0, 0.02, (math.nan, 0, 0))


def test_solves_the_shared_cases(eyesup, shared):
    path = shared / "reference" / "solver-cases.json"
    expected = [case["expected"] for case in json.loads(path.read_text())]
    assert eyesup.json("solve", path) == [
        {key: close(value) for key, value in case.items()} for case in expected
    ]
    key = "srmce_switch_probability"
    assert eyesup.json("solve", path, "--tables") == [
        {key: pytest.approx(case[key], abs=1e-3)} for case in expected
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("{}", "expected a list"),
        ("[" * 100_000, "nested too deeply"),
        ('[{"speed_mps": 9}, {"speed": 9}]', "case 2: speed: unknown key"),
        ('[{"speed_mps": null}]', "case 1: speed_mps is inf"),
        ('[{"speed_mps": 9, "horizon": 1000000}]', "horizon is 1000000, but must be from 1"),
        ('[{"speed_mps": 9, "parameters": {"reward": {"offset": 1}}}]', "reward: offset is 1"),
    ],
    ids=lambda text: text[:20],
)
def test_solve_names_the_cause_of_a_bad_case(eyesup, tmp_path, text, message):
    (tmp_path / "cases.json").write_text(text)
    assert message in eyesup.refusal("solve", tmp_path / "cases.json")


@pytest.mark.parametrize(
    ("profile", "expected_s"),
    [
        ("test-track", [3.00, 2.00, 1.32, 1.04, 0.76, 0.68]),
        ("motorway", [10.20, 5.68, 3.68, 2.72, 2.08, 1.84]),
    ],
)
def test_thresholds_are_the_published_ones(eyesup, profile, expected_s):
    speeds = ["20", "40", "60", "80", "110", "130"]
    thresholds_s = eyesup.json("thresholds", "--profile", profile, "--speeds", ",".join(speeds))
    assert thresholds_s == dict(zip(speeds, expected_s, strict=True))


def test_a_threshold_that_is_never_reached_is_null(eyesup, tmp_path):
    (tmp_path / "idle.toml").write_text("[reward]\noff_road = 20\nswitch = -20")
    assert eyesup.json("thresholds", "--profile", tmp_path / "idle.toml", "--speeds", 0) == {
        "0": None
    }
    assert "expected km/h" in eyesup.refusal("thresholds", "--speeds", "20,fast")
