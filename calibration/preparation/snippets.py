"""Choosing the stretches of plain lane keeping, and cutting them into snippets."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from calibration.preparation.runs import ages, last_true, runs, widened
from calibration.preparation.tracks import Track
from cython_core.arrays import Flags, Floats, Integers
from cython_core.planner import STEP_S

OFFSET, HEADING, ANGLE, CURVATURE = range(4)
LEAST_SPEED_MPS = 20 / 3.6
LONGEST_GLANCE_STEPS = 250
_SHORTEST_STEPS = 25


@dataclass(frozen=True)
class Snippet:
    """Steps 0..T of one drive at one display. The driver's acts are known for all but step T."""

    drive: str
    source: str
    display: str
    speed_mps: Floats
    acceleration_mps2: Floats
    away: Flags
    first_age: int
    """How many steps the gaze has been away at step 0."""
    state: Floats | None
    """Columns OFFSET, HEADING, ANGLE and CURVATURE; None where only speed and gaze are known."""

    def __len__(self) -> int:
        return len(self.speed_mps)

    @cached_property
    def glance_age(self) -> Integers:
        age = ages(self.away)
        return np.where(age > np.arange(len(age)), age + self.first_age - 1, age)

    @property
    def road(self) -> tuple[int, bytes, bytes]:
        """Snippets with the same road share one solve."""
        curvature = b"" if self.state is None else self.state[:, CURVATURE].tobytes()
        return self.first_age, self.speed_mps.tobytes(), curvature

    def part(self, start: int, stop: int) -> "Snippet":
        return replace(
            self,
            speed_mps=self.speed_mps[start:stop],
            acceleration_mps2=self.acceleration_mps2[start:stop],
            away=self.away[start:stop],
            first_age=int(self.glance_age[start]) if start else self.first_age,
            state=None if self.state is None else self.state[start:stop],
        )

    def cut(self, seconds: float) -> Iterator["Snippet"]:
        """Equal parts of at most `seconds`. Neighbours share a step, so that no act is lost."""
        parts = int(np.ceil((len(self) - 1) / max(round(seconds / STEP_S), 1)))
        for start, last in pairwise(np.linspace(0, len(self) - 1, parts + 1).astype(int)):
            yield self.part(start, last + 1)

    def cut_as_given(self, seconds: float) -> Iterator["Snippet"]:
        """Whole drives of `seconds` laid end to end, with or without their last step's row."""
        steps = round(seconds / STEP_S)
        if len(self) <= steps + 1:
            yield self
            return
        rows = steps + 1 if len(self) % (steps + 1) == 0 and len(self) % steps else steps
        for start in range(0, len(self) - 1, rows):
            yield self.part(start, start + rows)


def select(
    track: Track, state: Floats, attentive_after_s: float | None = None, as_given: bool = False
) -> tuple[list[Snippet], Counter[str]]:
    """The track's usable stretches, and the steps dropped by cause.

    `state` has a row a step, NaN where lane or steering is unknown.
    """
    dropped: Counter[str] = Counter()
    kept = np.ones(len(track.away), bool)
    for cause, unfit in _causes(track, attentive_after_s, as_given):
        dropped[cause] = int(np.count_nonzero(kept & unfit))
        kept &= ~unfit
    steered = np.isfinite(state.sum(axis=1))
    age, snippets = track.glance_age, []
    kinds = np.where(kept, 1 + steered + 2 * track.display, 0)
    for start, stop in zip(*runs(kinds), strict=True):
        if kept[start] and stop - start < (2 if as_given else _SHORTEST_STEPS):
            dropped["remnant under 1 s"] += int(stop - start)
        elif kept[start]:
            part = slice(start, stop)
            snippets.append(
                Snippet(
                    track.name,
                    track.source,
                    track.displays[track.display[start]],
                    track.speed_mps[part],
                    track.acceleration_mps2[part],
                    track.away[part],
                    int(age[start]),
                    state[part] if steered[start] else None,
                )
            )
    return snippets, +dropped


def changing_lane(track: Track) -> Flags:
    """Lane changes, with their preparation and the settling after them."""
    return widened(track.indicating, 50, 50) | widened(track.lane_jump, 100, 75)


def _causes(
    track: Track, attentive_after_s: float | None, as_given: bool
) -> Iterator[tuple[str, Flags]]:
    """A step counts under the first cause that holds for it."""
    yield "no plausible speed", np.isnan(track.speed_mps)
    yield "no gaze", ~track.gaze_known
    if as_given:
        yield "reversing", track.speed_mps < 0
        return
    yield "under 20 km/h or reversing", (track.speed_mps < LEAST_SPEED_MPS) | track.reversing
    yield "lane change", changing_lane(track)
    yield "assistant steers", track.assisted
    # The look back that a warning causes is not the driver's own choice.
    on_road = track.gaze_known & ~track.away
    yield "warning active", track.warned | (last_true(track.warned) > last_true(on_road))
    before_glance = last_true(~track.away)
    yield (
        "glance with no known start",
        track.away & ~(on_road[before_glance] & (before_glance >= 0)),
    )
    yield "glance beyond 10 s", track.glance_age > LONGEST_GLANCE_STEPS
    if attentive_after_s is not None:
        # Only what follows the limit goes. Dropping the whole look would bias the lengths kept.
        yield "attentive", ages(on_road) * STEP_S > attentive_after_s
