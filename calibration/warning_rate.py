"""The warning index that gives a chosen rate of warnings on recorded drives (thesis 6.4.4)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from calibration.estimate import Unidentified
from calibration.preparation.files import replay_samples
from calibration.preparation.snippets import LEAST_SPEED_MPS
from calibration.preparation.tracks import Track
from cython_core.samples import Zone
from edge.decision import Stage
from edge.monitor import TICK_NS, Installation, Policy, create_monitor
from edge.profile import Profile, WarningSettings
from firmware_bridge.streams import Samples

# The index is searched on -log(1 - index), which is the glance's summed hazard.
_HAZARDS = (0.1, 13.8)
_HALVINGS = 9
_LEAST_WARNINGS = 10
_TOLERANCE = 0.2


@dataclass(frozen=True)
class WarningRate:
    """Warnings that begin from 20 km/h, per hour of such driving with the gaze known."""

    index: float
    per_hour: float
    wanted_per_hour: float
    timer_per_hour: float


def match_warning_rate(
    profile: Profile,
    drives: Sequence[tuple[Track, Samples]],
    per_hour: float | None = None,
    policy: Policy = Policy.DEFAULT,
    installation: Installation = Installation(),
) -> WarningRate:
    """Search the index for `per_hour` under `policy`; by default, for the 2 s timer's rate."""

    @cache
    def rate(index: float) -> float:
        tried = replace(profile, warning=WarningSettings(index))
        return _count(tried, drives, policy, installation)[0] / hours

    timer, hours = _count(profile, drives, Policy.EOR, installation)
    wanted = timer / max(hours, 1e-9) if per_hour is None else per_hour
    if wanted * hours < _LEAST_WARNINGS:
        raise Unidentified(
            f"{wanted:.3g} an hour is under {_LEAST_WARNINGS} warnings in these {hours:.2g} hours"
        )
    low, high = _HAZARDS
    tried = [profile.warning.index, _index(low), _index(high)]
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        tried.append(_index(middle))
        low, high = (middle, high) if rate(tried[-1]) > wanted else (low, middle)
    index = min(tried, key=lambda index: abs(rate(index) - wanted))
    if abs(rate(index) - wanted) > _TOLERANCE * wanted:
        rates = sorted(map(rate, tried))
        raise Unidentified(
            f"no index gives {wanted:.3g} warnings an hour under policy {policy.name.lower()}: "
            f"they give {rates[0]:.3g} to {rates[-1]:.3g}, and {rate(index):.3g} at the nearest"
        )
    return WarningRate(index, rate(index), wanted, timer / hours)


def _index(hazard: float) -> float:
    return round(float(-np.expm1(-hazard)), 6)


def _count(
    profile: Profile,
    drives: Sequence[tuple[Track, Samples]],
    policy: Policy,
    installation: Installation,
) -> tuple[int, float]:
    """The warnings that the car's own tick gives, and the hours in which it could give them."""
    monitor_at = cache(
        lambda display: create_monitor(profile, policy, replace(installation, display=display))
    )
    warnings = ticks = 0
    for track, samples in drives:
        display = track.displays[np.bincount(track.display).argmax()]
        decisions = replay_samples(
            monitor_at(display if display in profile.displays else None), samples
        )
        moving = decisions["speed_mps"] >= LEAST_SPEED_MPS
        began = np.diff((decisions["stage"] > Stage.SILENT).astype(int), prepend=0) > 0
        warnings += int(np.count_nonzero(began & moving))
        ticks += int(np.count_nonzero(moving & (decisions["zone"] != Zone.UNKNOWN)))
    return warnings, ticks * TICK_NS / 3.6e12
