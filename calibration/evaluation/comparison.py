"""Methods and baselines side by side, on drivers and at speeds that they were not fitted to."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from calibration.evaluation.baselines import LinearBaseline, TwoPointBaseline
from calibration.evaluation.metrics import Scores, score
from calibration.evaluation.policies import Predictor, RationalDriver
from calibration.fitting.methods import VARIANTS, fit
from calibration.fitting.optimise import Progress
from calibration.fitting.result import Fit
from calibration.preparation.snippets import Snippet
from calibration.workers import Workers
from edge.profile import Profile

PREDICTION_S = 5.0
FIXED_SENSING = "exact, sensing as in the start"
_MOST_SCORED = 300
_LEAST_SPEED_GAP_MPS = 10 / 3.6

Split = tuple[list[Snippet], list[Snippet]]


class Comparison(NamedTuple):
    """Scores by the test's name and then the model's. A fit that did not converge is None."""

    tests: dict[str, dict[str, Scores | None]]
    notes: list[str]


def compare(
    snippets: Sequence[Snippet],
    start: Profile,
    methods: Sequence[str] = ("exact",),
    *,
    receding: bool = True,
    sensors: bool = True,
    workers: Workers | None = None,
    progress: Progress = lambda message: None,
) -> Comparison:
    """Each source is one driver; where there is only one source, each of its drives is."""

    def fitter(method: str, sensors: bool) -> Callable[[list[Snippet]], Predictor | None]:
        def fitted(training: list[Snippet]) -> Predictor | None:
            result = fit(
                training, start, method, receding=receding, sensors=sensors, workers=workers
            )
            return as_driver(result, method, receding) if not result.failure else None

        return fitted

    models = {method: fitter(method, sensors) for method in methods}
    if sensors:
        models[FIXED_SENSING] = fitter("exact", False)
    models["dpe1"] = lambda training: LinearBaseline(_cut(training, receding), start)
    models["dpe2"] = lambda training: TwoPointBaseline(_cut(training, receding), start)
    models["start"] = lambda training: RationalDriver(start, receding)
    comparison = Comparison({}, [])
    for test, splits in _tests(snippets, comparison.notes):
        comparison.tests[test] = {}
        splits = [(training, _some(_cut(held, receding))) for training, held in splits]
        for name, model in models.items():
            progress(f"{test}: {name}")
            scores = [
                (predictor := model(training)) and score(predictor, held)
                for training, held in splits
            ]
            known = [one for one in scores if one]
            mean = Scores(*np.mean(known, axis=0).tolist()) if len(known) == len(scores) else None
            comparison.tests[test][name] = mean
    return comparison


def as_driver(result: Fit, method: str, receding: bool) -> RationalDriver:
    return RationalDriver(result.profile, receding, VARIANTS[method].soft, result.noise_ratio)


def _cut(snippets: list[Snippet], receding: bool) -> list[Snippet]:
    """A snippet with a horizon of its own must stay whole."""
    return [part for one in snippets for part in one.cut(PREDICTION_S)] if receding else snippets


def _some(snippets: list[Snippet]) -> list[Snippet]:
    chosen = np.random.default_rng(0).permutation(len(snippets))[:_MOST_SCORED]
    return [snippets[index] for index in chosen]


def _tests(snippets: Sequence[Snippet], notes: list[str]) -> Iterator[tuple[str, list[Split]]]:
    one_source = len({snippet.source for snippet in snippets}) == 1
    drivers = [snippet.drive if one_source else snippet.source for snippet in snippets]
    numbers = np.unique(drivers, return_inverse=True)[1]
    if numbers.max():
        odd, even = _split(snippets, numbers % 2 == 1)
        yield f"held-out {'drives' if one_source else 'drivers'}", [(odd, even), (even, odd)]
    else:
        notes.append("one drive leaves none to hold out")
    speeds_mps = np.array([snippet.speed_mps.mean() for snippet in snippets])
    limit_mps = (np.quantile(speeds_mps, 0.25) + np.quantile(speeds_mps, 0.75)) / 2
    fast = speeds_mps > limit_mps
    if fast.any() and speeds_mps[fast].mean() - speeds_mps[~fast].mean() >= _LEAST_SPEED_GAP_MPS:
        yield f"fitted below {limit_mps * 3.6:.0f} km/h, tested above", [_split(snippets, ~fast)]
    else:
        notes.append("the speeds are too alike to test a transfer")


def _split(snippets: Sequence[Snippet], first: Sequence[bool] | np.ndarray) -> Split:
    pairs = list(zip(snippets, first, strict=True))
    return [one for one, chosen in pairs if chosen], [one for one, chosen in pairs if not chosen]
