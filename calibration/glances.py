"""Glances off the road: as recorded, as a profile predicts them, and against the NHTSA criteria."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibration.evaluation.policies import at_display, gaze_switches
from calibration.fitting.terms import count_gaze
from calibration.preparation.runs import true_runs
from calibration.preparation.snippets import LONGEST_GLANCE_STEPS, Snippet
from calibration.preparation.tracks import Track
from cython_core.arrays import Floats
from cython_core.planner import STEP_S, Driver
from edge.profile import Profile

LONG_GLANCE_S = 2.0
_MOST_LONG_PERCENT = 15
_LONGEST_MEAN_S = 2.0
_LONGEST_TOTAL_S = 12.0


class GlanceStatistics(NamedTuple):
    """`failed` names those of NHTSA's 2013 criteria that the drive, as one task, misses."""

    drive: str
    glances: int
    mean_s: float
    long_share: float
    total_s: float
    failed: tuple[str, ...]


def glance_statistics(track: Track) -> GlanceStatistics:
    """Over every glance of the drive, at any speed."""
    steps = np.array([glance.stop - glance.start for glance in true_runs(track.away)])
    count, total_s = len(steps), round(float(steps.sum() * STEP_S), 2)
    if not count:
        return GlanceStatistics(track.name, 0, math.nan, math.nan, 0.0, ())
    long = int(np.count_nonzero(steps > round(LONG_GLANCE_S / STEP_S)))
    missed = {
        "long glances": long > math.ceil(_MOST_LONG_PERCENT * count / 100),
        "mean": total_s / count > _LONGEST_MEAN_S,
        "total": total_s > _LONGEST_TOTAL_S,
    }
    failed = tuple(name for name, is_missed in missed.items() if is_missed)
    return GlanceStatistics(track.name, count, total_s / count, long / count, total_s, failed)


def observed_survival(snippets: Sequence[Snippet]) -> Floats:
    """The share of glances that outlast 1, 2, ... steps. A cut one counts as far as it goes."""
    age = np.concatenate([snippet.glance_age[:-1] for snippet in snippets])
    ended = np.concatenate([~snippet.away[1:] for snippet in snippets])
    size = LONGEST_GLANCE_STEPS + 1
    at_risk, ends = (np.bincount(age, weights, size)[1:size] for weights in (None, ended))
    return np.where(at_risk > 0, np.cumprod(1 - ends / np.fmax(at_risk, 1)), np.nan)


def predicted_survival(
    snippets: Sequence[Snippet], profiles: dict[str, Profile]
) -> dict[str, Floats]:
    """The same for each profile's driver, in the situations in which the glances began."""
    totals = np.zeros((len(profiles), LONGEST_GLANCE_STEPS + 1))
    for display in {snippet.display for snippet in snippets}:
        chosen = [snippet for snippet in snippets if snippet.display == display]
        (counted,) = count_gaze(chosen, np.zeros(len(chosen), np.int64), parts=1)
        for total, profile in zip(totals, profiles.values(), strict=True):
            switch = gaze_switches(Driver(at_display(profile, display)), counted.nodes, len(total))
            switch[:, 0] = 0
            total += counted.counts[counted.starts[:-1], 1] @ np.cumprod(1 - switch, axis=1)
    return {name: t[1:] / (t[0] or np.nan) for name, t in zip(profiles, totals, strict=True)}


def quantile_s(survival: Floats, share: float) -> float:
    """The duration by which `share` of the glances have ended, or NaN if they never have."""
    reached = np.flatnonzero(survival <= 1 - share)
    return round(float(reached[0] + 1) * STEP_S, 2) if len(reached) else math.nan
