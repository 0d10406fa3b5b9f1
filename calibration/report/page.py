"""A page and its text parts. Every plain string is escaped; only `Html` is taken as markup."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from firmware_bridge.files import atomic_write

_MOODS = {True: "good", False: "bad", None: "unsure"}


@dataclass(frozen=True)
class Html:
    """Markup that this package built."""

    markup: str


@dataclass(frozen=True)
class Section:
    heading: str
    parts: Sequence[Html]


def escape(content: object) -> str:
    """Markup for any value. Fractions get four significant digits; None and NaN are a dash."""
    if isinstance(content, Html):
        return content.markup
    if content is None or (isinstance(content, Real) and math.isnan(content)):
        return "&ndash;"
    if _is_number(content):
        whole = isinstance(content, Integral) or 1000 <= abs(float(str(content))) < 1e9
        return format(content, ",.0f" if whole else ".4g")
    return html.escape(str(content))


def paragraph(text: str) -> Html:
    return Html(f"<p>{escape(text)}</p>")


def bullet_list(items: Iterable[object]) -> Html:
    return Html(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")


def badge(good: bool | None, text: str) -> Html:
    """A coloured word for a table's cell. None is neither good nor bad."""
    return Html(f'<span class="{_MOODS[good]}">{escape(text)}</span>')


def verdict(good: bool | None, headline: str, *details: str) -> Html:
    """A banner. None is neither good nor bad."""
    lines = "".join(paragraph(detail).markup for detail in details)
    return Html(
        f'<div class="verdict {_MOODS[good]}"><strong>{escape(headline)}</strong>{lines}</div>'
    )


def facts(values: Mapping[str, object]) -> Html:
    """A row of labelled figures."""
    tiles = (f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in values.items())
    return Html(f"<dl>{''.join(tiles)}</dl>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """Columns that hold only numbers are set to the right. An empty header is left out."""
    body = list(rows)
    classes = [
        ' class="number"' if all(cell is None or _is_number(cell) for cell in column) else ""
        for column in zip(*body, strict=True)
    ] or [""] * len(header)

    def row(tag: str, cells: Sequence[object]) -> str:
        pairs = zip(classes, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{escape(cell)}</{tag}>' for kind, cell in pairs)}</tr>"

    lines = ([row("th", header)] if header else []) + [row("td", cells) for cells in body]
    return Html(f'<div class="scroll"><table>{"".join(lines)}</table></div>')


def columns(*parts: Html) -> Html:
    """Parts side by side, where the window is wide enough."""
    return Html(f'<div class="columns">{"".join(part.markup for part in parts)}</div>')


def render_page(title: str, parts: Iterable[Html | Section], subtitle: str = "") -> str:
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    body = "\n".join(_section(p) if isinstance(p, Section) else p.markup for p in parts)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>\n{style}</style></head>\n<body>\n"
        f"<header><h1>{escape(title)}</h1><p>{escape(subtitle)}</p></header>\n"
        f"{body}\n</body></html>\n"
    )


def write_page(path: Path, title: str, parts: Iterable[Html | Section], subtitle: str = "") -> None:
    with atomic_write(path) as file:
        file.write(render_page(title, parts, subtitle).encode(errors="replace"))


def _section(section: Section) -> str:
    body = "\n".join(part.markup for part in section.parts)
    return f"<section><h2>{escape(section.heading)}</h2>\n{body}</section>"


def _is_number(content: object) -> bool:
    return isinstance(content, Real) and not isinstance(content, bool)
