"""The options of every command that reads drives from files."""

import argparse
import math
from pathlib import Path

from edge.drives import Reading
from firmware_bridge.canbus.options import add_vehicle_options, plan_from_arguments
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.errors import InputError
from firmware_bridge.tables.cells import LATEST_S


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add_vehicle_options(parser)
    parser.add_argument(
        "--offset",
        metavar="FILE=SECONDS",
        action="append",
        default=[],
        help="add this to the times of one file",
    )


def reading_from_arguments(arguments: argparse.Namespace, fallback: Plan | None = None) -> Reading:
    """For `arguments.files`. `fallback` serves where --vehicle is not given."""
    for path in arguments.files:
        path.open("rb").close()
    plan = plan_from_arguments(arguments) or fallback
    offsets_s: dict[Path, float] = {}
    for text in arguments.offset:
        path, offset_s = _offset(text, arguments.files)
        if path in offsets_s:
            raise InputError(f"--offset {text}: {path} already has one")
        offsets_s[path] = offset_s
    return Reading(plan, offsets_s)


def input_paths(arguments: argparse.Namespace) -> list[Path]:
    """Every file that the arguments name for reading, so that no output replaces one."""
    named = [
        getattr(arguments, name, None) for name in ("vehicle", "profile", "config", "supervisor")
    ]
    dbcs = [text.rpartition("=")[2] for text in arguments.dbc]
    return [Path(name) for name in [*arguments.files, *named, *dbcs] if name]


def _offset(text: str, paths: list[Path]) -> tuple[Path, float]:
    name, _, number = text.rpartition("=")
    try:
        offset_s = float(number.replace(",", "."))
    except ValueError:
        offset_s = math.nan
    if not (name and abs(offset_s) <= LATEST_S):
        raise InputError(f"--offset {text}: expected FILE=SECONDS, as in gaze.csv=-12.5")
    matches = [path for path in paths if path.resolve() == Path(name).resolve()]
    matches = matches or [path for path in paths if path.name == name]
    if len(matches) != 1:
        raise InputError(f"--offset {text}: {name} is not exactly one of the files to read")
    return matches[0], offset_s
