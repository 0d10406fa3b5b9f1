"""A calibration's results as a page, as text and as JSON."""

import math
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from calibration.calibrate import Calibration
from calibration.evaluation.comparison import Comparison
from calibration.evaluation.policies import at_display
from calibration.glances import observed_survival, predicted_survival, quantile_s
from calibration.report.charts import Mark, Series, line_chart
from calibration.report.page import (
    Html,
    Section,
    badge,
    bullet_list,
    columns,
    facts,
    paragraph,
    table,
    verdict,
    write_page,
)
from cython_core.arrays import Floats
from cython_core.planner import STEP_S
from cython_core.solver import Solver
from edge.profile import Profile
from firmware_bridge.settings import to_table

SPEEDS_KMH = (20, 40, 60, 80, 110, 130)
_CHART_SPEEDS_KMH = np.arange(20.0, 141, 10)
_MOST_DRIVE_ROWS = 1000


def thresholds_s(
    profile: Profile, speeds_kmh: Any = SPEEDS_KMH, index: float | None = None
) -> Floats:
    solver, index = Solver(profile), index or profile.warning.index
    return np.array([solver.threshold_s(speed_kmh / 3.6, index) for speed_kmh in speeds_kmh])


def as_json(result: Calibration) -> Any:
    """Infinite and unknown values are null. After a failure, so are the parameters."""
    study, comparison = result.study, result.comparison
    thresholds = dict(zip(map(str, SPEEDS_KMH), thresholds_s(result.profile).tolist(), strict=True))
    return _plain(
        {
            "parameters": None if result.failure else to_table(result.profile),
            "thresholds_s": None if result.failure else thresholds,
            "failure": result.failure or None,
            "method": result.options.method,
            "estimates": result.estimates,
            "also_fitted": result.also_fitted,
            "not_identified": result.kept,
            "recorded_s": round(study.recorded_s, 2),
            "used_s": round(study.used_s, 2),
            "steered_s": round(study.steered_s, 2),
            "dropped_s": {cause: round(s, 2) for cause, s in study.dropped_s.items()},
            "warning_rate": result.warning_rate and asdict(result.warning_rate),
            "evaluation": comparison and comparison.tests,
            "notes": result.notes + (comparison.notes if comparison else []),
            "drives": result.glances,
        }
    )


def parameter_text(result: Calibration) -> str:
    """What was used, what was fitted and what was not."""
    study = result.study
    lines = [
        f"used {study.used_s:,.0f} of {study.recorded_s:,.0f} s, {study.steered_s:,.0f} s of it "
        f"with lane and steering; {study.glance_count:,} glances",
        *(f"  dropped {s:,.0f} s: {cause}" for cause, s in study.dropped_s.items()),
        "fitted (95 % interval):" if not result.failure else "reached, but not to be used:",
    ]
    for name, (value, low, high, weak) in result.estimates.items():
        interval = "" if math.isnan(low) else f"({low:.4g} to {high:.4g}){' weak' * weak}"
        lines.append(f"  {name:<28}{value:>11.4g}  {interval}".rstrip())
    lines += [f"  {name}" for name in result.also_fitted]
    lines += ["not identified, so kept from the start:"] * bool(result.kept)
    lines += [f"  {names}: {reason}" for names, reason in _kept(result)]
    return "\n".join(lines)


def as_text(result: Calibration) -> str:
    lines = [parameter_text(result)]
    rows: dict[str, Any] = {"km/h": SPEEDS_KMH, "start": thresholds_s(result.start)}
    for label, profile in _fitted_profiles(result).items():
        rows[label] = thresholds_s(profile)
    lines.append("thresholds in s:")
    lines += [f"  {k:<20}" + "".join(f"{x:>7.4g}" for x in row) for k, row in rows.items()]
    lines += [_warning_rate(result)] * bool(result.warning_rate)
    for test, scores in result.comparison.tests.items() if result.comparison else ():
        lines.append(f"{test + ':':<42}{'SE':>10}{'NLL':>10}{'KL':>10}")
        for name, row in scores.items():
            cells = "".join(f"{x:>10.4f}" for x in row) if row else "did not converge"
            lines.append(f"  {name:<40}{cells}")
    notes = result.notes + (result.comparison.notes if result.comparison else [])
    return "\n".join(lines + [f"note: {note}" for note in notes])


