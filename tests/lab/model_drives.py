"""Drives drawn from the driver model itself, as in thesis 4.5, with no noise in the recording."""

from dataclasses import replace

import numpy as np

from calibration.evaluation.policies import Predictor, curvatures
from calibration.motion import as_matrices, step_matrices
from calibration.preparation.snippets import Snippet
from cython_core.arrays import Floats
from cython_core.planner import STEP_S


def road(
    speed_mps: float,
    curvature_per_m: float = 0,
    seconds: float = 7,
    acceleration_mps2: float = 0,
    display: str = "",
) -> Snippet:
    """A road to drive, from the lane's centre with the wheel straight and the gaze ahead."""
    times_s = np.arange(round(seconds / STEP_S) + 1) * STEP_S
    return Snippet(
        drive="",
        source="",
        display=display,
        speed_mps=np.fmax(speed_mps + acceleration_mps2 * times_s, 0),
        acceleration_mps2=np.full(len(times_s), float(acceleration_mps2)),
        away=np.zeros(len(times_s), bool),
        first_age=0,
        state=np.tile([0.0, 0, 0, curvature_per_m], (len(times_s), 1)),
    )


def model_drives(
    driver: Predictor, road: Snippet, count: int, random: np.random.Generator
) -> list[Snippet]:
    """`count` drives along one road, each from its first state."""
    policy, noise = driver.policy(road), driver.profile.process_variance
    process = np.array([noise.offset, noise.heading]) + 1e-20
    curvature = curvatures(road)
    steps = step_matrices(road.speed_mps, curvature, driver.profile.steer_gain)
    age = np.full(count, road.first_age)
    belief = as_matrices(policy.beliefs[0, age])
    error = _normal(belief, random)
    states, away = np.zeros((count, len(road), 4)), np.zeros((count, len(road)), bool)
    states[:, 0, :3] = 0 if road.state is None else road.state[0, :3]
    states[..., 3], away[:, 0] = curvature, age > 0
    for t, step in enumerate(steps[:-1]):
        state = np.column_stack([states[:, t, :3], np.ones(count)])
        rate = state @ policy.gains[t] - error @ policy.gains[t, :2]
        rate += random.normal(0, np.sqrt(policy.variance[t]), count)
        push = random.normal(0, np.sqrt(process), (count, 2))
        states[:, t + 1, :3] = np.column_stack([state, rate]) @ step.T
        states[:, t + 1, :2] += push
        away[:, t + 1] = away[:, t] ^ (random.random(count) < policy.switch[t, age])
        age = (age + 1) * away[:, t + 1]
        # Whatever takes the belief from `predicted` to `belief` leaves this much of the error.
        predicted = step[:2, :2] @ belief @ step[:2, :2].T + np.diag(process)
        belief = as_matrices(policy.beliefs[t + 1, age])
        left = belief @ np.linalg.inv(predicted)
        error = np.einsum("nij,nj->ni", left, error @ step[:2, :2].T + push)
        error += _normal(belief - left @ belief, random)
    name = f"{random.integers(2**32):08x}"
    return [replace(road, drive=f"{name}-{i}", away=away[i], state=states[i]) for i in range(count)]


def _normal(covariances: Floats, random: np.random.Generator) -> Floats:
    """One draw for each 2x2 covariance, singular or not."""
    first, second = random.normal(size=(2, len(covariances)))
    offset_sd = np.sqrt(np.fmax(covariances[:, 0, 0], 1e-24))
    shared = covariances[:, 0, 1] / offset_sd
    own = np.sqrt(np.fmax(covariances[:, 1, 1] - shared**2, 0))
    return np.column_stack([offset_sd * first, shared * first + own * second])
