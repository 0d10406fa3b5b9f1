"""The one objective that every method minimises, in one of its variants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibration.fitting.coordinates import Coordinates, sensing
from calibration.fitting.terms import RecedingSteering, Term, WholeSnippets, count_gaze
from calibration.preparation.snippets import Snippet
from calibration.workers import Workers
from cython_core.arrays import Floats, Integers
from cython_core.losses import GRADIENT_SIZE, GazeLoss, SteeringLoss
from cython_core.parameters import ModelParameters, SensorVariance
from cython_core.planner import Driver
from edge.profile import Profile

# With fewer drives than this, each snippet counts as independent.
_ENOUGH_DRIVES = 20
# Below this many steps, handing out the work takes longer than doing it.
_WORTH_SHARING = 20_000
# The likelihood inverts the predicted belief, which needs some noise.
_LEAST_PROCESS_VARIANCE = 1e-13


@dataclass(frozen=True)
class Variant:
    steering: SteeringLoss
    gaze: GazeLoss = GazeLoss.RESTRICTED
    soft: bool = True
    receding: bool = True
    """Whether the driver plans 2 s ahead at every step, or to the end of the snippet."""


@dataclass(frozen=True)
class _Candidate:
    """A driver at one display, in a form that can be sent to another machine."""

    parameters: ModelParameters
    soft: bool
    noise_ratio: float
    anchor: SensorVariance
    fits_sensing: bool


class Objective:
    """The loss of the snippets, with its gradient by `coordinates`."""

    def __init__(
        self,
        snippets: Sequence[Snippet],
        start: Profile,
        variant: Variant,
        workers: Workers | None = None,
    ) -> None:
        self.variant, self.workers = variant, workers or Workers()
        self.coordinates = Coordinates(start, sorted({snippet.display for snippet in snippets}))
        self.steps = sum(len(snippet) - 1 for snippet in snippets)
        self.evaluations = 0
        self.fits_sensing = True
        drives, clusters = np.unique([snippet.drive for snippet in snippets], return_inverse=True)
        if len(drives) < _ENOUGH_DRIVES:
            clusters = np.arange(len(snippets))
        self.cluster_count = int(clusters.max()) + 1
        parts = self.workers.count if self.steps >= _WORTH_SHARING else 1
        shards: list[list[Term]] = [[] for _ in range(parts)]
        for display in self.coordinates.displays:
            chosen = [i for i, snippet in enumerate(snippets) if snippet.display == display]
            for part, term in _terms(snippets, clusters, chosen, variant, parts):
                shards[part].append(term)
        self._shards = self.workers.placed([_Shard(terms) for terms in shards if terms])

    def __call__(self, point: Floats, anchor: Floats | None = None) -> tuple[float, Floats]:
        losses, gradients = self.at([point], anchor)
        return float(losses.sum()), gradients[0]

    def at(self, points: Sequence[Floats], anchor: Floats | None = None) -> tuple[Floats, Floats]:
        """For each point, the loss of each cluster and the gradient of their sum.

        The thesis's steering losses take their beliefs from `anchor`, by default the point itself.
        """
        self.evaluations += len(points)
        anchored = None if anchor is None else self.coordinates.profile(anchor)
        candidates = [self._candidates(point, anchored) for point in points]
        results = self.workers.map(_evaluate, self._shards, candidates, self.cluster_count)
        losses, gradients = (np.sum(parts, axis=0) for parts in zip(*results, strict=True))
        return losses, np.array(list(map(self.coordinates.gradient, points, gradients)))

    def _candidates(self, point: Floats, anchored: Profile | None) -> dict[str, _Candidate]:
        profile = self.coordinates.profile(point)
        noise = profile.process_variance
        noise = replace(
            noise,
            offset=max(noise.offset, _LEAST_PROCESS_VARIANCE),
            heading=max(noise.heading, _LEAST_PROCESS_VARIANCE),
        )
        return {
            display: _Candidate(
                ModelParameters(
                    profile.steer_gain,
                    profile.reward,
                    noise,
                    profile.on_road_variance,
                    sensing(profile, display),
                ),
                self.variant.soft,
                self.coordinates.noise_ratio(point),
                sensing(anchored or profile, display),
                self.fits_sensing,
            )
            for display in self.coordinates.displays
        }


@dataclass(frozen=True)
class _Shard:
    """One worker's terms."""

    terms: list[Term]


def _terms(
    snippets: Sequence[Snippet], clusters: Integers, chosen: list[int], variant: Variant, parts: int
) -> Iterator[tuple[int, Term]]:
    if not variant.receding:
        chosen = sorted(chosen, key=lambda index: snippets[index].road)
    else:
        if variant.gaze != GazeLoss.IGNORED:
            yield from enumerate(count_gaze([snippets[i] for i in chosen], clusters[chosen], parts))
        chosen = [index for index in chosen if snippets[index].state is not None]
    for part, indices in enumerate(np.array_split(chosen, parts)[: len(chosen)]):
        share = [snippets[index] for index in indices]
        if variant.receding:
            yield part, RecedingSteering(share, clusters[indices], variant.steering)
        else:
            yield part, WholeSnippets(share, clusters[indices], variant.steering, variant.gaze)


def _evaluate(
    shard: _Shard, candidates: list[dict[str, _Candidate]], cluster_count: int
) -> tuple[Floats, Floats]:
    displays = list(candidates[0])
    losses = np.zeros((len(candidates), cluster_count))
    gradients = np.zeros((len(candidates), len(displays), GRADIENT_SIZE))
    for index, by_display in enumerate(candidates):
        for term in shard.terms:
            candidate = by_display[term.display]
            loss, gradient = term(candidate.parameters, Driver(**vars(candidate)))
            losses[index, : len(loss)] += loss
            gradients[index, displays.index(term.display)] += gradient
    return losses, gradients