def write_report(result: Calibration, path: Path) -> None:
    study, fitted = result.study, result.fit
    if result.failure:
        banner = verdict(False, "No profile was written", result.failure.capitalize() + ".")
    elif fitted is None:
        banner = verdict(None, "The driver's rewards were not fitted", "See what was kept, below.")
    else:
        banner = verdict(True, "The fit converged", f"{fitted.evaluations} evaluations.")
    figures = {
        "Recorded, min": round(study.recorded_s / 60, 1),
        "Used, min": round(study.used_s / 60, 1),
        "With lane and steering, min": round(study.steered_s / 60, 1),
        "Glances used": study.glance_count,
        "Warning index": f"{result.profile.warning.index:g}",
    }
    charts = [_threshold_chart(result), *([_glance_chart(result)] if result.snippets else [])]
    parts: list[Html | Section] = [banner, facts(figures)]
    parts += [bullet_list(result.notes)] * bool(result.notes)
    parts.append(Section("Thresholds and glances", [columns(*charts), *_glance_table(result)]))
    parts.append(Section("Parameters", _parameters(result)))
    if result.comparison:
        parts.append(Section("Evaluation", _evaluation(result.comparison)))
    if study.dropped_s:
        rows = [
            (c, round(s), round(100 * s / study.recorded_s, 1)) for c, s in study.dropped_s.items()
        ]
        parts.append(Section("Dropped", [table(["Cause", "Seconds", "Share, %"], rows)]))
    if result.glances:
        parts.append(Section("Glances by drive", _drives(result)))
    horizon = "the car's receding horizon" if result.options.receding else "each snippet's horizon"
    write_page(path, "Calibration", parts, f"Method {result.options.method}, on {horizon}")


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _kept(result: Calibration) -> list[tuple[str, str]]:
    names = defaultdict(list)
    for name, reason in result.kept.items():
        names[reason].append(name)
    return [(", ".join(alike), reason) for reason, alike in names.items()]


def _fitted_profiles(result: Calibration) -> dict[str, Profile]:
    displays = sorted(
        {snippet.display for snippet in result.snippets} & set(result.profile.displays)
    )
    return {"fitted": result.profile} | {
        f"display {display}": at_display(result.profile, display) for display in displays
    }


def _warning_rate(result: Calibration) -> str:
    rate = result.warning_rate
    if rate is None:
        return ""
    return (
        f"Warning index {rate.index:g} gives {rate.per_hour:.1f} warnings an hour on these drives, "
        f"for {rate.wanted_per_hour:.1f} wanted. The 2 s timer gives {rate.timer_per_hour:.1f}."
    )


def _threshold_chart(result: Calibration) -> Html:
    def curve(profile: Profile, index: float | None = None) -> Floats:
        seconds = thresholds_s(profile, _CHART_SPEEDS_KMH, index)
        return np.where(np.isfinite(seconds), seconds, np.nan)

    series = [Series(k, _CHART_SPEEDS_KMH, curve(p)) for k, p in _fitted_profiles(result).items()]
    if result.fit and result.fit.draws:
        curves = [curve(draw, result.profile.warning.index) for draw in result.fit.draws]
        low, high = np.quantile(curves, [0.025, 0.975], axis=0)
        series[0] = Series("fitted, with 95 % interval", _CHART_SPEEDS_KMH, series[0].y, low, high)
    series.insert(1, Series("start", _CHART_SPEEDS_KMH, curve(result.start), style="dashed"))
    return line_chart(
        series,
        title="Threshold against speed",
        x_label="speed, km/h",
        y_label="threshold, s",
        marks=[Mark("default policy's ceiling", y=3), Mark("its floor", y=1)],
    )


