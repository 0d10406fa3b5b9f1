"""The comparison as a table and as a page."""

from pathlib import Path
from typing import Any

from calibration.report.charts import Series, line_chart
from calibration.report.page import Section, facts, paragraph, table, write_page

HEADER = ["policy", "caught", "lead time", "quiet warnings/h", "quiet share", "cross-validated"]
LEGEND = (
    "In brackets: 95 % intervals from resampling drivers. Cross-validated: each driver gets the "
    "sensitivity that, on the others, catches most without warning more often than the 2 s timer."
)


def policy_rows(summary: dict[str, Any]) -> list[list[str]]:
    rows = []
    for name, policy in summary["policies"].items():
        intervals, held_out = policy["intervals"], policy["cross_validated"]
        rows.append(
            [
                name,
                f"{policy['caught']}{_span(intervals['caught_share'], '.0%')}",
                _number(policy["median_lead_time_s"], ".1f", " s"),
                _number(policy["quiet_rate_per_h"], ".1f")
                + _span(intervals["quiet_rate_per_h"], ".0f"),
                _number(policy["quiet_share"], ".2%"),
                f"{held_out['caught']} at {_number(held_out['quiet_rate_per_h'], '.1f', '/h')}"
                if held_out
                else "-",
            ]
        )
    return rows


def write_comparison(path: Path, summary: dict[str, Any]) -> None:
    curves = {name: policy["curve"] for name, policy in summary["policies"].items()}
    chart = line_chart(
        [
            Series(name, [p["quiet_rate_per_h"] or 0 for p in curve], [p["caught"] for p in curve])
            for name, curve in curves.items()
        ],
        title="As each policy's sensitivity varies",
        x_label="warnings an hour in quiet time",
        y_label="events caught",
    )
    points = [
        [name, point["setting"], point["caught"], _number(point["quiet_rate_per_h"], ".1f")]
        for name, curve in curves.items()
        for point in curve
    ]
    scope = {
        "Events with the driver looking away": str(summary["events"]),
        "Quiet time": f"{summary['quiet_hours']:.2f} h",
        "Drivers": str(summary["drivers"]),
    }
    write_page(
        path,
        "Warning policies compared",
        [
            facts(scope),
            Section("As set", [table(HEADER, policy_rows(summary)), paragraph(LEGEND)]),
            Section(
                "Trade-off",
                [chart, table(["policy", "setting", "caught", "quiet warnings/h"], points)],
            ),
        ],
    )


def _number(value: float | None, style: str, unit: str = "") -> str:
    return "-" if value is None else f"{value:{style}}{unit}"


def _span(interval: list[float] | None, style: str) -> str:
    return f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
