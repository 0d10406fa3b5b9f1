"""The timeline of a drive: speed, gaze, glance against threshold, warnings and faults."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibration.report import svg
from calibration.report.page import Html, escape
from calibration.report.svg import Axis
from cython_core.samples import Zone
from edge.decision import Fault, Stage

_WIDTH, _LEFT, _RIGHT = 1000, 158, 984
_ROW, _PANEL, _GAP = 16, 96, 16
_COLUMNS = 1024
_FIRST_COLUMN_NS = 40_000_000

_ZONE_COLOURS = {
    Zone.ROAD: "#9fd0b4",
    Zone.UNKNOWN: "#a9b1bc",
    Zone.MIRROR: "#62a8e5",
    Zone.WINDOW: "#2f6fbd",
    Zone.CLUSTER: "#a583d6",
    Zone.CABIN: "#6b3fa0",
    Zone.CLOSED: "#3a3f47",
}
_STAGE_COLOURS = {Stage.VISUAL: "#f0c232", Stage.CHIME: "#ee8422", Stage.URGENT: "#d12d2d"}
_NOTICES = (Fault.LEARNING_STRAIGHT_AHEAD, Fault.NOT_REAL_TIME, Fault.MUTED)
_NOTICE_COLOUR = "#c9ced6"

# What a column keeps of its ticks: the extremes of each curve, and a bit for each state seen.
_CURVES = ("speed_mps", "glance_s", "threshold_s")
_STATES = ("zone", "stage", "faults")


class Timeline:
    """Folds decisions into about a thousand columns, so that memory and page size stay flat.

    A column keeps its extremes and every state that it saw, so no warning or fault is lost.
    """

    def __init__(self) -> None:
        self._start_ns: int | None = None
        self._column_ns = _FIRST_COLUMN_NS
        self._used = 0
        self._lowest = np.full((len(_CURVES), _COLUMNS), np.nan)
        self._highest = self._lowest.copy()
        self._seen = np.zeros((len(_STATES), _COLUMNS), np.int64)

    def add(self, decisions: NDArray[Any]) -> None:
        """Take the next rows of a `DECISION_FIELDS` array."""
        if not len(decisions):
            return
        if self._start_ns is None:
            self._start_ns = int(decisions["time_ns"][0])
        elapsed_ns = (decisions["time_ns"] - self._start_ns).clip(0)
        while elapsed_ns.max() + self._column_ns // 2 >= self._column_ns * _COLUMNS:
            self._halve()
        column = (elapsed_ns + _FIRST_COLUMN_NS // 2) // self._column_ns
        starts = np.flatnonzero(np.diff(column, prepend=-1))
        at = column[starts]
        for row, name in enumerate(_CURVES):
            np.fmin.at(self._lowest[row], at, np.fmin.reduceat(decisions[name], starts))
            np.fmax.at(self._highest[row], at, np.fmax.reduceat(decisions[name], starts))
        for row, name in enumerate(_STATES):
            bits = decisions[name] if name == "faults" else 1 << decisions[name].astype(np.int64)
            np.bitwise_or.at(self._seen[row], at, np.bitwise_or.reduceat(bits, starts))
        self._used = max(self._used, int(at.max()) + 1)

    def chart(self, title: str = "", events: Sequence[tuple[str, float, float]] = ()) -> Html:
        """`events` holds (label, start_s, end_s) on the decisions' clock; each label gets a row."""
        start_s = (self._start_ns or 0) / 1e9
        span_s = max(self._used, 1) * self._column_ns / 1e9
        unit, unit_s = ("s", 1) if span_s <= 1200 else ("min", 60)
        # A clock that counts from 1970 makes unreadable labels.
        origin_s = start_s if abs(start_s) > 1e5 else 0
        low = (start_s - origin_s) / unit_s
        across = Axis(low, low + span_s / unit_s, _LEFT, _RIGHT)
        edges = np.linspace(_LEFT, _RIGHT, max(self._used, 1) + 1)
        zones, stages, faults = self._seen[:, : self._used]

        parts = [self._panel(edges, 10, "speed, km/h", {0: svg.colour(0)}, 3.6)]
        top = 10 + _PANEL + _GAP
        parts.append(_row(top, "gaze", _runs(edges, zones, _ZONE_COLOURS)))
        top += _ROW + _GAP
        parts.append(self._panel(edges, top, "glance, s", {1: svg.colour(3), 2: svg.colour(2)}, 1))
        top += _PANEL + _GAP
        rows = {"warning": _runs(edges, stages, _STAGE_COLOURS)}
        for fault in Fault:
            paint = _NOTICE_COLOUR if fault in _NOTICES else "var(--bad)"
            if runs := _runs(edges, faults, {fault: paint}):
                rows[fault.name.lower().replace("_", " ")] = runs
        if len(rows) == 1:
            rows["faults (none)"] = []
        for label, *times_s in events:
            left, right = across.pixels((np.array(times_s) - origin_s) / unit_s)
            rows.setdefault(label, []).append((left, right, svg.colour(5)))
        for label, runs in rows.items():
            parts.append(_row(top, label, runs))
            top += _ROW + 4
        x_label = f"time, {unit}" + (f" after {origin_s:.3f} s" if origin_s else "")
        if self._column_ns > 1e9:
            x_label += f" (a column shows the extremes of {self._column_ns / 1e9:.0f} s)"
        parts.insert(0, svg.vertical_grid(across, 10, top, x_label))
        legend = [("glance", svg.colour(3)), ("threshold", svg.colour(2))]
        legend += _keys(zones, _ZONE_COLOURS) + _keys(stages, _STAGE_COLOURS)
        return svg.figure(title, (_WIDTH, top + 40), "".join(parts), legend)

    def _halve(self) -> None:
        merges: list[tuple[NDArray[Any], np.ufunc, float]] = [
            (self._lowest, np.fmin, np.nan),
            (self._highest, np.fmax, np.nan),
            (self._seen, np.bitwise_or, 0),
        ]
        for values, merge, empty in merges:
            values[:, : _COLUMNS // 2] = merge(values[:, ::2], values[:, 1::2])
            values[:, _COLUMNS // 2 :] = empty
        self._column_ns *= 2
        self._used = (self._used + 1) // 2

    def _panel(
        self, edges: svg.Floats, top: int, label: str, curves: dict[int, str], scale: float
    ) -> str:
        highest = self._highest[:, : self._used] * scale
        lowest = self._lowest[:, : self._used] * scale
        up = Axis.around(np.append(highest[list(curves)], [0, 1]), top + _PANEL, top)
        x = ((edges[1:] + edges[:-1]) / 2)[: self._used].repeat(2)
        drawing = svg.horizontal_grid(up, _LEFT, _RIGHT)
        for row, paint in curves.items():
            y = up.pixels(np.column_stack([lowest[row], highest[row]]).ravel())
            drawing += f'<path class="line" d="{svg.path_data(x, y)}" stroke="{paint}"/>'
        return drawing + svg.text(_LEFT - 40, top + _PANEL / 2 + 4, label, "end")


def _runs(
    edges: svg.Floats, seen: NDArray[np.int64], colours: dict[Any, str]
) -> list[tuple[float, float, str]]:
    """(left, right, colour) of each stretch of columns with a bit set. Later colours lie on top."""
    runs = []
    for bit, paint in colours.items():
        changes = np.flatnonzero(np.diff(seen >> int(bit) & 1, prepend=0, append=0))
        runs += [(left, right, paint) for left, right in edges[changes].reshape(-1, 2)]
    return runs


def _row(top: int, label: str, runs: Sequence[tuple[float, float, str]]) -> str:
    shapes: dict[str, str] = {}
    for left, right, paint in [(_LEFT, _RIGHT, "var(--paper)"), *runs]:
        width = max(right - left, 1)
        shapes[paint] = shapes.get(paint, "") + f"M{left:.1f} {top}h{width:.1f}v{_ROW}H{left:.1f}z"
    paths = "".join(f'<path d="{data}" fill="{paint}"/>' for paint, data in shapes.items())
    caption = svg.text(_LEFT - 6, top + _ROW - 4, label, "end")
    return f"<g><title>{escape(label)}</title>{paths}{caption}</g>"


def _keys(seen: NDArray[np.int64], colours: dict[Any, str]) -> list[tuple[str, str]]:
    anywhere = int(np.bitwise_or.reduce(seen))
    return [(key.name.lower(), paint) for key, paint in colours.items() if anywhere >> key & 1]
