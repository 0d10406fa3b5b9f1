"""The lab's exact answers, which a board's tables must reproduce.

They are the driver model's alone. A release may change the warning policy or add to the profile,
and bundles made before it still pass.
"""

import math
from dataclasses import dataclass

from cython_core.limits import require_within
from cython_core.samples import Signal
from cython_core.solver import Solver, SolverError
from cython_core.tables import Tables
from edge.monitor import TICK_NS
from edge.profile import Profile
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError

# What the tables promise, and a tick for a threshold that lies on the edge of one.
PROBABILITY_TOLERANCE = 1e-3
THRESHOLD_TOLERANCE_S = 1.5 * TICK_NS / 1e9
PLAUSIBLE_SPEED_KMH, PLAUSIBLE_THRESHOLD_S = 100, (0.2, 20.0)


@dataclass(frozen=True)
class Probe:
    """The probability of looking back, in one situation."""

    speed_mps: float
    acceleration_mps2: float
    steer_gain_per_m: float
    eyes_off_ticks: int
    probability: float

    def __post_init__(self) -> None:
        require_within(self, 0, 1000, "eyes_off_ticks")


@dataclass(frozen=True)
class SelfTest:
    """`thresholds_s` pairs km/h with seconds, and `displays` holds the probes for each display."""

    probes: tuple[Probe, ...]
    thresholds_s: tuple[tuple[float, float], ...]
    displays: dict[str, tuple[Probe, ...]]


def check_plausible(profile: Profile, plan: Plan) -> None:
    """What each value's own range cannot show."""
    if Signal.SPEED not in plan.signals:
        reason = f"{plan.name} has no speed, without which the board would take no further upload"
        raise RefusedError(Refusal.IMPLAUSIBLE, reason)
    threshold_s = exact_threshold_s(Solver(profile), profile.warning.index, PLAUSIBLE_SPEED_KMH)
    low_s, high_s = PLAUSIBLE_THRESHOLD_S
    if not low_s <= threshold_s <= high_s:
        found = "never" if math.isinf(threshold_s) else f"after {threshold_s:.2f} s"
        raise RefusedError(
            Refusal.IMPLAUSIBLE,
            f"at {PLAUSIBLE_SPEED_KMH} km/h the profile would warn {found}, "
            f"but must do so after {low_s:g} to {high_s:g} s",
        )


def run_self_test(test: SelfTest, tables: Tables, display: str | None) -> None:
    probes = test.probes if display is None else test.displays.get(display, ())
    if not probes:
        raise RefusedError(Refusal.SELF_TEST_FAILED, "the bundle has no self-test values")
    for probe in probes:
        try:
            belief = tables.solver.belief(probe.speed_mps, probe.eyes_off_ticks)
            found = tables.return_probability(
                probe.speed_mps, probe.acceleration_mps2, probe.steer_gain_per_m, belief
            )
        except SolverError:
            found = math.nan
        what = f"the probability of looking back at {probe.speed_mps:g} m/s"
        _require_close(what, found, probe.probability, PROBABILITY_TOLERANCE)
    for speed_kmh, expected_s in test.thresholds_s if display is None else ():
        found_s = exact_threshold_s(tables.solver, tables.warning_index, speed_kmh)
        what = f"the threshold at {speed_kmh:g} km/h"
        _require_close(what, found_s, expected_s, THRESHOLD_TOLERANCE_S)


def exact_threshold_s(solver: Solver, warning_index: float, speed_kmh: float) -> float:
    try:
        return solver.threshold_s(speed_kmh / 3.6, warning_index)
    except SolverError as error:
        raise RefusedError(Refusal.IMPLAUSIBLE, f"at {speed_kmh:g} km/h: {error}") from None


def _require_close(what: str, found: float, expected: float, tolerance: float) -> None:
    if not math.isclose(found, expected, abs_tol=tolerance):
        reason = f"{what} is {found:.5g} here, but was {expected:.5g} in the lab"
        raise RefusedError(Refusal.SELF_TEST_FAILED, reason)
