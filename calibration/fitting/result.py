"""From an objective's minimum to a profile that holds only what the data support."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtri

from calibration.estimate import Estimate
from calibration.fitting.coordinates import (
    NOISE_RATIO,
    OFF_ROAD,
    SWITCH,
    Coordinates,
    sensor_names,
)
from calibration.fitting.objective import Objective
from calibration.fitting.optimise import Minimum, Progress, minimise
from cython_core.arrays import Flags
from edge.profile import Profile

# A wider margin than this, a factor of e for a weight, says little of a value.
_WEAK_MARGIN = 1.0
# A free noise ratio blurs every weight and all sensing, so it must be this many margins from 1.
_NOISE_RATIO_PROOF = 1.7


@dataclass(frozen=True)
class Fit:
    profile: Profile
    failure: str
    """Empty if the fit converged."""
    estimates: dict[str, Estimate]
    kept: dict[str, str]
    """The parameters that stay as they began, each with the reason."""
    loss_per_step: float
    evaluations: int
    noise_ratio: float
    """The steering's variance, as a multiple of that which the profile implies."""
    draws: list[Profile] = field(default_factory=list, repr=False)
    """Profiles spread as the estimates are, for intervals on what follows from them."""
    notes: list[str] = field(default_factory=list)


def fit_named(
    objective: Objective,
    names: Sequence[str],
    kept: dict[str, str],
    cautious: bool,
    progress: Progress,
) -> Fit:
    """Fit the `names` that are not `kept`, and if `cautious` only those that the data support."""
    coordinates = objective.coordinates
    wanted = coordinates.mask(names) & ~coordinates.mask(kept)
    minimum = minimise(
        objective, coordinates.origin, wanted & (coordinates.lower < coordinates.upper), progress
    )
    if cautious and minimum.hessian is not None:
        minimum = _hold_unsupported(objective, minimum, progress)
    at_limit = (
        (minimum.point == coordinates.upper) & minimum.free & coordinates.mask(coordinates.sensors)
    )
    limited = at_limit[coordinates.mask(coordinates.sensors)].reshape(-1, 2).any(axis=1)
    if cautious and limited.all():
        why = "it runs to the on-road value, which mimics the glances' shape and not the senses"
        return fit_named(
            objective, names, kept | dict.fromkeys(coordinates.sensors, why), cautious, progress
        )
    for name in np.array(coordinates.names)[wanted & ~minimum.free].tolist():
        if name in coordinates.sensors:
            kept[name] = "the drives show no difference from the starting value"
        elif name != NOISE_RATIO:
            kept[name] = "the drives neither pin it down nor reject the starting value"
    return Fit(
        coordinates.profile(minimum.point),
        _failure(objective, minimum),
        _estimates(coordinates, minimum),
        kept,
        minimum.loss / objective.steps,
        objective.evaluations,
        coordinates.noise_ratio(minimum.point),
        _draws(coordinates, minimum),
        [
            f"{name} is at its limit, the on-road value"
            for name in np.array(coordinates.names)[at_limit]
        ],
    )


def _failure(objective: Objective, minimum: Minimum) -> str:
    if names := objective.coordinates.runaway(minimum.point, minimum.free):
        return f"the fit did not converge: {', '.join(names)} ran to the end of its range"
    if not minimum.converged:
        return f"the fit did not converge in {objective.evaluations} evaluations"
    return ""


def _hold_unsupported(objective: Objective, full: Minimum, progress: Progress) -> Minimum:
    """Put values back at their start one by one, the least supported first, and fit the rest."""
    coordinates, held = objective.coordinates, full
    # How well a named display shows the offset is what its user asked, however near the start.
    asked = [sensor_names(display)[0] for display in coordinates.displays if display]
    optional = coordinates.mask([NOISE_RATIO, *coordinates.sensors]) & ~coordinates.mask(asked)
    # These two must follow any change in the others, or the glances' rates go wrong.
    needed = coordinates.mask([OFF_ROAD, SWITCH])
    while (index := _least_supported(coordinates, held, optional, needed)) is not None:
        inverse, free = held.inverse_hessian()[index], held.free.copy()
        point = held.point - inverse / inverse[index] * (held.point - coordinates.origin)[index]
        point[index], free[index] = coordinates.origin[index], False
        held = replace(held, point=point.clip(coordinates.lower, coordinates.upper), free=free)
    dropped = full.free & ~held.free
    point = np.where(dropped, coordinates.origin, full.point)
    if not held.free.any() or np.array_equal(point, full.point):
        return replace(held, point=point)
    point = min(point, held.point, key=lambda candidate: objective(candidate)[0])
    held = minimise(objective, point, held.free, progress, full.hessian)
    # The margins took the loss to be quadratic. Check the result against the real one.
    excess = np.diag(full.covariance())[dropped] / np.diag(full.inverse_hessian())[dropped]
    allowed = chdtri(dropped.sum(), 0.001) / 2 * excess.max()
    return held if held.converged and held.loss - full.loss <= allowed else full


def _least_supported(
    coordinates: Coordinates, minimum: Minimum, optional: Flags, needed: Flags
) -> int | None:
    margins = minimum.margins()
    support = abs(minimum.point - coordinates.origin) / np.fmax(margins, 1e-300)
    support[coordinates.mask([NOISE_RATIO])] /= _NOISE_RATIO_PROOF
    doubtful = minimum.free & ~needed & (support < 1) & (optional | (margins > _WEAK_MARGIN))
    if not doubtful.any():
        return None
    return int(np.argmin(np.where(doubtful, support - optional, np.inf)))


def _estimates(coordinates: Coordinates, minimum: Minimum) -> dict[str, Estimate]:
    margins = np.full(len(minimum.point), np.nan) if minimum.hessian is None else minimum.margins()
    ends = [
        coordinates.values(np.clip(minimum.point + way, coordinates.lower, coordinates.upper))
        for way in (-margins, margins)
    ]
    columns = coordinates.values(minimum.point), np.minimum(*ends), np.maximum(*ends)
    return {
        name: Estimate._make(
            [*(float(c[i]) + 0.0 for c in columns), bool(margins[i] > _WEAK_MARGIN)]
        )
        for i, name in enumerate(coordinates.names)
        if minimum.free[i]
    }


def _draws(coordinates: Coordinates, minimum: Minimum) -> list[Profile]:
    if minimum.hessian is None:
        return []
    noise = np.random.default_rng(0).multivariate_normal(
        np.zeros(len(minimum.point)), minimum.covariance(), 100, check_valid="ignore"
    )
    points = np.clip(minimum.point + noise * minimum.free, coordinates.lower, coordinates.upper)
    return list(map(coordinates.profile, points))
