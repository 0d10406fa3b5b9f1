"""The fitting methods: which variant of the objective each takes, and what it frees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibration.estimate import Estimate
from calibration.fitting.coordinates import (
    NOISE_RATIO,
    OFF_ROAD,
    REWARDS,
    SCALE,
    SWITCH,
    WEIGHTS,
)
from calibration.fitting.objective import Objective, Variant
from calibration.fitting.optimise import Progress
from calibration.fitting.result import Fit, fit_named
from calibration.preparation.snippets import ANGLE, Snippet
from calibration.workers import Workers
from cython_core.losses import GazeLoss, SteeringLoss
from cython_core.parameters import SensorVariance
from edge.profile import Profile
from firmware_bridge.errors import InputError

_STEERING_ONLY = Variant(SteeringLoss.LIKELIHOOD, GazeLoss.IGNORED)
_SRMCL = Variant(SteeringLoss.REGRET)
VARIANTS = {
    "exact": Variant(SteeringLoss.LIKELIHOOD),
    "srmce": Variant(SteeringLoss.GAP),
    "srmcl": _SRMCL,
    "sropt": Variant(SteeringLoss.GAP, soft=False),
    "stropt": Variant(SteeringLoss.GAP, GazeLoss.UNRESTRICTED, soft=False),
    "phatak": _SRMCL,
    "golub": _SRMCL,
}
# These first fit the sensing to the steering alone, and with it the rewards named here.
_SENSING_FIRST = {"phatak": WEIGHTS, "golub": ()}
# The model's steering noise is white. Above this correlation, a driver's is not.
_WHITE_ENOUGH = 0.25


def fit(
    snippets: Sequence[Snippet],
    start: Profile,
    method: str = "exact",
    *,
    receding: bool = True,
    sensors: bool = True,
    cautious: bool = True,
    workers: Workers | None = None,
    progress: Progress = lambda message: None,
) -> Fit:
    """Fit the rewards and, with `sensors`, each display's sensing off the road (ISWYS).

    A `cautious` fit leaves at its start each value that the data neither pin down nor reject, and
    lets the steering be noisier or calmer than the model's own.
    """
    variant = _variant(method, receding)
    steered = [snippet for snippet in snippets if snippet.state is not None]

    def stage(
        snippets: Sequence[Snippet],
        start: Profile,
        variant: Variant,
        names: Sequence[str],
        sensors: bool,
        kept: dict[str, str] | None = None,
    ) -> Fit:
        objective = Objective(snippets, start, variant, workers)
        names = (*names, *(objective.coordinates.sensors if sensors else ()))
        return fit_named(objective, names, kept or {}, cautious, progress)

    steering_only = replace(_STEERING_ONLY, receding=variant.receding)
    if sensors and method in _SENSING_FIRST:
        if not steered:
            raise InputError(f"method {method} needs steering and lane signals")
        first = stage(steered, start, steering_only, _SENSING_FIRST[method], True)
        then = stage(snippets, replace(first.profile, reward=start.reward), variant, REWARDS, False)
        return _joined(first, then, REWARDS)
    if cautious and method == "exact" and (correlation := _correlation(steered)) > _WHITE_ENOUGH:
        # The filter would explain smooth steering as a huge gain on a slowly drifting error. So
        # the steering gives only the weights' ratios, by regression on the true state.
        exact = SensorVariance(0, 0)
        knowing = replace(start, on_road_variance=exact, off_road_variance=exact, displays={})
        first = stage(steered, knowing, steering_only, WEIGHTS, False)
        start = replace(start, reward=first.profile.reward)
        then = stage(_glances(snippets), start, variant, (OFF_ROAD, SWITCH, SCALE), sensors)
        return _joined(_rescaled(first, then, correlation), then, ())
    names: tuple[str, ...] = REWARDS
    if variant.soft and not steered:
        names += (SCALE,)
    elif cautious and variant.steering == SteeringLoss.LIKELIHOOD:
        names += (NOISE_RATIO,)
    return stage(
        snippets, start, variant, names, sensors, _unidentifiable(variant, bool(steered), sensors)
    )


def gaze_loss(snippets: Sequence[Snippet], profile: Profile) -> float:
    """The negative log-likelihood of the snippets' glances under the car's own policy."""
    objective = Objective(_glances(snippets), profile, VARIANTS["exact"])
    return objective(objective.coordinates.origin)[0]


def _variant(method: str, receding: bool) -> Variant:
    variant = VARIANTS[method]
    # Receding, STRopt would need a search for every step of every drive.
    if not receding or variant.gaze == GazeLoss.UNRESTRICTED:
        return replace(variant, receding=False)
    # A driver who plans anew at each step has no one value to fall short of, only each step's.
    gap = variant.steering == SteeringLoss.GAP
    return replace(variant, steering=SteeringLoss.REGRET) if gap else variant


def _unidentifiable(variant: Variant, steered: bool, sensors: bool) -> dict[str, str]:
    kept = {}
    if not variant.soft:
        kept[WEIGHTS[-1]] = "an optimal driver acts alike under any multiple of the rewards"
    if not variant.soft and sensors:
        kept[SWITCH] = "with free sensing, a free switch would make any glance optimal"
    if not steered:
        kept |= dict.fromkeys(WEIGHTS, f"no steering or lane: glances show only the {SCALE}")
    return kept


def _glances(snippets: Sequence[Snippet]) -> list[Snippet]:
    return [replace(snippet, state=None) for snippet in snippets]


def _correlation(snippets: Sequence[Snippet]) -> float:
    """Of the steering rate that the state does not explain, with itself two steps on.

    One step on, the sensor's rounding would hide it.
    """
    lagged = total = 1e-300
    for snippet in snippets[:: len(snippets) // 200 + 1]:
        assert snippet.state is not None
        inputs = np.column_stack([snippet.state[:-1], np.ones(len(snippet) - 1)])
        change = np.diff(snippet.state[:, ANGLE])
        rest = change - inputs @ np.linalg.lstsq(inputs, change, rcond=None)[0]
        lagged, total = lagged + rest[2:] @ rest[:-2], total + rest @ rest
    return float(lagged / total) if snippets else 0.0


def _rescaled(steering: Fit, glances: Fit, correlation: float) -> Fit:
    """The steering's weights times the glances' scale, with the doubt of both."""
    scale = glances.estimates.get(SCALE, Estimate(1, 1, 1))
    note = (
        f"the steering is smoother than the model's (autocorrelation {correlation:.2f}), "
        f"so it gives the weights' ratios and the glances their {SCALE}"
    )
    estimates = {
        name: Estimate(value * scale.value, low * scale.high, high * scale.low, weak or scale.weak)
        for name, (value, low, high, weak) in steering.estimates.items()
    }
    kept = {name: f"{why}, but for the {SCALE}" for name, why in steering.kept.items()}
    return replace(steering, estimates=estimates, kept=kept, noise_ratio=scale.value, notes=[note])


def _joined(first: Fit, then: Fit, refitted: Sequence[str]) -> Fit:
    return replace(
        then,
        failure=first.failure or then.failure,
        estimates={n: e for n, e in first.estimates.items() if n not in refitted} | then.estimates,
        kept={n: why for n, why in first.kept.items() if n not in refitted} | then.kept,
        evaluations=first.evaluations + then.evaluations,
        noise_ratio=first.noise_ratio,
        notes=first.notes + then.notes,
    )
