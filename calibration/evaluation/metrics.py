"""The thesis's SE, NLL and KL, from moments instead of sampled drives."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from calibration.evaluation.policies import Policy, Predictor
from calibration.motion import as_matrices, step_matrices
from calibration.preparation.snippets import CURVATURE, Snippet
from cython_core.arrays import Floats
from cython_core.parameters import ModelParameters

_LEAST_SHARE = 1e-9
# Keeps the first steps' covariances invertible: 1 mm, and 0.1 mrad of heading and of steering.
_RESOLUTION = np.diag([1e-6, 1e-8, 1e-8])


class Scores(NamedTuple):
    """Lower is better. The first two are medians over snippets, and NaN without steering."""

    se: float
    """The expected squared error of the predicted offset, in m²."""
    nll: float
    """The negative log-density of offset, heading and angle, per step."""
    kl: float
    """From the observed distribution of the eyes-off duration to the predicted one."""


class Forecast(NamedTuple):
    """For steps 0..T, from the first step's state and the road alone."""

    occupancy: Floats
    """The chance of each eyes-off duration."""
    mean: Floats
    covariance: Floats


def score(predictor: Predictor, snippets: Sequence[Snippet]) -> Scores:
    size = max(len(snippet) + snippet.first_age for snippet in snippets)
    observed, predicted, errors = np.zeros(size), np.zeros(size), []
    for _, (first, *others) in groupby(sorted(snippets, key=_situation), _situation):
        ahead = forecast(predictor.policy(first), first, predictor.profile)
        for snippet in (first, *others):
            observed += np.bincount(snippet.glance_age[1:], minlength=size)
            predicted[: ahead.occupancy.shape[1]] += ahead.occupancy[1:].sum(axis=0)
            if snippet.state is not None:
                errors.append(_errors(ahead, snippet.state))
    seen = observed > 0
    shares, expected = observed[seen] / observed.sum(), predicted[seen] / predicted.sum()
    kl = shares @ np.log(shares / np.fmax(expected, _LEAST_SHARE))
    se, nll = np.median(errors, axis=0) if errors else (np.nan, np.nan)
    return Scores(float(se), float(nll), float(kl))


def forecast(policy: Policy, snippet: Snippet, car: ModelParameters) -> Forecast:
    occupancy = np.zeros_like(policy.switch)
    occupancy[0, snippet.first_age] = 1
    for before, after, switch in zip(occupancy, occupancy[1:], policy.switch, strict=False):
        switching = before * switch
        after[1:] = (before - switching)[:-1]
        after[0], after[1] = after[1] + switching[1:].sum(), switching[0]
    if snippet.state is None:
        return Forecast(occupancy, np.empty((0, 3)), np.empty((0, 3, 3)))
    belief = as_matrices(np.einsum("td,tdk->tk", occupancy, policy.beliefs))
    return Forecast(occupancy, *_moments(policy, snippet.speed_mps, snippet.state, belief, car))


def _situation(snippet: Snippet) -> tuple[str, tuple[int, bytes, bytes], bytes, bytes]:
    """All that a forecast depends on."""
    begun = b"" if snippet.state is None else snippet.state[0].tobytes()
    return snippet.display, snippet.road, snippet.acceleration_mps2.tobytes(), begun


def _moments(
    policy: Policy, speed_mps: Floats, state: Floats, belief: Floats, car: ModelParameters
) -> tuple[Floats, Floats]:
    """Carry the state with the driver's error in it. Glances enter through the mean belief.

    That is exact but for the fading of the first step's error, which is taken at its mean rate.
    """
    steps = step_matrices(speed_mps, state[:, CURVATURE], car.steer_gain)[:-1]
    steer, moved = steps[..., 4:], steps[:, :2, :2]
    closed = steps[..., :4] + steer * policy.gains[:-1, None]
    process = np.diag([car.process_variance.offset, car.process_variance.heading]) + 1e-20 * np.eye(
        2
    )
    left = belief[1:] @ np.linalg.inv(moved @ belief[:-1] @ moved.swapaxes(1, 2) + process)
    loops, added = np.zeros((2, len(steps), 5, 5))
    loops[:, :3, :3], loops[:, 3:, 3:] = closed[..., :3], left @ moved
    loops[:, :3, 3:] = -steer * policy.gains[:-1, None, :2]
    added[:, :3, :3] = steer * steer.swapaxes(1, 2) * policy.variance[:-1, None, None]
    added[:, :2, :2] += process
    added[:, 3:, :2], added[:, :2, 3:] = left @ process, process @ left.swapaxes(1, 2)
    mean, covariance = np.ones((len(state), 4)), np.zeros((len(state), 5, 5))
    mean[0, :3] = state[0, :3]
    for t, loop in enumerate(loops):
        covariance[t, 3:, 3:] = belief[t]
        mean[t + 1, :3], covariance[t + 1] = (
            closed[t] @ mean[t],
            loop @ covariance[t] @ loop.T + added[t],
        )
    return mean[:, :3], covariance[:, :3, :3]


def _errors(ahead: Forecast, state: Floats) -> tuple[float, float]:
    miss, covariance = (state[:, :3] - ahead.mean)[1:], ahead.covariance[1:] + _RESOLUTION
    se = np.mean(miss[:, 0] ** 2 + ahead.covariance[1:, 0, 0])
    distance = np.sum(miss * np.linalg.solve(covariance, miss[..., None])[..., 0], axis=1)
    return float(se), float(np.mean(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2)
