"""The objective's variants: gradients against differences, and values against plain references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from calibration.evaluation.policies import RationalDriver
from calibration.fitting.objective import Objective, Variant
from calibration.motion import as_matrices, step_matrices
from calibration.workers import Workers
from cython_core.losses import GazeLoss, SteeringLoss
from cython_core.parameters import SensorVariance
from cython_core.solver import Solver
from edge.profile import load_profile
from tests.lab.model_drives import model_drives, road

PROFILE = replace(
    load_profile("test-track"),
    on_road_variance=SensorVariance(0.02, 1e-4),
    displays={"high": SensorVariance(0.5, 2e-3), "low": SensorVariance(4, 0.05)},
)
VARIANTS = [
    Variant(steering, gaze, soft, receding)
    for steering, gaze, soft, receding in [
        (SteeringLoss.LIKELIHOOD, GazeLoss.RESTRICTED, True, True),
        (SteeringLoss.LIKELIHOOD, GazeLoss.RESTRICTED, True, False),
        (SteeringLoss.LIKELIHOOD, GazeLoss.IGNORED, True, True),
        (SteeringLoss.LIKELIHOOD, GazeLoss.IGNORED, True, False),
        (SteeringLoss.REGRET, GazeLoss.RESTRICTED, True, True),
        (SteeringLoss.REGRET, GazeLoss.RESTRICTED, True, False),
        (SteeringLoss.REGRET, GazeLoss.RESTRICTED, False, True),
        (SteeringLoss.GAP, GazeLoss.RESTRICTED, True, False),
        (SteeringLoss.GAP, GazeLoss.RESTRICTED, False, False),
        (SteeringLoss.GAP, GazeLoss.UNRESTRICTED, False, False),
    ]
]


@pytest.fixture(scope="module")
def snippets():
    """Short parts of drives, some of which start in mid-glance and one of which has no lane."""
    random, driver = np.random.default_rng(0), RationalDriver(PROFILE)
    drives = model_drives(driver, road(25, 1e-3, 4, -0.7, "high"), 3, random)
    drives += model_drives(driver, road(12, -2e-3, 4, 0.4, "low"), 3, random)
    parts = [part for drive in drives for part in drive.cut(1.4)]
    assert any(part.first_age > 3 for part in parts)
    return [*parts, replace(parts[0], state=None)]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_gradient_matches_central_differences(snippets, variant):
    eager = replace(PROFILE.reward, off_road=0.06, switch=-0.05)
    start = PROFILE if variant.soft else replace(PROFILE, reward=eager)
    if variant.gaze == GazeLoss.UNRESTRICTED:
        snippets = [snippet.part(0, 14) for snippet in snippets[1::4]]
    objective = Objective(snippets, start, variant)
    anchor = objective.coordinates.origin
    point = anchor + np.random.default_rng(1).uniform(-0.04, 0.04, len(anchor))
    differences = [
        (objective(point + step, anchor)[0] - objective(point - step, anchor)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(point))
    ]
    gradient = objective(point, anchor)[1]
    assert gradient == pytest.approx(differences, rel=1e-5, abs=1e-5)
    assert abs(gradient[-4:]).min() > 1e-5


def loss(snippets, variant):
    objective = Objective(snippets, PROFILE, variant)
    return objective(objective.coordinates.origin)[0]


def test_the_steering_likelihood_is_that_of_the_dense_joint_gaussian(snippets):
    snippet = max(snippets, key=lambda part: np.diff(part.away).sum() + (part.first_age > 0))
    policy, count = RationalDriver(PROFILE, receding=False).policy(snippet), len(snippet) - 1
    steps = step_matrices(snippet.speed_mps, snippet.state[:, 3], PROFILE.steer_gain)
    beliefs = as_matrices(policy.beliefs[np.arange(len(snippet)), snippet.glance_age])
    process = np.diag([PROFILE.process_variance.offset, PROFILE.process_variance.heading])
    # The driver's error is mean + mixing @ noises, each noise with its block of `noise`.
    mean, mixing, noise = np.zeros(2), np.eye(2, 2 * count + 2), np.zeros((2 * count + 2,) * 2)
    noise[:2, :2], residuals, loadings = beliefs[0], [], []
    for t in range(count):
        rate = (snippet.state[t + 1, 2] - snippet.state[t, 2]) / 0.04
        state, moved = np.r_[snippet.state[t, :3], 1], steps[t, :2, :2]
        residuals.append(rate - policy.gains[t] @ state + policy.gains[t, :2] @ mean)
        loadings.append(policy.gains[t, :2] @ mixing)
        left = beliefs[t + 1] @ np.linalg.inv(moved @ beliefs[t] @ moved.T + process)
        push = snippet.state[t + 1, :2] - steps[t, :2] @ np.r_[state, rate]
        mean, mixing = left @ (moved @ mean + push), left @ moved @ mixing
        block = slice(2 * t + 2, 2 * t + 4)
        mixing[:, block], noise[block, block] = np.eye(2), beliefs[t + 1] - left @ beliefs[t + 1]
    covariance = np.array(loadings) @ noise @ np.array(loadings).T + np.diag(policy.variance[:-1])
    expected = -multivariate_normal(cov=covariance).logpdf(residuals)
    assert loss([snippet], VARIANTS[3]) == pytest.approx(expected, rel=1e-9)


def gaze_loss(snippets, switch_probability):
    total = 0
    for snippet in snippets:
        for t, switched in enumerate(np.diff(snippet.away)):
            chance = switch_probability(snippet, t, snippet.glance_age[t])
            total -= np.log(chance if switched else 1 - chance)
    return total


def test_the_gaze_likelihood_is_the_product_of_each_steps_choice(snippets):
    blind = [replace(snippet, state=None) for snippet in snippets[:6]]
    driver = RationalDriver(PROFILE, receding=False)
    switch = {id(snippet): driver.policy(snippet).switch for snippet in blind}
    expected = gaze_loss(blind, lambda snippet, t, age: switch[id(snippet)][t, age])
    assert loss(blind, VARIANTS[1]) == pytest.approx(expected, rel=1e-9)


def test_the_receding_gaze_likelihood_follows_the_cars_solver(snippets):
    blind = [replace(snippet, state=None, display="") for snippet in snippets]
    solver = Solver(PROFILE)

    def in_the_car(snippet, t, age):
        situation = snippet.speed_mps[t], snippet.acceleration_mps2[t]
        return solver.solution(*situation, eyes_off_ticks=age).srmce_switch_probability

    assert loss(blind, VARIANTS[0]) == pytest.approx(gaze_loss(blind, in_the_car), rel=1e-3)


@pytest.mark.parametrize("variant", VARIANTS[:2], ids=str)
def test_sharing_the_work_changes_nothing(snippets, variant):
    alone, shared = (Objective(snippets * 40, PROFILE, variant, Workers(n)) for n in (1, 3))
    point = alone.coordinates.origin
    for one, other in zip(alone.at([point]), shared.at([point]), strict=True):
        assert one == pytest.approx(other, rel=1e-9)
