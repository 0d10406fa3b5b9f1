"""STRopt: the best sequence of gaze without the sensor restriction, found exactly.

The best return still to come is a convex, falling function of the belief. So a candidate can win
only if it lies on the lower convex hull of the points (belief's three numbers, cost so far), on a
side that faces towards smaller beliefs. All others are dropped at each step.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from cython_core.arrays import Flags, Floats, Integers
from cython_core.parameters import ModelParameters
from cython_core.planner import STEP_S, Driver
from cython_core.solver import Solver, SolverError

LONGEST_HORIZON = 500
MOST_CANDIDATES = 200_000
_WORTH_A_HULL = 24
_FLAT = 1e-11
# Beliefs v v' for directions v round the half circle: adding any of them is never a gain.
_ANGLES = np.linspace(0, np.pi, 12, endpoint=False)
_RAYS = np.column_stack(
    [np.cos(_ANGLES) ** 2, np.cos(_ANGLES) * np.sin(_ANGLES), np.sin(_ANGLES) ** 2]
)


class Search(NamedTuple):
    """`away` is the gaze at steps 0..T. Returns leave out step 0's reward, which is fixed."""

    away: Flags
    best_return: float
    holding_return: float


def gain_over_holding(
    parameters: ModelParameters,
    speed_mps: float,
    acceleration_mps2: float,
    horizon: int,
    eyes_off_ticks: int = 0,
) -> float:
    """The best sequence's return, less that of never switching."""
    speeds_mps = np.fmax(speed_mps + acceleration_mps2 * STEP_S * np.arange(horizon + 1), 0)
    search = best_sequence(parameters, speeds_mps, eyes_off_ticks)
    return max(search.best_return - search.holding_return, 0.0)


def best_sequence(parameters: ModelParameters, speeds_mps: Floats, eyes_off_ticks: int) -> Search:
    if not 1 <= len(speeds_mps) - 1 <= LONGEST_HORIZON:
        raise SolverError(f"STRopt takes a horizon from 1 to {LONGEST_HORIZON}")
    driver, reward = Driver(parameters), parameters.reward
    weights = driver.belief_rewards(speeds_mps)
    held = beliefs = np.array([Solver(parameters, 1).belief(speeds_mps[0], eyes_off_ticks)])
    away, returns, holding = np.array([eyes_off_ticks > 0]), np.zeros(1), 0.0
    history: list[tuple[Flags, Integers]] = [(away, np.zeros(1, np.int64))]
    for speed_mps, step_weights in zip(speeds_mps, weights[1:], strict=False):
        branches = []
        for gaze in (False, True):
            after = driver.stepped(beliefs, speed_mps, gaze)
            earned = returns + reward.switch * (away != gaze) + reward.off_road * gaze
            earned += after @ step_weights
            kept = _contenders(after, -earned)
            branches.append((after[kept], earned[kept], np.full(len(kept), gaze), kept))
        beliefs, returns, away, parents = map(np.concatenate, zip(*branches, strict=True))
        history.append((away, parents))
        held = driver.stepped(held, speed_mps, eyes_off_ticks > 0)
        holding += held[0] @ step_weights + reward.off_road * (eyes_off_ticks > 0)
    index, sequence = np.argmax(returns), []
    for away, parents in reversed(history):
        sequence.append(away[index])
        index = parents[index]
    return Search(np.array(sequence[::-1]), float(returns.max()), float(holding))


def _contenders(beliefs: Floats, costs: Floats) -> Integers:
    if not np.isfinite(costs).all():
        raise SolverError("not finite: these parameters overflow the solver")
    if len(costs) > MOST_CANDIDATES:
        raise SolverError(f"STRopt needs over {MOST_CANDIDATES:,} candidates: shorten the horizon")
    if len(costs) < _WORTH_A_HULL:
        return np.arange(len(costs))
    offset_sd, heading_sd = np.sqrt(beliefs[:, ::2].max(axis=0)) + 1e-15
    scaled = beliefs / (offset_sd**2, offset_sd * heading_sd, heading_sd**2)
    scaled -= scaled.mean(axis=0)
    # Exact sensing leaves the beliefs in a plane, on a line or at a point.
    _, spread, axes = np.linalg.svd(scaled, full_matrices=False)
    rank = np.count_nonzero(spread > _FLAT * np.sqrt(len(costs)))
    if rank == 0:
        return np.array([np.argmin(costs)])
    whiten = axes[:rank].T / spread[:rank]
    height = (costs - costs.min()) / max(np.ptp(costs), 1e-300) / np.sqrt(len(costs))
    points = np.column_stack([scaled @ whiten, height])
    # A point high above the middle gives the hull volume and takes the place of its upper side.
    normals, facets = _hull(np.vstack([points, [0] * rank + [1.0]]))
    # The direction that makes a winner best is a mix of its facets' normals. So for each way of
    # getting worse, by cost or by a ray, one of those normals must point against it.
    worse = normals[:, rank:]
    if rank == 3:
        worse = np.hstack([worse, normals[:, :rank] @ (_RAYS @ whiten).T])
    seen = np.zeros(len(costs) + 1, np.int64)
    np.bitwise_or.at(seen, facets, ((worse <= 0) @ (1 << np.arange(worse.shape[1])))[:, None])
    return np.flatnonzero(seen[:-1] == (1 << worse.shape[1]) - 1)


def _hull(points: Floats) -> tuple[Floats, Integers]:
    """Each facet's outward normal and its vertices."""
    try:
        hull = ConvexHull(points, qhull_options="Qt Q5 Q12")
    except QhullError:  # Nearly flat: Qhull then moves each point by some 1e-11 of the range.
        hull = ConvexHull(points, qhull_options="QJ")
    return hull.equations[:, :-1], hull.simplices.astype(np.int64)
