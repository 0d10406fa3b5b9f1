"""Line charts and histograms as inline SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from calibration.report import svg
from calibration.report.page import Html
from calibration.report.svg import Axis, Floats

_SIZE = (500, 270)
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 480, 18, 228


@dataclass(frozen=True)
class Series:
    """Points in order of x. NaN breaks the line; `low` and `high` bound a shaded interval."""

    label: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    style: Literal["line", "dashed", "points", "steps"] = "line"


@dataclass(frozen=True)
class Mark:
    """A labelled line across the chart at `x` or at `y`, such as a limit."""

    label: str
    x: float = np.nan
    y: float = np.nan


def line_chart(
    series: Sequence[Series],
    *,
    title: str,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    log_y: bool = False,
    marks: Sequence[Mark] = (),
) -> Html:
    heights = [part for s in series for part in (s.y, s.low, s.high) if part is not None]
    across = Axis.around(
        _joined(*(s.x for s in series), [m.x for m in marks]), _LEFT, _RIGHT, log_x
    )
    up = Axis.around(_joined(*heights, [m.y for m in marks]), _BOTTOM, _TOP, log_y)
    drawing = "".join(_draw(s, across, up, svg.colour(n)) for n, s in enumerate(series))
    return _chart(
        title, (across, x_label), (up, y_label), drawing, [s.label for s in series], marks
    )


def histogram(
    groups: Mapping[str, ArrayLike],
    *,
    title: str,
    x_label: str,
    bins: int = 40,
    share: bool = False,
    log_y: bool = False,
    marks: Sequence[Mark] = (),
) -> Html:
    """Overlaid histograms on common bins: counts, or with `share` each group's percentages."""
    values = [(known := _joined(group))[np.isfinite(known)] for group in groups.values()]
    across = Axis.around(_joined(*values, [mark.x for mark in marks]), _LEFT, _RIGHT)
    edges = np.linspace(across.low, across.high, bins + 1)
    heights = [
        np.histogram(group, edges)[0] * (100 / max(len(group), 1) if share else 1)
        for group in values
    ]
    up = Axis.around(_joined(*heights, [0]), _BOTTOM, _TOP, log_y)
    # On a logarithmic axis the floor lies below the lowest bar, so that a single count shows.
    up = replace(up, low=up.low / 2)
    width = (_RIGHT - _LEFT) / bins
    drawing = ""
    for number, height in enumerate(heights):
        corners = zip(
            across.pixels(edges[:-1])[height > 0], up.pixels(height)[height > 0], strict=True
        )
        bars = "".join(
            f"M{x:.1f} {_BOTTOM}V{y:.1f}h{width * 0.9:.1f}V{_BOTTOM}z" for x, y in corners
        )
        opacity = 0.55 if len(heights) > 1 else 0.9
        drawing += f'<path d="{bars}" fill="{svg.colour(number)}" opacity="{opacity}"/>'
    y_label = "share, %" if share else "count"
    return _chart(title, (across, x_label), (up, y_label), drawing, list(groups), marks)


def _joined(*parts: ArrayLike) -> Floats:
    return np.concatenate([np.asarray(part, float).ravel() for part in parts])


def _draw(series: Series, across: Axis, up: Axis, paint: str) -> str:
    x, y = across.pixels(series.x), up.pixels(series.y)
    band = ""
    if series.low is not None and series.high is not None:
        low, high = up.pixels(series.low), up.pixels(series.high)
        known = np.isfinite(x + low + high)
        at, low, high = x[known], low[known], high[known]
        if series.style == "points":
            whiskers = "".join(map("M{:.1f} {:.1f}V{:.1f}".format, at, low, high))
            band = f'<path class="line" d="{whiskers}" stroke="{paint}"/>'
        else:
            outline = svg.path_data(_joined(at, at[::-1]), _joined(low, high[::-1]))
            band = f'<path d="{outline}" fill="{paint}" opacity="0.18"/>'
    if series.style == "steps":
        x, y = x.repeat(2)[1:], y.repeat(2)[:-1]
    data = svg.path_data(*_thinned(x, y), joined=series.style != "points")
    return f'{band}<path class="{series.style}" d="{data}" stroke="{paint}"/>'


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A long line as the lowest and highest point of each stretch, so that peaks survive."""
    stretches = 2 * (_RIGHT - _LEFT)
    if len(x) <= 4 * stretches:
        return x, y
    starts = np.linspace(0, len(x), stretches, endpoint=False).astype(int)
    x_ends, y_ends = (
        np.column_stack([np.fmin.reduceat(part, starts), np.fmax.reduceat(part, starts)]).ravel()
        for part in (x, y)
    )
    return x_ends, y_ends


def _chart(
    title: str,
    horizontal: tuple[Axis, str],
    vertical: tuple[Axis, str],
    drawing: str,
    labels: Sequence[str],
    marks: Sequence[Mark],
) -> Html:
    (across, x_label), (up, y_label) = horizontal, vertical
    parts = [
        svg.horizontal_grid(up, _LEFT, _RIGHT),
        svg.vertical_grid(across, _TOP, _BOTTOM, x_label),
        svg.text(-(_TOP + _BOTTOM) / 2, 12, y_label, attributes=' transform="rotate(-90)"'),
        drawing,
    ]
    styled = ' class="mark-label"'
    for mark in marks:
        x, y = float(across.pixels(mark.x)), float(up.pixels(mark.y))
        if np.isfinite(x):
            anchor = "end" if x > (_LEFT + _RIGHT) / 2 else "start"
            parts.append(f'<path class="mark" d="M{x:.1f} {_TOP}V{_BOTTOM}"/>')
            parts.append(svg.text(x, _TOP - 5, mark.label, anchor, styled))
        if np.isfinite(y):
            parts.append(f'<path class="mark" d="M{_LEFT} {y:.1f}H{_RIGHT}"/>')
            parts.append(svg.text(_RIGHT, y - 5, mark.label, "end", styled))
    legend = [(label, svg.colour(number)) for number, label in enumerate(labels) if label]
    return svg.figure(title, _SIZE, "".join(parts), legend)
