"""The warning index that gives a chosen rate of warnings on recorded drives (thesis 6.4.4)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter

import numpy as np
from scipy.optimize import brentq

from calibration.estimate import Unidentified
from calibration.preparation.files import replay_samples
from calibration.preparation.snippets import LEAST_SPEED_MPS
from calibration.preparation.tracks import Track
from calibration.workers import Workers
from cython_core.arrays import Floats
from cython_core.samples import Zone
from edge.decision import Stage
from edge.monitor import TICK_NS, Installation, Policy, create_monitor
from edge.profile import Profile, WarningSettings
from firmware_bridge.streams import Samples

# The index is searched on -log(1 - index), which is the glance's summed hazard.
_HAZARDS = (0.1, 9.2)
_MOST_TRIES = 10
_CLOSE_ENOUGH = 0.02
_LEAST_WARNINGS = 10
_TOLERANCE = 0.2


@dataclass(frozen=True)
class WarningRate:
    """Warnings that begin from 20 km/h, per hour of such driving with the gaze known."""

    index: float
    per_hour: float
    wanted_per_hour: float
    timer_per_hour: float


@dataclass(frozen=True)
class _Batch:
    """One worker's drives, each with its display."""

    drives: Sequence[tuple[str, Samples]]
    installation: Installation


def match_warning_rate(
    profile: Profile,
    drives: Sequence[tuple[Track, Samples]],
    per_hour: float | None = None,
    policy: Policy = Policy.DEFAULT,
    installation: Installation = Installation(),
    workers: Workers = Workers(),
) -> WarningRate:
    """Search the index for `per_hour` under `policy`; by default, for the 2 s timer's rate."""
    shown = sorted(((_display(t, profile), samples) for t, samples in drives), key=itemgetter(0))
    batches = workers.placed([_Batch(batch, installation) for batch in workers.batches(shown)])

    def count(policy: Policy, index: float) -> Floats:
        tried = replace(profile, warning=WarningSettings(index))
        return np.asarray(np.sum(workers.map(_count, batches, tried, policy), axis=0))

    timer, hours = count(Policy.EOR, profile.warning.index).tolist()
    wanted = timer / max(hours, 1e-9) if per_hour is None else per_hour
    if wanted * hours < _LEAST_WARNINGS:
        raise Unidentified(
            f"{wanted:.3g} an hour is under {_LEAST_WARNINGS} warnings in these {hours:.2g} hours"
        )
    rates = _search(lambda index: count(policy, index)[0] / hours, wanted, profile.warning.index)
    index = min(rates, key=lambda index: abs(rates[index] - wanted))
    # At an end of its range the index would all but silence the model, or never let it rest.
    reached = min(rates.values()) <= wanted <= max(rates.values())
    if abs(rates[index] / wanted - 1) > (_TOLERANCE if reached else 1.5 * _CLOSE_ENOUGH):
        bounded = "; --policy agb counts the model's warnings alone" * (policy == Policy.DEFAULT)
        raise Unidentified(
            f"no index gives {wanted:.3g} warnings an hour under policy {policy.name.lower()}: "
            f"the nearest gives {rates[index]:.3g}{bounded}"
        )
    return WarningRate(index, rates[index], wanted, timer / hours)


def _search(rate: Callable[[float], float], wanted: float, first: float) -> dict[float, float]:
    """The rate at each index that was tried. Each try replays every drive, so they are few."""
    rates: dict[float, float] = {}

    def excess(log_hazard: float) -> float:
        index = round(-math.expm1(-math.exp(log_hazard)), 6)
        if index not in rates:
            rates[index] = float(rate(index))
        ratio = math.log(rates[index] / wanted + 1e-3)
        return ratio if abs(ratio) > _CLOSE_ENOUGH else 0

    begin = math.log(-math.log1p(-first))
    end = math.log(_HAZARDS[excess(begin) > 0])
    if excess(begin) and excess(begin) * excess(end) < 0:
        brentq(excess, begin, end, xtol=0.01, maxiter=_MOST_TRIES, disp=False)
    return rates


def _display(track: Track, profile: Profile) -> str:
    """The one that the drive mostly shows, if the profile has it."""
    display = track.displays[np.bincount(track.display).argmax()]
    return display if display in profile.displays else ""


def _count(batch: _Batch, profile: Profile, policy: Policy) -> tuple[int, float]:
    """The warnings that the car's own tick gives, and the hours in which it could give them."""
    warnings = ticks = 0
    for display, drives in groupby(batch.drives, itemgetter(0)):
        installation = replace(batch.installation, display=display or None)
        monitor = create_monitor(profile, policy, installation)
        for _, samples in drives:
            decisions = replay_samples(monitor, samples)
            moving = decisions["speed_mps"] >= LEAST_SPEED_MPS
            began = np.diff((decisions["stage"] > Stage.SILENT).astype(int), prepend=0) > 0
            warnings += int(np.count_nonzero(began & moving))
            ticks += int(np.count_nonzero(moving & (decisions["zone"] != Zone.UNKNOWN)))
    return warnings, ticks * TICK_NS / 3.6e12
