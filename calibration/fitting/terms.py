"""The parts that an objective sums: snippets of one display, packed for the kernels.

A term returns its loss for each cluster of snippets, and the gradient of their sum.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy.sparse import coo_array

from calibration.fitting.nodes import blend
from calibration.preparation.snippets import Snippet
from cython_core import losses
from cython_core.arrays import Floats, Integers
from cython_core.losses import GazeLoss, SteeringLoss
from cython_core.parameters import ModelParameters
from cython_core.planner import Driver
from cython_core.solver import SolverError
from cython_core.stropt import best_sequence
from firmware_bridge.errors import InputError

_SPEED, _AWAY, _STATE = 0, 1, slice(2, 6)


class Term(Protocol):
    display: str

    def __call__(self, parameters: ModelParameters, driver: Driver) -> tuple[Floats, Floats]: ...


class _Packed:
    def __init__(self, snippets: Sequence[Snippet], clusters: Integers) -> None:
        self.display, self.clusters = snippets[0].display, clusters
        self.starts = np.cumsum([0, *map(len, snippets)])
        self.first_ages = np.array([snippet.first_age for snippet in snippets])
        self.rows = np.empty((self.starts[-1], 6))
        for snippet, start in zip(snippets, self.starts, strict=False):
            rows = self.rows[start : start + len(snippet)]
            rows[:, _SPEED], rows[:, _AWAY] = snippet.speed_mps, snippet.away
            rows[:, _STATE] = (np.nan, 0, 0, 0) if snippet.state is None else snippet.state


class WholeSnippets(_Packed):
    """Steering and gaze of a driver whose horizon ends with each snippet."""

    def __init__(
        self,
        snippets: Sequence[Snippet],
        clusters: Integers,
        steering: SteeringLoss,
        gaze: GazeLoss,
    ) -> None:
        super().__init__(snippets, clusters)
        self.steering, self.gaze = steering, gaze
        roads = [snippet.road for snippet in snippets]
        self.new_road = np.array([a != b for a, b in zip(roads, [None, *roads], strict=False)])

    def __call__(self, parameters: ModelParameters, driver: Driver) -> tuple[Floats, Floats]:
        loss, gradient = losses.snippet_losses(
            driver,
            self.rows,
            self.starts,
            self.first_ages,
            self.new_road.view(np.uint8),
            self.steering,
            self.gaze,
            self._best_rows(parameters) if self.gaze == GazeLoss.UNRESTRICTED else None,
        )
        return np.bincount(self.clusters, loss).astype(float), gradient

    def _best_rows(self, parameters: ModelParameters) -> Floats:
        best = self.rows.copy()
        for index, rows in enumerate(np.split(best, self.starts[1:-1])):
            try:
                if self.new_road[index]:
                    away = best_sequence(parameters, rows[:, _SPEED], self.first_ages[index]).away
            except SolverError as error:
                raise InputError(f"--method stropt: {error}") from None
            rows[:, _AWAY] = away
        return best


class RecedingSteering(_Packed):
    """Steering of a driver who plans anew at every step, as the car assumes."""

    def __init__(
        self, snippets: Sequence[Snippet], clusters: Integers, steering: SteeringLoss
    ) -> None:
        super().__init__(snippets, clusters)
        self.steering = steering
        acceleration_mps2 = np.concatenate([snippet.acceleration_mps2 for snippet in snippets])
        self.blend = blend(self.rows[:, _SPEED], acceleration_mps2)

    def __call__(self, parameters: ModelParameters, driver: Driver) -> tuple[Floats, Floats]:
        loss, gradient = losses.receding_steering_losses(
            driver, self.rows, self.starts, self.first_ages, *self.blend, self.steering
        )
        return np.bincount(self.clusters, loss).astype(float), gradient


class RecedingGaze:
    """That driver's gaze. It needs only counts, so its cost does not grow with the data."""

    def __init__(self, display: str, nodes: Floats, starts: Integers, counts: coo_array) -> None:
        self.display, self.nodes, self.starts = display, nodes, starts
        self.by_cluster = counts.tocsr()
        self.counts = self.by_cluster.sum(axis=0).reshape(-1, 2)

    def __call__(self, parameters: ModelParameters, driver: Driver) -> tuple[Floats, Floats]:
        loss, gradient = losses.receding_gaze_losses(driver, self.nodes, self.starts, self.counts)
        return self.by_cluster @ loss.ravel(), gradient


def count_gaze(snippets: Sequence[Snippet], clusters: Integers, parts: int) -> list[RecedingGaze]:
    """Count keeping and switching by cluster, node and eyes-off duration; deal the nodes out."""
    nodes, corners, shares = blend(
        np.concatenate([snippet.speed_mps[:-1] for snippet in snippets]),
        np.concatenate([snippet.acceleration_mps2[:-1] for snippet in snippets]),
    )
    age = np.concatenate([snippet.glance_age[:-1] for snippet in snippets])
    switched = np.concatenate([np.diff(snippet.away) for snippet in snippets])
    cluster = clusters.astype(np.int32).repeat([len(snippet) - 1 for snippet in snippets])
    sizes = np.zeros(len(nodes), np.int64)
    for corner in corners.T:
        np.maximum.at(sizes, corner, age + 1)
    starts = np.append(0, np.cumsum(sizes))
    acts = 2 * starts.astype(np.int32)[corners] + (2 * age + switched).astype(np.int32)[:, None]
    counts = coo_array(
        (shares.ravel(), (cluster.repeat(4), acts.ravel())), (clusters.max() + 1, 2 * starts[-1])
    ).tocsr()
    # A node's work is its own triangle, about 30 entries' worth, and its entries.
    work = np.cumsum(sizes + 30)
    edges = np.unique(
        [0, *np.searchsorted(work, work[-1] * np.arange(1, parts) / parts), len(work)]
    )
    return [
        RecedingGaze(
            snippets[0].display,
            nodes[first:stop],
            starts[first : stop + 1] - starts[first],
            counts[:, 2 * starts[first] : 2 * starts[stop]].tocoo(),
        )
        for first, stop in pairwise(edges)
    ]
