"""Axes, paths and figure frames, from which the charts are drawn."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibration.report.page import Html, escape

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    @classmethod
    def around(cls, values: ArrayLike, start: float, end: float, log: bool = False) -> "Axis":
        """An axis with round ends that holds every value that can be drawn."""
        known = np.asarray(values, float)
        known = known[np.isfinite(known) & ((known > 0) | (not log))]
        low, high = (float(known.min()), float(known.max())) if known.size else (1.0, 1.0)
        if log:
            first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
            return cls(10.0**first, 10.0 ** max(last, first + 1), start, end, log)
        if high - low <= 1e-9 * abs(high):
            high = low + (abs(low) or 1)
        step = _round_step(high - low, 5)
        return cls(math.floor(low / step) * step, math.ceil(high / step) * step, start, end)

    def pixels(self, values: ArrayLike) -> Floats:
        """NaN for a value that has no place, such as zero on a logarithmic axis."""
        scale = np.log10 if self.log else np.positive
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = scale(self.low), scale(self.high)
            share = (scale(np.asarray(values, float)) - low) / (high - low)
        share = np.where(np.isfinite(share), share.clip(0, 1), np.nan)
        return self.start + share * (self.end - self.start)

    def ticks(self, pixels_apart: float) -> list[tuple[float, str]]:
        """Round values, as (pixel, label)."""
        count = max(abs(self.end - self.start) / pixels_apart, 2)
        if self.log:
            first, last = math.ceil(math.log10(self.low) - 1e-9), round(math.log10(self.high))
            powers = range(first, last + 1, max(math.ceil((last - first) / count), 1))
            values = [10.0**power for power in powers]
        else:
            step = _round_step(self.high - self.low, count)
            first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
            values = [multiple * step for multiple in range(first, last + 1)]
        return [(float(self.pixels(value)), f"{value:,.12g}") for value in values]


def _round_step(span: float, count: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / count))
    return next(
        power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= count * 1.3
    )


def colour(number: int) -> str:
    return f"var(--c{number % 6})"


def text(x: float, y: float, content: str, anchor: str = "middle", attributes: str = "") -> str:
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{attributes}>{escape(content)}</text>'
    )


def path_data(x: Floats, y: Floats, joined: bool = True) -> str:
    """A path through pixels, broken at NaN. A point that stands alone still shows as a dot."""
    parts, drawing, last = [], False, ""
    for across, down in zip(x.tolist(), y.tolist(), strict=True):
        point = f"{across:.1f} {down:.1f}"
        if math.isnan(across + down):
            drawing, point = False, ""
        elif point != last:
            parts.append(f"L{point}" if drawing else f"M{point}h0")
            drawing = joined
        last = point
    return "".join(parts)


def horizontal_grid(axis: Axis, left: float, right: float) -> str:
    return "".join(
        f'<path class="grid" d="M{left} {y:.1f}H{right}"/>' + text(left - 6, y + 4, label, "end")
        for y, label in axis.ticks(40)
    )


def vertical_grid(axis: Axis, top: float, bottom: float, label: str) -> str:
    lines = "".join(
        f'<path class="grid" d="M{x:.1f} {top}V{bottom}"/>' + text(x, bottom + 16, tick)
        for x, tick in axis.ticks(80)
    )
    return lines + text((axis.start + axis.end) / 2, bottom + 33, label)


def figure(
    title: str, size: tuple[float, float], drawing: str, legend: Iterable[tuple[str, str]]
) -> Html:
    """A captioned drawing. `legend` holds (label, colour)."""
    keys = "".join(
        f'<span><i style="background:{paint}"></i>{escape(label)}</span>' for label, paint in legend
    )
    width, height = size
    return Html(
        f'<figure class="{"narrow" if width < 640 else "wide"}">'
        f'<figcaption>{escape(title)}</figcaption><div class="legend">{keys}</div>'
        f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escape(title)}">'
        f"{drawing}</svg></figure>"
    )
