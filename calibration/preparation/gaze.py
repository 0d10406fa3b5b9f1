"""Gaze labels with their stray values removed, and carried across blinks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibration.preparation.runs import last_true, run_lengths
from calibration.preparation.tracks import Track
from cython_core.arrays import Floats
from cython_core.flicker import draw_true_gaze

_BLINK_STEPS = 10
_MOST_WRONG = 0.2


class Flicker(NamedTuple):
    """Chances in each step: of a true switch either way, and of a wrong label."""

    leave: float
    back: float
    wrong: float


def measure_flicker(tracks: Sequence[Track]) -> Flicker | None:
    """None unless the labels hold clearly more runs of one step than of two.

    The share of labels that differ from those k steps on rises from 0 with k. Wrong labels add
    2 w (1 - w) at every k, which is found by carrying k = 1, 2, 3 back to 0.
    """
    counts = sum((_counts(track) for track in tracks if track.gaze_labelled), np.zeros(7))
    windows, away, single, double, *differing = counts.tolist()
    if single < 10 + 1.5 * double:
        return None
    one, two, three = (count / windows for count in differing)
    stray = float(np.clip(3 * one - 3 * two + three, 1e-6, 2 * _MOST_WRONG * (1 - _MOST_WRONG)))
    contrast = (1 - 2 * stray) ** 0.5
    wrong, switching = (1 - contrast) / 2, max(one - stray, 1 / windows) / contrast**2
    share = float(np.clip((away / windows - wrong) / contrast, 0.01, 0.99))
    return Flicker(min(switching / 2 / (1 - share), 0.5), min(switching / 2 / share, 0.5), wrong)


def steadied(track: Track, flicker: Flicker | None, random: np.random.Generator) -> Track:
    """A filter would remove the true short glances too. A draw keeps as many as there were."""
    known, away = track.gaze_known, track.away
    if flicker and track.gaze_labelled:
        away = draw_true_gaze(away, known, *flicker, random.random(len(away)))
    before = last_true(known)
    bridged = known | ((run_lengths(known) <= _BLINK_STEPS) & (before >= 0))
    return replace(track, gaze_known=bridged, away=bridged & away[before])


def _counts(track: Track) -> Floats:
    """Over each four known steps in a row."""
    count = max(len(track.away) - 3, 0)
    known = np.all([track.gaze_known[lag : lag + count] for lag in range(4)], axis=0)
    now, one, two, three = (track.away[lag : lag + count][known] for lag in range(4))
    single, double = (now != one) & (one != two), (now != one) & (one == two) & (two != three)
    flags = known, now, single, double, now != one, now != two, now != three
    return np.array([np.count_nonzero(flag) for flag in flags], float)
