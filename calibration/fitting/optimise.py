"""Minimising an objective, and how sure the minimum is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import LinearConstraint, minimize
from scipy.special import stdtrit

from calibration.estimate import CONFIDENCE
from calibration.fitting.objective import Objective
from cython_core.arrays import Flags, Floats

Progress = Callable[[str], None]

MOST_ROUNDS = 25
_MOST_EVALUATIONS = 1000
_DIFFERENCE = 1e-5
_REACH = 3.0
# What one more Newton step may still gain, in nats. An interval's edge lies 2 nats up.
_SETTLED = 0.01
# The least curvature along any direction: a standard error of 100.
_FLATTEST = 1e-4


@dataclass(frozen=True)
class Minimum:
    """`hessian` and `spread`, the covariance of the gradient, are over all coordinates.

    Both are None for a loss that is no likelihood.
    """

    point: Floats
    free: Flags
    loss: float
    converged: bool
    clusters: int
    hessian: Floats | None = None
    spread: Floats | None = None

    def inverse_hessian(self) -> Floats:
        assert self.hessian is not None
        block, inverse = np.ix_(self.free, self.free), np.zeros_like(self.hessian)
        root = _inverse_root(self.hessian[block])
        inverse[block] = root @ root.T
        return inverse

    def covariance(self) -> Floats:
        """The sandwich estimate, which holds where the model is wrong or steps are correlated.

        It is noisy with few clusters, so no variance goes below the likelihood's own.
        """
        assert self.spread is not None
        inverse = self.inverse_hessian()
        sandwich = inverse @ self.spread @ inverse
        if self.clusters <= 2 * self.free.sum():
            return np.asarray(sandwich + inverse)
        ratios = np.diag(inverse) / np.fmax(np.diag(sandwich), 1e-300)
        widening = np.sqrt(np.fmax(ratios, 1))
        return np.asarray(sandwich * np.outer(widening, widening))

    def margins(self) -> Floats:
        """Half the width of each coordinate's confidence interval."""
        quantile = stdtrit(max(self.clusters - 1, 10), (1 + CONFIDENCE) / 2)
        return np.asarray(quantile * np.sqrt(np.diag(self.covariance())))


def minimise(
    objective: Objective,
    point: Floats,
    free: Flags,
    progress: Progress,
    hessian: Floats | None = None,
) -> Minimum:
    """Rounds of SciPy's SLSQP, each in coordinates that make the last Hessian the identity."""
    objective.fits_sensing = bool(
        (free & objective.coordinates.mask(objective.coordinates.sensors)).any()
    )
    if not objective.variant.soft:
        return _minimise_kinked(objective, point, free, progress)
    if hessian is None:
        hessian = _probe(objective, point, free)[2]
    last_evaluation, strayed = objective.evaluations + _MOST_EVALUATIONS, False
    for _ in range(MOST_ROUNDS):
        whiten = _inverse_root(hessian[np.ix_(free, free)], flattest=1.0)
        point = _descend(objective, point, free, whiten, progress)
        loss, gradient, hessian, spread = _probe(objective, point, free)
        if not np.isfinite(hessian).all():
            break
        if _newton_gain(objective, point, free, gradient, hessian) < _SETTLED:
            return Minimum(point, free, loss, True, objective.cluster_count, hessian, spread)
        strayed_before, strayed = strayed, bool(objective.coordinates.runaway(point, free))
        if (strayed and strayed_before) or objective.evaluations > last_evaluation:
            break
    return Minimum(point, free, loss, False, objective.cluster_count)


def _minimise_kinked(
    objective: Objective, point: Floats, free: Flags, progress: Progress
) -> Minimum:
    """An optimal driver's gap has kinks and no useful Hessian: restart until nothing is gained."""
    whiten = np.eye(free.sum()) / np.sqrt(objective.steps)
    for _ in range(MOST_ROUNDS):
        anchor, before = point, objective(point)[0]
        point = _descend(objective, point, free, whiten, progress)
        loss = objective(point, anchor)[0]
        if before - loss < 1e-6 * objective.steps:
            return Minimum(point, free, loss, True, objective.cluster_count)
    return Minimum(point, free, loss, False, objective.cluster_count)


def _descend(
    objective: Objective, origin: Floats, free: Flags, whiten: Floats, progress: Progress
) -> Floats:
    lower = np.fmax(objective.coordinates.lower, origin - _REACH)[free]
    upper = np.fmin(objective.coordinates.upper, origin + _REACH)[free]
    best_loss, best = np.inf, origin

    def evaluate(whitened: Floats) -> tuple[float, Floats]:
        nonlocal best_loss, best
        point = origin.copy()
        point[free] = np.clip(origin[free] + whiten @ whitened, lower, upper)
        loss, gradient = objective(point, origin)
        if not np.isfinite(loss + gradient[free].sum()):
            return 1e30, np.zeros_like(whitened)
        if loss < best_loss:
            best_loss, best = loss, point
        progress(f"evaluation {objective.evaluations}, loss {best_loss / objective.steps:.6f}")
        return loss, whiten.T @ gradient[free]

    # SLSQP's quasi-Newton matrix starts as the identity, and the bounds become linear constraints.
    minimize(
        evaluate,
        np.zeros(free.sum()),
        jac=True,
        method="SLSQP",
        constraints=LinearConstraint(whiten, lower - origin[free], upper - origin[free]),
        options={"maxiter": 60, "ftol": _SETTLED / 100},
    )
    # The solver's rounding leaves a coordinate a hair from the bound that holds it.
    for bound in (objective.coordinates.lower, objective.coordinates.upper):
        best = np.where(free & (abs(best - bound) < 1e-7), bound, best)
    return best


def _probe(
    objective: Objective, point: Floats, free: Flags
) -> tuple[float, Floats, Floats, Floats]:
    """The loss and gradient; and from one small step along each axis, the Hessian and spread."""
    steps = np.where(point + _DIFFERENCE > objective.coordinates.upper, -_DIFFERENCE, _DIFFERENCE)
    losses, gradients = objective.at([point, *(point + np.diag(steps)[free])], point)
    hessian, scores = np.zeros((len(point),) * 2), np.zeros((len(point), objective.cluster_count))
    hessian[free] = (gradients[1:] - gradients[0]) / steps[free, None] * free
    scores[free] = (losses[1:] - losses[0]) / steps[free, None]
    scores -= scores.mean(axis=1, keepdims=True)
    spread = scores @ scores.T * objective.cluster_count / max(objective.cluster_count - 1, 1)
    return float(losses[0].sum()), gradients[0], (hessian + hessian.T) / 2, spread


def _newton_gain(
    objective: Objective, point: Floats, free: Flags, gradient: Floats, hessian: Floats
) -> float:
    coordinates = objective.coordinates
    pinned = point == np.where(gradient > 0, coordinates.lower, coordinates.upper)
    loose = free & ~pinned
    root = _inverse_root(hessian[np.ix_(loose, loose)], flattest=1.0)
    return float(np.square(gradient[loose] @ root).sum() / 2)


def _inverse_root(hessian: Floats, flattest: float = _FLATTEST) -> Floats:
    """R with R R' the inverse of the Hessian, once that is made positive."""
    curvatures, directions = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
    return np.asarray(directions / np.sqrt(np.fmax(abs(curvatures), flattest)))
