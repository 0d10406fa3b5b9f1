"""From recorded drives to a profile. docs/calibration.md describes the steps and this API."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from calibration.estimate import Estimate, Unidentified
from calibration.evaluation.comparison import Comparison, compare
from calibration.evaluation.policies import at_display
from calibration.fitting.coordinates import REWARDS, sensor_names
from calibration.fitting.methods import VARIANTS, fit, gaze_loss
from calibration.fitting.optimise import Progress
from calibration.fitting.result import Fit
from calibration.gaze_fit import fit_classifier, fit_dynamics
from calibration.glances import GlanceStatistics, glance_statistics
from calibration.options import Options
from calibration.preparation.files import Reader, Recorded
from calibration.preparation.gaze import measure_flicker, steadied
from calibration.preparation.snippets import Snippet
from calibration.preparation.study import PROCESS_NOISE, STEER_GAIN, Study, prepare
from calibration.warning_rate import WarningRate, match_warning_rate
from calibration.workers import Workers, open_workers
from cython_core.planner import STEP_S
from edge.drives import Reading
from edge.monitor import Installation
from edge.profile import Profile, WarningSettings, load_profile
from firmware_bridge.errors import InputError

LEAST_GLANCES = 30
MOST_DISPLAYS = 24
_ONE_SPEED_RATIO = 1.25


@dataclass
class Calibration:
    """`profile` may be used only if there is no `failure`."""

    start: Profile
    options: Options
    study: Study
    glances: list[GlanceStatistics]
    profile: Profile
    failure: str = ""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    also_fitted: list[str] = field(default_factory=list)
    """Sections of the profile that were fitted as a whole, with no intervals."""
    kept: dict[str, str] = field(default_factory=dict)
    """What stays as in `start`, each with the reason."""
    notes: list[str] = field(default_factory=list)
    snippets: list[Snippet] = field(default_factory=list, repr=False)
    fit: Fit | None = None
    warning_rate: WarningRate | None = None
    comparison: Comparison | None = None


def calibrate(
    paths: Sequence[Path | str],
    start: Profile | None = None,
    options: Options = Options(),
    reading: Reading | None = None,
    progress: Progress = lambda message: None,
) -> Calibration:
    """Fit all that the drives can tell, and keep the rest as in `start`. Raises InputError."""
    start = start or load_profile()
    if not paths:
        raise InputError("there are no drives to calibrate on")
    installation = Installation(options.driver_side)
    keep_samples = options.warning_rate is not None
    reader = Reader(reading or Reading(), start, installation, options.as_given, keep_samples)
    with open_workers(options.jobs, options.cluster) as workers:
        progress("reading")
        recorded = reader.read([Path(path) for path in paths], workers)
        progress("preparing")
        if not options.as_given:
            _steady_gaze(recorded)
        study = prepare(recorded.tracks, workers, options.drop_attentive_s, options.as_given)
        glances = [glance_statistics(t) for t in recorded.tracks if t.gaze_known.any()]
        result = Calibration(start, options, study, glances, start, notes=recorded.notes)
        result.estimates, result.kept = dict(study.estimates), dict(study.kept)
        result.notes += study.notes
        if not options.as_given:
            _fit_gaze(result, recorded)
        if not keep_samples:
            recorded.tracks.clear()
        _fit_driver(result, workers, progress)
        if keep_samples and not result.failure:
            progress("setting the warning index")
            _set_warning_rate(result, recorded, installation, workers)
    if not (result.estimates or result.also_fitted or result.failure):
        raise InputError(f"{paths[0]}: nothing can be fitted: {result.kept[REWARDS[0]]}")
    return result


def _steady_gaze(recorded: Recorded) -> None:
    flicker, random = measure_flicker(recorded.tracks), np.random.default_rng(0)
    recorded.tracks = [steadied(track, flicker, random) for track in recorded.tracks]
    if flicker:
        recorded.notes.append(f"mended stray gaze zones, {100 * flicker.wrong:.1f} % of all")


def _fit_gaze(result: Calibration, recorded: Recorded) -> None:
    model, frames = result.start.gaze, np.vstack(recorded.labelled)
    if result.options.driver_side == "right":
        frames = frames * (-1, 1, -1, 1, 1)
    try:
        model = fit_classifier(frames, model)
        result.also_fitted += ["gaze.zones", "gaze.classifier"]
    except Unidentified as reason:
        result.kept |= dict.fromkeys(["gaze.zones", "gaze.classifier"], str(reason))
    try:
        model = fit_dynamics(recorded.tracks, model)
        result.also_fitted.append("gaze.dynamics")
    except Unidentified as reason:
        result.kept["gaze.dynamics"] = str(reason)
    result.profile = replace(result.profile, gaze=model)


def _fit_driver(result: Calibration, workers: Workers, progress: Progress) -> None:
    options, study = result.options, result.study
    if STEER_GAIN in study.estimates:
        result.profile = replace(result.profile, steer_gain=study.estimates[STEER_GAIN].value)
    measured = {name: study.estimates[name] for name in PROCESS_NOISE if name in study.estimates}
    if study.glance_count < (least := 1 if options.as_given else LEAST_GLANCES):
        why = _why_too_few_glances(study, least)
        result.kept |= dict.fromkeys([*REWARDS, *sensor_names("")], why)
        for name, estimate in measured.items():
            del result.estimates[name]
            result.kept[name] = (
                f"measured as {estimate.value:.2g}, but rewards not fitted with it would give "
                "other thresholds"
            )
        return
    noise = {name.partition(".")[2]: estimate.value for name, estimate in measured.items()}
    start = replace(
        result.profile, process_variance=replace(result.start.process_variance, **noise)
    )
    result.snippets = snippets = _cut(study.stretches, options)
    displays = {snippet.display for snippet in snippets}
    if options.fits_sensing and len(displays) > MOST_DISPLAYS:
        raise InputError(
            f"the drives name {len(displays)} displays, and the sensing of at most {MOST_DISPLAYS} "
            "can be fitted; merge some, or use --fixed-sensing"
        )
    fitted = fit(
        snippets,
        start,
        options.method,
        receding=options.receding,
        sensors=options.fits_sensing,
        cautious=not options.as_given,
        workers=workers,
        progress=lambda message: progress(f"fitting: {message}"),
    )
    if options.fits_sensing and len(displays) == 1:
        # The rewards suit this one display, so a car that names none must sense as it does.
        (display,) = displays
        profile, *draws = (at_display(one, display) for one in (fitted.profile, *fitted.draws))
        fitted = replace(fitted, profile=profile, draws=draws)
    result.fit, result.profile = fitted, fitted.profile
    result.estimates |= fitted.estimates
    result.kept |= fitted.kept
    result.notes += fitted.notes + _remarks(result)
    result.failure = _failure(result, fitted)
    if options.evaluate:
        result.comparison = compare(
            snippets,
            start,
            _rivals(options, steered=study.steered_s > 0),
            receding=options.receding,
            sensors=options.fits_sensing,
            workers=workers,
            progress=progress,
        )


def _rivals(options: Options, steered: bool) -> list[str]:
    methods = ["exact", options.method]
    if steered:  # On glances alone, all these are the exact method.
        methods += ["srmcl"] + ["srmce"] * (not options.receding)
        methods += ["phatak", "golub"] * options.fits_sensing
    return list(dict.fromkeys(methods))


def _cut(stretches: Sequence[Snippet], options: Options) -> list[Snippet]:
    if not options.as_given:
        seconds = options.snippet_s or options.usual_snippet_s
        return [part for stretch in stretches for part in stretch.cut(seconds)]
    if options.snippet_s:
        return [part for stretch in stretches for part in stretch.cut_as_given(options.snippet_s)]
    longest = max(stretches, key=len)
    if (seconds := (len(longest) - 1) * STEP_S) > options.longest_snippet_s:
        raise InputError(
            f"{longest.drive}: {seconds:g} s is over the limit of {options.longest_snippet_s:g} s "
            "for one snippet; give the snippets' length with --snippet"
        )
    return list(stretches)


def _why_too_few_glances(study: Study, least: int) -> str:
    if study.stretches:
        return f"{study.glance_count} usable glances off the road, and it takes {least}"
    causes = Counter(study.dropped_s).most_common(3)
    return "no stretch is usable: " + ", ".join(f"{cause} for {s:,.0f} s" for cause, s in causes)


def _remarks(result: Calibration) -> list[str]:
    speeds_kmh = 3.6 * np.concatenate([snippet.speed_mps for snippet in result.snippets])
    slow, fast = np.quantile(speeds_kmh, [0.02, 0.98])
    notes = []
    if fast < slow * _ONE_SPEED_RATIO:
        notes.append(
            f"one speed, {slow:.0f} to {fast:.0f} km/h: how thresholds change with speed is the "
            "model's prediction, not a finding"
        )
    if len({snippet.display for snippet in result.snippets}) > 1 and result.profile.displays:
        notes.append("a car uses a display's sensing only if its ECU.toml names that display")
    if not VARIANTS[result.options.method].soft:
        notes.append(
            "the rewards' common scale is the start's, and the car's thresholds depend on it"
        )
    return notes


def _failure(result: Calibration, fitted: Fit) -> str:
    if fitted.failure or result.options.as_given:
        return fitted.failure
    before, after = (gaze_loss(result.snippets, p) for p in (result.start, fitted.profile))
    if not after < 1.02 * before + 5:
        return (
            "the fit predicts these glances worse than its start does "
            f"({after:,.0f} against {before:,.0f} nats): the method does not suit these drives"
        )
    return ""


def _set_warning_rate(
    result: Calibration, recorded: Recorded, installation: Installation, workers: Workers
) -> None:
    wanted = result.options.warning_rate
    try:
        result.warning_rate = match_warning_rate(
            result.profile,
            list(zip(recorded.tracks, recorded.samples, strict=True)),
            None if wanted == "timer" else wanted,
            result.options.policy,
            installation,
            workers,
        )
    except Unidentified as reason:
        result.failure = f"the warning rate cannot be set: {reason}"
        return
    result.profile = replace(result.profile, warning=WarningSettings(result.warning_rate.index))
    result.also_fitted.append("warning.index")
