"""The page that `eyesup replay --report` writes."""

from pathlib import Path
from typing import Any

from calibration.report.page import (
    Html,
    Section,
    bullet_list,
    facts,
    paragraph,
    table,
    write_page,
)
from calibration.report.timeline import Timeline
from edge.profile import profile_digest
from edge.replay import Decisions
from edge.replay_job import ReplayJob

MOST_TIMELINES, MOST_ROWS = 50, 1000


class ReplayReport:
    """Where there are too many clips to draw, those with warnings come first."""

    def __init__(self) -> None:
        self._timelines: dict[str, Timeline] = {}
        self._warned: set[str] = set()

    def add(self, clip: str, decisions: Decisions) -> None:
        if clip not in self._timelines:
            self._drop_surplus()
            self._timelines[clip] = Timeline()
        self._timelines[clip].add(decisions)
        if decisions["stage"].any():
            self._warned.add(clip)

    def write(self, path: Path, job: ReplayJob, result: dict[str, Any]) -> None:
        """`result` is what --json prints."""
        self._drop_surplus()
        figures = {
            "Duration": f"{result['duration_s']:,.1f} s",
            "Clips": result["clips"],
            "Warnings": len(result["warnings"]),
            "Faults": len(result["faults"]),
            "Policy": result["policy"],
            "Profile digest": profile_digest(job.profile).hex()[:14],
        }
        if result["ticks_unlike_live"] is not None:
            figures["Ticks unlike live"] = result["ticks_unlike_live"]
        parts: list[Html | Section] = [facts(figures)]
        if result["notes"]:
            parts.append(Section("Notes on the input", [bullet_list(result["notes"])]))
        parts.append(Section("Timelines", self._charts(result)))
        parts += [_listing(key, result[key]) for key in ("warnings", "faults", "markers")]
        counts = [(name.replace("_", " "), count) for name, count in result["skipped"].items()]
        counts += [(f"invalid {name}", count) for name, count in result["invalid_samples"].items()]
        if counts:
            parts.append(Section("Skipped and invalid input", [table(["what", "count"], counts)]))
        write_page(path, "Replay", parts, ", ".join(file.name for file in job.paths))

    def _drop_surplus(self) -> None:
        if len(self._timelines) > MOST_TIMELINES:
            quiet = [clip for clip in self._timelines if clip not in self._warned]
            del self._timelines[(quiet or list(self._timelines))[-1]]

    def _charts(self, result: dict[str, Any]) -> list[Html]:
        charts = []
        if len(self._timelines) < result["clips"]:
            charts.append(
                paragraph(f"{MOST_TIMELINES} of the clips, preferring those with a warning.")
            )
        for clip, timeline in self._timelines.items():
            markers = [marker for marker in result["markers"] if marker["clip"] == clip]
            events = [(marker["kind"], marker["time_s"], marker["time_s"]) for marker in markers]
            charts.append(timeline.chart(f"Clip {clip}" if clip else "", events))
        return charts


def _listing(name: str, rows: list[dict[str, Any]]) -> Section:
    if not rows:
        return Section(name.capitalize(), [paragraph("None.")])
    keys = [key for key in rows[0] if key != "clip" or rows[-1]["clip"]]
    cells = [
        [f"{row[key]:.2f}" if key.endswith("_s") else row[key] for key in keys]
        for row in rows[:MOST_ROWS]
    ]
    parts = [table([key.replace("_s", ", s") for key in keys], cells)]
    if len(rows) > MOST_ROWS:
        parts.append(paragraph(f"And {len(rows) - MOST_ROWS:,} more, which --json lists."))
    return Section(name.capitalize(), parts)
