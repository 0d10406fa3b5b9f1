"""A driver's way of steering and glancing along one snippet's road, in one form for all models."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from calibration.fitting.coordinates import sensing
from calibration.fitting.nodes import blend
from calibration.preparation.snippets import CURVATURE, Snippet
from cython_core.arrays import Floats
from cython_core.losses import receding_gaze_losses
from cython_core.planner import STEP_S, Driver
from cython_core.side_task import simple_task, solve_side_task
from edge.profile import Profile

CAR_HORIZON = 50


class Policy(NamedTuple):
    """Rows are steps 0..T. Columns of `switch` and `beliefs` are eyes-off durations from 0."""

    gains: Floats
    """The steering rate is these four times (estimated offset, heading, angle, 1), plus noise."""
    variance: Floats
    switch: Floats
    beliefs: Floats


class Predictor(Protocol):
    @property
    def profile(self) -> Profile:
        """The car, and the driver's senses."""

    def policy(self, snippet: Snippet) -> Policy: ...


@dataclass(frozen=True)
class RationalDriver:
    """The model's driver: SRMCE, or SRopt if not `soft`."""

    profile: Profile
    receding: bool = True
    soft: bool = True
    noise_ratio: float = 1.0

    def policy(self, snippet: Snippet) -> Policy:
        parameters = at_display(self.profile, snippet.display)
        driver, curvature = Driver(parameters, self.soft), curvatures(snippet)
        if self.receding:
            steering, switch = _receding(driver, snippet, self.soft)
            steering[:, 3] *= curvature
        else:
            steering = driver.policies(snippet.speed_mps, curvature)
            task = simple_task(parameters.reward.off_road)
            solved = solve_side_task(
                parameters, task, snippet.speed_mps, snippet.first_age, self.soft
            )
            switch = solved.switch_probability[..., 0]
        variance = -0.5 * self.soft * self.noise_ratio / steering[:, 4]
        return Policy(steering[:, :4], variance, switch, beliefs(self.profile, snippet))


def at_display(profile: Profile, display: str) -> Profile:
    return replace(profile, off_road_variance=sensing(profile, display))


def curvatures(snippet: Snippet) -> Floats:
    return np.zeros(len(snippet)) if snippet.state is None else snippet.state[:, CURVATURE]


def beliefs(profile: Profile, snippet: Snippet) -> Floats:
    driver = Driver(at_display(profile, snippet.display))
    return driver.beliefs(snippet.speed_mps, len(snippet) + snippet.first_age - 1)


def gaze_switches(driver: Driver, nodes: Floats, durations: int, soft: bool = True) -> Floats:
    """The chance of a switch at each (speed, acceleration), for eyes-off durations from 0."""
    losses = receding_gaze_losses(driver, nodes, np.arange(len(nodes) + 1) * durations)[0][:, 1]
    return np.asarray(np.exp(-losses) if soft else losses == 0, float).reshape(-1, durations)


def _receding(driver: Driver, snippet: Snippet, soft: bool) -> tuple[Floats, Floats]:
    nodes, corners, shares = blend(snippet.speed_mps, snippet.acceleration_mps2)
    ahead_s, unit_curvature = np.arange(CAR_HORIZON + 1) * STEP_S, np.ones(CAR_HORIZON + 1)
    steering = [driver.policies(np.fmax(v + a * ahead_s, 0), unit_curvature)[0] for v, a in nodes]
    weights = np.zeros((len(snippet), len(nodes)))
    np.add.at(weights, (np.arange(len(snippet))[:, None], corners), shares)
    switch = weights @ gaze_switches(driver, nodes, len(snippet) + snippet.first_age, soft)
    return weights @ steering, switch
