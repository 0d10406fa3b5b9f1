"""Event lists: when each conflict begins, and who drove each clip."""

import csv
import math
from dataclasses import dataclass, field
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.streams import open_text
from firmware_bridge.tables.cells import LATEST_S
from firmware_bridge.tables.reader import as_written, find_header_row

TIME_COLUMNS = ("conflict_start_s", "start_s")
MOST_ROWS = 1_000_000


@dataclass
class Events:
    """By clip. A drive without clips is the clip ""."""

    starts_s: dict[str, list[float]] = field(default_factory=dict)
    drivers: dict[str, str] = field(default_factory=dict)


def read_events(path: Path) -> Events:
    """A row without a time only names a clip's driver. Other columns are the user's notes."""
    events = Events()
    with open_text(path) as text:
        names, separator, header_line = find_header_row(text, path, TIME_COLUMNS, "an event list")
        time_column = next(name for name in TIME_COLUMNS if name in names)
        rows = csv.reader(text, delimiter=separator, skipinitialspace=True)
        try:
            for cells in rows:
                if rows.line_num > MOST_ROWS:
                    raise ValueError(f"more than {MOST_ROWS:,} rows")
                if any(cell.strip() for cell in cells[len(names) :]):
                    raise ValueError("more cells than the header has names")
                if any(cell.strip() for cell in cells):
                    _add(events, dict(zip(names, cells, strict=False)), time_column)
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}: line {header_line + rows.line_num}: {error}") from None
    return events


def _add(events: Events, row: dict[str, str], time_column: str) -> None:
    clip, driver = as_written(row.get("clip", "")), as_written(row.get("driver", ""))
    starts_s = events.starts_s.setdefault(clip, [])
    if driver and events.drivers.setdefault(clip, driver) != driver:
        raise ValueError(f"clip {clip!r:.40} has two drivers")
    if cell := row.get(time_column, "").strip():
        try:
            start_s = float(cell.replace(",", "."))
        except ValueError:
            start_s = math.nan
        if not abs(start_s) <= LATEST_S:
            raise ValueError(f"{time_column}: expected seconds, not {cell!r:.40}")
        starts_s.append(start_s)