def _survivals(result: Calibration) -> dict[str, Floats]:
    return {
        "fitted": predicted_survival(result.snippets, result.profile),
        "start": predicted_survival(result.snippets, result.start),
        "observed": observed_survival(result.snippets),
    }


def _glance_chart(result: Calibration) -> Html:
    survivals = _survivals(result)
    steps = max(int(np.count_nonzero(survivals["observed"] > 0.003)), 25)
    duration_s = np.arange(1, steps + 1) * STEP_S
    styles: dict[str, Any] = {"fitted": "line", "start": "dashed", "observed": "steps"}
    series = [
        Series(name, duration_s, np.where(s > 1e-3, 100 * s, np.nan)[:steps], style=styles[name])
        for name, s in survivals.items()
    ]
    return line_chart(
        series,
        title="Glance durations, observed and predicted",
        x_label="duration, s",
        y_label="glances that last longer, %",
        log_y=True,
    )


def _glance_table(result: Calibration) -> list[Html]:
    parts = [paragraph(_warning_rate(result))] * bool(result.warning_rate)
    if not result.snippets:
        return parts
    shares = (0.25, 0.5, 0.75, 0.96)
    rows = [(name, *(quantile_s(s, q) for q in shares)) for name, s in _survivals(result).items()]
    return [*parts, table(["Glance duration, s", *(f"{q:.0%} end by" for q in shares)], rows)]


def _parameters(result: Calibration) -> list[Html]:
    starts, rows = to_table(result.start), []
    for name, (value, low, high, weak) in result.estimates.items():
        section, _, key = name.rpartition(".")
        if section.startswith("displays."):
            begun = asdict(at_display(result.start, section.partition(".")[2]).off_road_variance)
        else:
            begun = starts[section] if section else starts
        rows.append(
            (name, begun.get(key, 1), value, low, high, badge(None, "weak") if weak else "")
        )
    parts = [table(["Parameter", "Start", "Fitted", "95 % from", "to", ""], rows)] * bool(rows)
    if result.also_fitted:
        parts.append(paragraph(f"Also fitted: {', '.join(result.also_fitted)}."))
    return parts + [table(["Not identified, so kept", "Why"], _kept(result))] * bool(result.kept)


def _evaluation(comparison: Comparison) -> list[Html]:
    parts = [
        paragraph(
            "Each model predicts snippets from their first step. SE and NLL judge the car's path, "
            "KL the glances; lower is better. A dash is a missing signal or a fit that failed."
        )
    ]
    for test, scores in comparison.tests.items():
        rows = [(name, *(row or (None,) * 3)) for name, row in scores.items()]
        parts.append(table([test.capitalize(), "SE, m²", "NLL", "KL"], rows))
    return parts + [bullet_list(comparison.notes)] * bool(comparison.notes)


def _drives(result: Calibration) -> list[Html]:
    rows = [
        (
            drive.drive,
            drive.glances,
            round(drive.mean_s, 2),
            round(100 * drive.long_share, 1),
            drive.total_s,
            badge(
                not drive.failed, f"misses {', '.join(drive.failed)}" if drive.failed else "meets"
            ),
        )
        for drive in result.glances[:_MOST_DRIVE_ROWS]
    ]
    met = sum(not drive.failed for drive in result.glances)
    summary = (
        f"{met:,} of {len(result.glances):,} drives meet all three of NHTSA's 2013 criteria: "
        "at most 15 % of glances over 2 s, a mean of at most 2 s, and at most 12 s in all. "
        "They rate one task, so the total means something only where a drive is one task."
    )
    if len(rows) < len(result.glances):
        summary += f" The first {len(rows):,} are listed; --json gives all."
    header = ["Drive", "Glances", "Mean, s", "Over 2 s, %", "Total, s", "NHTSA"]
    return [paragraph(summary), table(header, rows)]
