"""Objective plus gradient for each data step, beside the `lqg` package's, compiled by JAX.

pip install lqg; python -m tests.benchmarks.calibration_speed

Both take the same lane-keeping drives, pinned to one core. `lqg` has the easier job: it knows of
no glances, and every drive shares one speed and so one set of gains and covariances.
"""

import os
import time

import numpy as np

from calibration.evaluation.policies import RationalDriver
from calibration.fitting.methods import VARIANTS
from calibration.fitting.objective import Objective
from calibration.motion import step_matrices
from tests.lab.model_drives import model_drives, road
from tests.lab.studies import DISPLAYS, WITH_DISPLAYS

DRIVES, SECONDS, ROUNDS = 585, 25, 7
SPEED_MPS = 25.0


def varied_drives():
    """Each display on 13 roads, from 50 to 130 km/h."""
    random, driver = np.random.default_rng(0), RationalDriver(WITH_DISPLAYS)
    roads = [
        road(speed_mps, 0, SECONDS, random.uniform(-0.15, 0.15), display)
        for display in DISPLAYS
        for speed_mps in np.linspace(14, 36, 13)
    ]
    return [one for r in roads for one in model_drives(driver, r, DRIVES // len(roads), random)]


def ours(drives):
    objective = Objective(drives, WITH_DISPLAYS, VARIANTS["exact"])
    return lambda: objective(objective.coordinates.origin)


def peer(drives, precision):
    import jax
    import jax.numpy as jnp
    from lqg.system import LQG

    jax.config.update("jax_enable_x64", precision == "float64")
    step = step_matrices(np.array([SPEED_MPS]), np.zeros(1), WITH_DISPLAYS.steer_gain)[0]
    # In units of each state's own spread, which single precision needs.
    scale = np.array([0.3, 0.01, 0.02])
    states = jnp.asarray([drive.state[:, :3] / scale for drive in drives], precision)

    def loss(logarithms, states):
        offset, lateral_speed, angle, rate, *sensing = jnp.exp(logarithms)
        system = LQG(
            A=jnp.asarray(step[:, :3] * scale / scale[:, None]),
            B=jnp.asarray(step[:, 4:] / scale[:, None]),
            F=jnp.eye(3),
            V=jnp.diag(np.array([3e-3, 7e-4, 2.5e-3]) / scale),
            W=jnp.diag(jnp.array([*sensing, 1e-3]) / scale),
            Q=jnp.diag(jnp.array([offset, lateral_speed * SPEED_MPS**2, angle]) * scale**2),
            R=rate * jnp.eye(1),
            T=states.shape[1] - 1,
        )
        return -system.log_likelihood(states).sum()

    compiled = jax.jit(jax.value_and_grad(loss))
    point = jnp.log(jnp.array([0.53, 17.6, 10.4, 127, 0.8, 0.1]))
    return lambda: jax.block_until_ready(compiled(point, states))


def median_cpu_s(evaluate):
    value, gradient = evaluate()
    assert np.isfinite([value, *gradient]).all()
    seconds = []
    for _ in range(ROUNDS):
        started_s = time.process_time()
        evaluate()
        seconds.append(time.process_time() - started_s)
    return np.median(seconds)


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    varied = varied_drives()
    steady = model_drives(
        RationalDriver(WITH_DISPLAYS), road(SPEED_MPS, 0, SECONDS), DRIVES, np.random.default_rng(1)
    )
    steps = sum(len(drive) - 1 for drive in steady)
    ours_ns = median_cpu_s(ours(varied)) / steps * 1e9
    print(f"eyesup, speeds varying: {ours_ns:.0f} ns a step")
    print(f"eyesup, one speed: {median_cpu_s(ours(steady)) / steps * 1e9:.0f} ns a step")
    for precision in ("float32", "float64"):
        peer_ns = median_cpu_s(peer(steady, precision)) / steps * 1e9
        print(f"lqg, one speed, {precision}: {peer_ns:.0f} ns a step, {peer_ns / ours_ns:.1f}x")
