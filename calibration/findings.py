"""A calibration's results as text and as JSON."""

import math
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from calibration.calibrate import Calibration
from calibration.evaluation.policies import at_display
from cython_core.arrays import Floats
from cython_core.solver import Solver
from edge.profile import Profile
from firmware_bridge.settings import to_table

SPEEDS_KMH = (20, 40, 60, 80, 110, 130)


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
        *(f"  dropped {s:,.{int(s < 10)}f} s: {cause}" for cause, s in study.dropped_s.items()),
        "fitted (95 % interval):" if not result.failure else "reached, but not to be used:",
    ]
    for name, (value, low, high, weak) in result.estimates.items():
        interval = "" if math.isnan(low) else f"({low:.4g} to {high:.4g}){' weak' * weak}"
        lines.append(f"  {name:<28}{value:>11.4g}  {interval}".rstrip())
    lines += [f"  {name}" for name in result.also_fitted]
    lines += ["not identified, so kept from the start:"] * bool(result.kept)
    lines += [f"  {names}: {reason}" for names, reason in kept_by_reason(result)]
    return "\n".join(lines)


def as_text(result: Calibration) -> str:
    lines = [parameter_text(result)]
    rows: dict[str, Any] = {"km/h": SPEEDS_KMH, "start": thresholds_s(result.start)}
    for label, profile in fitted_profiles(result).items():
        rows[label] = thresholds_s(profile)
    lines.append("thresholds in s:")
    lines += [f"  {k:<20}" + "".join(f"{x:>7.4g}" for x in row) for k, row in rows.items()]
    lines += [warning_rate_text(result)] * bool(result.warning_rate)
    for test, scores in result.comparison.tests.items() if result.comparison else ():
        lines.append(f"{test + ':':<42}{'SE':>10}{'NLL':>10}{'KL':>10}")
        for name, row in scores.items():
            cells = "".join(f"{x:>10.4f}" for x in row) if row else "did not converge"
            cells = cells.replace("nan", "  -")
            lines.append(f"  {name:<40}{cells}")
    notes = result.notes + (result.comparison.notes if result.comparison else [])
    return "\n".join(lines + [f"note: {note}" for note in notes])


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def kept_by_reason(result: Calibration) -> list[tuple[str, str]]:
    names = defaultdict(list)
    for name, reason in result.kept.items():
        names[reason].append(name)
    return [(", ".join(alike), reason) for reason, alike in names.items()]


def fitted_profiles(result: Calibration) -> dict[str, Profile]:
    displays = sorted(
        {snippet.display for snippet in result.snippets} & set(result.profile.displays)
    )
    return {"fitted": result.profile} | {
        f"display {display}": at_display(result.profile, display) for display in displays
    }


def warning_rate_text(result: Calibration) -> str:
    rate = result.warning_rate
    if rate is None:
        return ""
    return (
        f"Warning index {rate.index:g} gives {rate.per_hour:.1f} warnings an hour on these drives, "
        f"for {rate.wanted_per_hour:.1f} wanted. The 2 s timer gives {rate.timer_per_hour:.1f}."
    )
