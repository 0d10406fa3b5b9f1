"""Runs the variants over the drives, and sums up by driver."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibration.comparison.events import Events
from calibration.comparison.panel import Panel
from calibration.comparison.scoring import replay_rows
from calibration.comparison.variants import Variant
from edge.drives import Drive
from edge.monitor import Monitor, Policy
from firmware_bridge.errors import InputError

RESAMPLINGS = 2000

Counts = NDArray[np.float64]


@dataclass(frozen=True)
class Tally:
    """`exposure` is (driver, [events, quiet seconds]).

    `counts` is (driver, variant, [caught, quiet warnings, quiet seconds warned]).
    """

    variants: Sequence[Variant]
    exposure: Counts
    counts: Counts
    lead_times_s: list[list[float]]


def tally(
    drives: Iterable[Drive], events: Events, monitor: Monitor, variants: Sequence[Variant]
) -> Tally:
    """A clip without a named driver counts as a driver of its own."""
    exposure: dict[str, Counts] = defaultdict(lambda: np.zeros(2))
    counts: dict[str, Counts] = defaultdict(lambda: np.zeros((len(variants), 3)))
    lead_times_s: list[list[float]] = [[] for _ in variants]
    panel = Panel(monitor, [variant.settings for variant in variants])
    any_listed = False
    for drive in drives:
        any_listed |= drive.clip in events.starts_s
        driver = events.drivers.get(drive.clip, f"clip {drive.clip}")
        rows = replay_rows(panel, drive, events.starts_s.get(drive.clip, []))
        scores = [rows.score(number) for number in range(len(variants))]
        exposure[driver] += len(rows.windows), rows.quiet_s
        counts[driver] += [score[:3] for score in scores]
        for times_s, score in zip(lead_times_s, scores, strict=True):
            times_s += score.lead_times_s
    if events.starts_s and not any_listed:
        clip = next(iter(events.starts_s))
        raise InputError(
            f"no clip of the event list, such as {clip!r:.40}, is in the drives"
            if clip
            else "the drives have clips, so the event list needs a clip column"
        )
    if not any(map(np.any, exposure.values())):
        raise InputError("nothing to score: the drives have no speed of 20 km/h or more with gaze")
    by_driver = np.array([counts[driver] for driver in exposure])
    return Tally(variants, np.array(list(exposure.values())), by_driver, lead_times_s)


def summarise(result: Tally) -> dict[str, Any]:
    """The figures of `eyesup evaluate --json`. The variants must include the 2 s timer."""
    drivers = len(result.exposure)
    draws = np.random.default_rng(0).multinomial(drivers, [1 / drivers] * drivers, RESAMPLINGS)
    timer = next(n for n, v in enumerate(result.variants) if v.policy is Policy.EOR and v.as_set)
    policies = {}
    for own, variant in enumerate(result.variants):
        if variant.as_set:
            curve = [n for n, other in enumerate(result.variants) if other.policy is variant.policy]
            lead_times_s = result.lead_times_s[own]
            policies[variant.policy.name.lower()] = {
                **_point(result, result.counts[:, own]),
                "median_lead_time_s": float(np.median(lead_times_s)) if lead_times_s else None,
                "intervals": _intervals(result, own, timer, draws),
                "cross_validated": _cross_validated(result, curve, timer),
                "curve": [
                    {"setting": result.variants[n].label, **_point(result, result.counts[:, n])}
                    for n in curve
                ],
            }
    events, quiet_s = result.exposure.sum(axis=0).tolist()
    return {
        "drivers": drivers,
        "events": round(events),
        "quiet_hours": quiet_s / 3600,
        "policies": policies,
    }


def _point(result: Tally, counts: Counts) -> dict[str, float | None]:
    caught, warnings, warned_s = counts.sum(axis=0).tolist()
    quiet_s = float(result.exposure[:, 1].sum())
    return {
        "caught": round(caught),
        "quiet_warnings": round(warnings),
        "quiet_rate_per_h": 3600 * warnings / quiet_s if quiet_s else None,
        "quiet_share": warned_s / quiet_s if quiet_s else None,
    }


def _intervals(
    result: Tally, own: int, timer: int, draws: NDArray[np.int64]
) -> dict[str, list[float] | None]:
    """95 % intervals from resampling the drivers. A single driver gives none."""
    events, quiet_s = (draws @ result.exposure).T
    caught, warnings, warned_s = (draws @ result.counts[:, own]).T
    timer_caught, timer_warnings, _ = (draws @ result.counts[:, timer]).T

    def interval(amount: Counts, per: Counts) -> list[float] | None:
        if len(result.exposure) < 2 or not per.any():
            return None
        return [float(x) for x in np.percentile(amount[per > 0] / per[per > 0], [2.5, 97.5])]

    return {
        "caught_share": interval(caught, events),
        "quiet_rate_per_h": interval(3600 * warnings, quiet_s),
        "quiet_share": interval(warned_s, quiet_s),
        "caught_share_above_timer": interval(caught - timer_caught, events),
        "quiet_rate_per_h_above_timer": interval(3600 * (warnings - timer_warnings), quiet_s),
    }


def _cross_validated(result: Tally, curve: list[int], timer: int) -> dict[str, Any] | None:
    """Each driver gets the setting that, on the others, catches most within the timer's rate."""
    if len(result.exposure) < 2:
        return None
    others = result.counts.sum(axis=0) - result.counts
    caught, warnings = others[:, curve, 0], others[:, curve, 1]
    merit = np.where(warnings <= others[:, [timer], 1], caught, -1 - warnings)
    chosen = np.array(curve)[merit.argmax(axis=1)]
    return _point(result, result.counts[np.arange(len(chosen)), chosen])
