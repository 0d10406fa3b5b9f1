"""All that preparation makes of a study's tracks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from calibration.estimate import Estimate, Unidentified
from calibration.preparation.smoothing import MotionModel, fit_motion, recorded_states
from calibration.preparation.snippets import Snippet, select
from calibration.preparation.steer_gain import SteerGain, fit_steer_gain
from calibration.preparation.tracks import Track
from calibration.workers import Workers
from cython_core.planner import STEP_S

STEER_GAIN = "steer_gain"
PROCESS_NOISE = ("process_variance.offset", "process_variance.heading")


@dataclass
class Study:
    recorded_s: float
    stretches: list[Snippet] = field(default_factory=list)
    """The lane keeping, not yet cut to a length."""
    dropped_s: dict[str, float] = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    """The car's parameters that the drives cannot tell, each with the reason."""
    notes: list[str] = field(default_factory=list)

    @property
    def used_s(self) -> float:
        return sum(map(len, self.stretches)) * STEP_S

    @property
    def steered_s(self) -> float:
        return sum(len(part) for part in self.stretches if part.state is not None) * STEP_S

    @property
    def glance_count(self) -> int:
        """How many looks back at the road the stretches hold."""
        return sum(int(np.count_nonzero(part.away[:-1] > part.away[1:])) for part in self.stretches)


def prepare(
    tracks: Sequence[Track],
    workers: Workers | None = None,
    attentive_after_s: float | None = None,
    as_given: bool = False,
) -> Study:
    """Fit the car, smooth its motion and keep the lane keeping; `as_given`, only drop gaps."""
    workers = workers or Workers()
    study = Study(sum(len(track.away) for track in tracks) * STEP_S)
    motion = None if as_given else _fit_car(tracks, workers, study)
    dropped: Counter[str] = Counter()
    for batch in workers.map(_select, workers.batches(tracks), motion, attentive_after_s, as_given):
        for stretches, steps in batch:
            study.stretches += stretches
            dropped += steps
    study.dropped_s = {cause: steps * STEP_S for cause, steps in dropped.most_common()}
    return study


def _fit_car(tracks: Sequence[Track], workers: Workers, study: Study) -> MotionModel | None:
    try:
        steering = fit_steer_gain(tracks)
    except Unidentified as reason:
        study.kept = {STEER_GAIN: str(reason)} | dict.fromkeys(PROCESS_NOISE, "no steer gain")
        return None
    study.estimates[STEER_GAIN] = steering.gain_per_m
    study.notes += _remarks(steering)
    try:
        motion = fit_motion(tracks, steering, workers)
    except Unidentified as reason:
        study.kept = dict.fromkeys(PROCESS_NOISE, str(reason))
        return None
    for name in PROCESS_NOISE:
        if estimate := motion.process_variance.get(name.partition(".")[2]):
            study.estimates[name] = estimate
        else:
            study.kept[name] = "too small to tell from the camera's noise"
    return motion


def _remarks(steering: SteerGain) -> Iterator[str]:
    if steering.understeer:
        usual_kmh = 3.6 * steering.usual_speed_mps
        yield f"the car's steer gain falls with speed; the fitted one holds at {usual_kmh:.0f} km/h"
    if others := list(steering.other_cars.items()):
        named = ", ".join(f"{source} ({gain:.2g})" for source, gain in others[:3])
        more = f" and {len(others) - 3} more" * (len(others) > 3)
        yield f"the steer gain differs in {named}{more}: a profile suits one type of car"


def _select(
    tracks: Sequence[Track],
    motion: MotionModel | None,
    attentive_after_s: float | None,
    as_given: bool,
) -> list[tuple[list[Snippet], Counter[str]]]:
    results = []
    for track in tracks:
        if as_given:
            states = recorded_states(track)
        else:
            states = motion.states(track) if motion else np.full((len(track.away), 4), np.nan)
        results.append(select(track, states, attentive_after_s, as_given))
    return results
