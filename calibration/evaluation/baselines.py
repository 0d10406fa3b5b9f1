"""The thesis's directly fitted policies (4.5.1, 4.7.1): regressions that know of no reward.

Where the thesis has an L1 penalty these have a slight ridge, which only settles collinear inputs.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from calibration.evaluation.policies import Policy, beliefs, curvatures
from calibration.motion import step_matrices
from calibration.preparation.runs import last_true
from calibration.preparation.snippets import ANGLE, CURVATURE, HEADING, OFFSET, Snippet
from cython_core.arrays import Flags, Floats
from cython_core.planner import STEP_S
from edge.profile import Profile

_RIDGE = 1e-6
_NEAR_POINT_M = 2.0
_HALF_LANE_M = 1.8


class LinearBaseline:
    """DPE1: steering linear in the state, and the odds of a switch log-linear in the duration."""

    def __init__(self, snippets: Sequence[Snippet], profile: Profile) -> None:
        self.profile = profile
        steered = [(part, part.state) for part in snippets if part.state is not None]
        self.gains, self.variance = (
            np.zeros(len(self._steering_inputs(snippets[0], np.zeros((len(snippets[0]), 4))).T)),
            0.0,
        )
        if steered:
            inputs = np.vstack(
                [self._steering_inputs(p, self._seen(p, state))[:-1] for p, state in steered]
            )
            rates = np.concatenate([np.diff(state[:, ANGLE]) / STEP_S for _, state in steered])
            self.gains = _regress(inputs, rates)
            self.variance = float(np.mean((rates - inputs @ self.gains) ** 2))
        self.odds = _logistic(
            np.vstack(
                [self._gaze_inputs(p)[np.arange(len(p)), p.glance_age][:-1] for p in snippets]
            ),
            np.concatenate([np.diff(part.away) for part in snippets]),
        )

    def policy(self, snippet: Snippet) -> Policy:
        """Steering is taken to first order about the lane's centre."""
        centre = np.zeros((len(snippet), 4))
        centre[:, CURVATURE] = curvatures(snippet)
        steer = self._steering_inputs(snippet, centre) @ self.gains
        slopes = [
            (self._steering_inputs(snippet, centre + 1e-4 * axis) @ self.gains - steer) / 1e-4
            for axis in np.eye(4)[:CURVATURE]
        ]
        return Policy(
            np.column_stack([*slopes, steer]),
            np.full(len(snippet), self.variance),
            expit(self._gaze_inputs(snippet) @ self.odds),
            beliefs(self.profile, snippet),
        )

    def _seen(self, snippet: Snippet, state: Floats) -> Floats:
        return state

    def _steering_inputs(self, snippet: Snippet, state: Floats) -> Floats:
        lateral_speed = snippet.speed_mps * state[:, HEADING]
        return np.column_stack([state[:, :CURVATURE], lateral_speed, np.ones(len(state))])

    def _gaze_inputs(self, snippet: Snippet) -> Floats:
        """By step and eyes-off duration."""
        age = np.arange(len(snippet) + snippet.first_age, dtype=float)
        return np.broadcast_to(
            np.column_stack([age == 0, age > 0, age]), (len(snippet), len(age), 3)
        )


class TwoPointBaseline(LinearBaseline):
    """DPE2: steering by a near and a far point, and looking back by the belief's covariance."""

    def _seen(self, snippet: Snippet, state: Floats) -> Floats:
        """While away, the driver reckons on from the last look at the road."""
        steps = step_matrices(snippet.speed_mps, state[:, CURVATURE], self.profile.steer_gain)[:-1]
        inputs = [state[:-1, :3], np.ones(len(steps)), np.diff(state[:, ANGLE]) / STEP_S]
        pushes = state[1:, :2] - np.einsum("tij,tj->ti", steps[:, :2], np.column_stack(inputs))
        last_look = np.maximum(last_true(~snippet.away), 0)

        def since_last_look(changes: Floats) -> Floats:
            total = np.append(0, np.cumsum(changes))
            return np.asarray(total - total[last_look])

        heading_error = since_last_look(pushes[:, HEADING])
        drift = pushes[:, OFFSET] + steps[:, OFFSET, HEADING] * heading_error[:-1]
        return state - np.column_stack([since_last_look(drift), heading_error, 0 * state[:, 2:]])

    def _steering_inputs(self, snippet: Snippet, state: Floats) -> Floats:
        offset, heading, angle, curvature = state.T
        side = np.where(curvature < 0, -1, 1)
        to_inner_line = np.fmax(_HALF_LANE_M - side * offset, 0)
        far = side * np.arccos(1 / (1 + abs(curvature) * to_inner_line))
        return np.column_stack([-np.arctan(offset / _NEAR_POINT_M) - heading, far - heading, angle])

    def _gaze_inputs(self, snippet: Snippet) -> Floats:
        sides, belief = super()._gaze_inputs(snippet)[..., :2], beliefs(self.profile, snippet)
        return np.concatenate([sides, belief * sides[..., 1:]], axis=-1)


def _scales(inputs: Floats) -> Floats:
    return np.asarray(np.sqrt(np.mean(inputs**2, axis=0)) + 1e-30)


def _regress(inputs: Floats, targets: Floats) -> Floats:
    scales = _scales(inputs)
    scaled = inputs / scales
    gram = scaled.T @ scaled + _RIDGE * len(inputs) * np.eye(len(scales))
    return np.asarray(np.linalg.solve(gram, scaled.T @ targets) / scales)


def _logistic(inputs: Floats, outcomes: Flags) -> Floats:
    scales = _scales(inputs)
    signed = inputs / scales * np.where(outcomes, 1, -1)[:, None]

    def loss(weights: Floats) -> tuple[float, Floats]:
        margins = signed @ weights
        value = _RIDGE * weights @ weights / 2 - log_expit(margins).mean()
        return float(value), _RIDGE * weights - expit(-margins) @ signed / len(signed)

    found = minimize(loss, np.zeros(len(scales)), jac=True, method="BFGS", options={"gtol": 1e-7})
    return np.asarray(found.x / scales)
