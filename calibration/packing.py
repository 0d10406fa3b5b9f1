"""Makes a bundle: a profile and a plan, their provenance, and the exact solver's answers."""

import time
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from cython_core.parameters import ModelParameters
from cython_core.samples import SampleBuffer, Signal
from cython_core.solver import Solver, SolverError
from edge.bundles.bundle import Bundle, unseal
from edge.bundles.selftest import Probe, SelfTest, check_plausible, exact_threshold_s, run_self_test
from edge.monitor import create_monitor
from edge.profile import Profile, profile_digest
from firmware_bridge.canbus.plan import Plan, plan_digest
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError

THRESHOLD_SPEEDS_KMH = (20.0, 40.0, 60.0, 80.0, 110.0, 130.0)

# Speed, acceleration, steer gain and glance length, spread over the tables and off their nodes.
_SITUATIONS = (
    (2.0, 1.0, 0.045, 100),
    (6.0, -3.0, 0.007, 60),
    (9.0, 6.0, 0.03, 10),
    (14.0, 0.0, 0.02, 40),
    (18.0, -8.0, 0.012, 25),
    (23.0, 2.0, 0.055, 1),
    (28.0, 0.0, 0.016, 30),
    (33.0, -1.0, 0.024, 15),
    (39.0, 0.5, 0.009, 50),
    (47.0, -5.0, 0.035, 5),
    (56.0, 3.0, 0.006, 20),
    (67.0, 0.0, 0.014, 8),
)


def make_bundle(
    profile: Profile, plan: Plan, provenance: Mapping[str, str] | None = None
) -> Bundle:
    """Raises RefusedError for one that no board would take."""
    check_plausible(profile, plan)
    solver, index = Solver(profile), profile.warning.index
    self_test = SelfTest(
        _probes(profile),
        tuple((kmh, exact_threshold_s(solver, index, kmh)) for kmh in THRESHOLD_SPEEDS_KMH),
        {
            name: _probes(replace(profile, off_road_variance=variance))
            for name, variance in profile.displays.items()
        },
    )
    origin = {
        "software": f"eyesup {version('eyesup')}",
        **(provenance or {}),
        "profile_digest": profile_digest(profile).hex(),
        "plan_digest": plan_digest(plan).hex(),
    }
    return Bundle(profile, plan, time.time_ns() // 1000, origin, self_test)


def rehearse(content: bytes, trusted: Ed25519PublicKey) -> dict[float, float]:
    """Open and start a bundle as a board would, so that it fails in the lab if at all.

    Gives the threshold that the tick shows under the default policy, by km/h.
    """
    bundle = unseal(content, trusted)
    monitor = create_monitor(bundle.profile)
    run_self_test(bundle.self_test, monitor.tables, None)
    thresholds_s = {}
    for speed_kmh in THRESHOLD_SPEEDS_KMH:
        samples = SampleBuffer(1)
        samples.add(0, Signal.SPEED, speed_kmh / 3.6)
        monitor.reset()
        thresholds_s[speed_kmh] = round(monitor.tick(0, samples).threshold_s, 2)
    return thresholds_s


def _probes(parameters: ModelParameters) -> tuple[Probe, ...]:
    solver = Solver(parameters)

    def probe(speed_mps: float, acceleration_mps2: float, gain_per_m: float, ticks: int) -> Probe:
        situation = speed_mps, acceleration_mps2, gain_per_m
        probability = solver.return_probability(*situation, solver.belief(speed_mps, ticks))
        return Probe(*situation, ticks, probability)

    try:
        return tuple(probe(*situation) for situation in _SITUATIONS)
    except SolverError as error:
        raise RefusedError(Refusal.IMPLAUSIBLE, str(error)) from None
