"""Results as one self-contained HTML page."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from calibration.report.charts import Mark, Series, histogram, line_chart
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
from calibration.report.timeline import Timeline
from edge.monitor import TICK_NS
from hil.checks import Outcome
from hil.evidence import Evidence
from hil.harness import Result
from hil.reports import all_causes, figures, timing_caveat, warning_latencies_s
from hil.timing import DEADLINE_MS, Spread, Timing

_MOODS = {Outcome.PASSED: True, Outcome.FAILED: False}
_MOST_CAUSES = 5
_LEAST_MS = 0.01


def write_report(path: Path, results: Sequence[Result], title: str = "eyesup HIL report") -> None:
    parts: list[Html | Section] = [_banner(results)]
    if len(results) > 1:
        parts.append(Section("Scenarios", [_overview(results)]))
    parts += map(_section, results)
    setup = results[0].evidence.setup
    write_page(path, title, parts, f"{setup['Started']} · {setup['Rig']}")


def _banner(results: Sequence[Result]) -> Html:
    worst = Outcome.worst(result.outcome for result in results)
    causes = all_causes(results)
    lines = causes[:_MOST_CAUSES] or [f"All {sum(len(r.checks) for r in results)} checks held."]
    if len(causes) > _MOST_CAUSES:
        lines.append(f"And {len(causes) - _MOST_CAUSES} more, below.")
    lines += [f"{r.name}: {timing_caveat(r)}." for r in results if timing_caveat(r)]
    return verdict(_MOODS.get(worst), worst.value.capitalize(), *lines)


def _overview(results: Sequence[Result]) -> Html:
    shown = [
        {label: text.replace(" ", "\N{NO-BREAK SPACE}") for label, text in figures(result).items()}
        for result in results
    ]
    labels = list(dict.fromkeys(label for each in shown for label in each))
    rows = [
        [result.name, _badge(result.outcome), *map(each.get, labels)]
        for result, each in zip(results, shown, strict=True)
    ]
    return table(["Scenario", "Verdict", *labels], rows)


def _badge(outcome: Outcome) -> Html:
    return badge(_MOODS.get(outcome), outcome.value)


def _section(result: Result) -> Section:
    run = result.evidence
    parts = [paragraph(text) for text in (run.scenario.description, *run.notes) if text]
    parts += [facts(figures(result)), _timeline(run)]
    if run.timing is not None and not run.virtual:
        parts += [columns(*_latency_charts(run, run.timing)), _spreads(result, run.timing)]
    rows = [[check.name, _badge(check.outcome), check.detail] for check in result.checks]
    parts.append(table(["Check", "Outcome", "Measured"], rows))
    digests = ", ".join(sorted(digest.hex() for digest in run.playback.observer.digests))
    profile = (
        f"expected {run.rig.profile} ({run.expected_digest.hex()}); reported {digests or 'none'}"
    )
    parts.append(table(["Set-up", ""], list((run.setup | {"Profile": profile}).items())))
    if not result.passed and run.service_log:
        parts += [paragraph("The service's last messages:"), bullet_list(run.service_log)]
    return Section(f"{result.name}: {result.outcome.value}", parts)


def _timeline(run: Evidence) -> Html:
    ticks = run.ticks.copy()
    # On a grid from zero, so that each tick has a column of its own.
    ticks["time_ns"] = (ticks["number"] + max(ticks["time_ns"][:1].sum() // TICK_NS, 0)) * TICK_NS
    timeline = Timeline()
    timeline.add(ticks)
    events = [(f"rig: {f.label}", f.at_s, f.end_s) for f, confirmed, _ in run.injected if confirmed]
    return timeline.chart("The drive, as the service reported it", events)


def _latency_charts(run: Evidence, timing: Timing) -> list[Html]:
    def tail(label: str, values_ms: np.typing.ArrayLike) -> Series:
        """Each value against the share of ticks that took at least as long, thinned by rank."""
        values = np.asarray(values_ms, float)
        slowest_first = -np.sort(-values[np.isfinite(values)])
        ranks = np.unique(np.geomspace(1, max(len(slowest_first), 1), 400).round()).astype(int)
        ranks = ranks[ranks <= len(slowest_first)][::-1]
        return Series(label, slowest_first[ranks - 1].clip(_LEAST_MS), 100 * ranks / len(values))

    deadline = [Mark("40 ms deadline", x=DEADLINE_MS)]
    return [
        histogram(
            {"due to status frame": timing.latencies_ms},
            title="Latency",
            x_label="ms",
            log_y=True,
            marks=deadline if timing.latency_ms.max > DEADLINE_MS / 4 else [],
        ),
        line_chart(
            [
                tail("latency", timing.latencies_ms),
                tail("wake-up lateness", run.ticks["lateness_us"] / 1e3),
            ],
            title="The tail against the deadline",
            x_label="ms",
            y_label="ticks at least this slow, %",
            log_x=True,
            log_y=True,
            marks=deadline,
        ),
    ]


def _spreads(result: Result, timing: Timing) -> Html:
    rows = {
        "Latency from due to status frame, ms": (timing.latency_ms, "rig"),
        f"Jitter of the {timing.period_ms:.3f} ms period, ms": (timing.jitter_ms, "rig"),
        "From glance to warning, s": (Spread.of(warning_latencies_s(result)), "rig"),
        "Wake-up lateness, ms": (timing.wake_ms, "service"),
        "Compute time, µs": (timing.compute_us, "service"),
        "The rig's own pacing error, ms": (result.evidence.pacing_ms, "rig"),
    }
    return table(
        ["Timing", "Measured by", "Median", "p99", "Worst"],
        [
            [label, by, *(round(value, 3) for value in spread)]
            for label, (spread, by) in rows.items()
            if not math.isnan(spread.max)
        ],
    )
