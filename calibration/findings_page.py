"""A calibration as one HTML page."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from calibration.calibrate import Calibration
from calibration.evaluation.comparison import Comparison
from calibration.evaluation.policies import at_display
from calibration.findings import fitted_profiles, kept_by_reason, thresholds_s, warning_rate_text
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
from edge.profile import Profile
from firmware_bridge.settings import to_table

_CHART_SPEEDS_KMH = np.arange(20.0, 141, 10)
_MOST_DRIVE_ROWS = 1000


def write_report(result: Calibration, path: Path) -> None:
    study, fitted = result.study, result.fit
    if result.failure:
        banner = verdict(False, "No profile was written", f"The cause: {result.failure}.")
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
    parts: list[Html | Section] = [banner, facts(figures)]
    parts += [bullet_list(result.notes)] * bool(result.notes)
    parts.append(Section("Thresholds and glances", _thresholds_and_glances(result)))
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


def _thresholds_and_glances(result: Calibration) -> list[Html]:
    rate = [paragraph(warning_rate_text(result))] * bool(result.warning_rate)
    if not result.snippets:
        return [columns(_threshold_chart(result)), *rate]
    survivals = predicted_survival(
        result.snippets, {"fitted": result.profile, "start": result.start}
    )
    survivals["observed"] = observed_survival(result.snippets)
    shares = (0.25, 0.5, 0.75, 0.96)
    return [
        columns(_threshold_chart(result), _glance_chart(survivals)),
        *rate,
        table(
            ["Glance duration, s", *(f"{share:.0%} end by" for share in shares)],
            [(name, *(quantile_s(s, share) for share in shares)) for name, s in survivals.items()],
        ),
    ]


def _threshold_chart(result: Calibration) -> Html:
    def curve(profile: Profile, index: float | None = None) -> Floats:
        seconds = thresholds_s(profile, _CHART_SPEEDS_KMH, index)
        return np.where(np.isfinite(seconds), seconds, np.nan)

    series = [Series(k, _CHART_SPEEDS_KMH, curve(p)) for k, p in fitted_profiles(result).items()]
    if result.fit and result.fit.draws:
        curves = [curve(draw, result.profile.warning.index) for draw in result.fit.draws]
        low, high = np.quantile(curves, [0.025, 0.975], axis=0)
        series[0] = Series("fitted, with 95 % interval", _CHART_SPEEDS_KMH, series[0].y, low, high)
    series.insert(
        1, Series("start, in use so far", _CHART_SPEEDS_KMH, curve(result.start), style="dashed")
    )
    return line_chart(
        series,
        title="Threshold against speed",
        x_label="speed, km/h",
        y_label="threshold, s",
        marks=[Mark("default policy's ceiling", y=3), Mark("its floor", y=1)],
    )


def _glance_chart(survivals: dict[str, Floats]) -> Html:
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
    return parts + [table(["Not identified, so kept", "Why"], kept_by_reason(result))] * bool(
        result.kept
    )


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
