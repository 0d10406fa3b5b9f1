"""Solve the driver model for each case in a JSON file.

The file holds a list of cases. Each has `parameters` (a profile's keys; null for an infinite
variance), `speed_mps`, and optionally `acceleration_mps2`, `curvature_per_m`, `horizon`,
`eyes_off_ticks` and `stropt`. docs/model.md describes the results.

example:
  eyesup solve cases.json --json
"""

import argparse
import json
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cython_core.limits import require_within
from cython_core.solver import LONGEST_GLANCE_TICKS, LONGEST_HORIZON, Solver
from cython_core.tables import Tables
from edge.cli import SUCCESS, add_json_option, print_json
from edge.monitor import build_tables
from edge.profile import Profile, load_profile
from firmware_bridge.errors import InputError
from firmware_bridge.files import read_text
from firmware_bridge.settings import from_table

SIZE_LIMIT_BYTES = 200_000_000
CAR_HORIZON = 50


@dataclass(frozen=True)
class Case:
    speed_mps: float
    parameters: Profile = load_profile()
    acceleration_mps2: float = 0.0
    curvature_per_m: float = 0.0
    horizon: int = CAR_HORIZON
    eyes_off_ticks: int = 0
    stropt: bool = False
    expected: Any = None

    def __post_init__(self) -> None:
        require_within(self, 0, 1000, "speed_mps")
        require_within(self, -1000, 1000, "acceleration_mps2")
        require_within(self, -1, 1, "curvature_per_m")
        require_within(self, 1, LONGEST_HORIZON, "horizon")
        require_within(self, 0, LONGEST_GLANCE_TICKS, "eyes_off_ticks")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    parser.add_argument(
        "--tables",
        action="store_true",
        help="give only the SRMCE switch probability, as the car finds it; "
        "a horizon other than the car's is solved exactly",
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    solve = _from_tables if arguments.tables else _exactly
    results = []
    for number, entry in enumerate(_read_entries(arguments.cases), start=1):
        place = f"{arguments.cases}: case {number}"
        case = from_table(Case, entry, place)
        try:
            results.append(solve(case))
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
    if arguments.json:
        print_json(results)
        return SUCCESS
    for number, result in enumerate(results, start=1):
        print(f"case {number}")
        for name, value in result.items():
            numbers = value if isinstance(value, tuple) else [value]
            print(f"  {name:<25}", *(f"{number:.6g}" for number in numbers))
    return SUCCESS


def _read_entries(path: Path) -> list[Any]:
    def with_infinities(table: dict[str, Any]) -> dict[str, Any]:
        """null stands for infinity, which is refused wherever it is not a sensor's variance."""
        return {key: math.inf if value is None else value for key, value in table.items()}

    text = read_text(path, SIZE_LIMIT_BYTES)
    try:
        entries = json.loads(text, object_hook=with_infinities)
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    if not isinstance(entries, list):
        raise InputError(f"{path}: expected a list of cases")
    return entries


def _exactly(case: Case) -> dict[str, Any]:
    solver = Solver(case.parameters, case.horizon)
    result = solver.solution(
        case.speed_mps, case.acceleration_mps2, case.curvature_per_m, case.eyes_off_ticks
    )._asdict()
    if case.stropt:
        from cython_core.stropt import gain_over_holding

        result["stropt_gain_over_holding"] = gain_over_holding(
            case.parameters,
            case.speed_mps,
            case.acceleration_mps2,
            case.horizon,
            case.eyes_off_ticks,
        )
    return result


def _from_tables(case: Case) -> dict[str, Any]:
    if case.horizon == CAR_HORIZON:
        probability = _tables(case.parameters).switch_probability(
            case.speed_mps, case.acceleration_mps2, case.eyes_off_ticks
        )
    else:
        probability = (
            Solver(case.parameters, case.horizon)
            .solution(case.speed_mps, case.acceleration_mps2, 0, case.eyes_off_ticks)
            .srmce_switch_probability
        )
    return {"srmce_switch_probability": probability}


@lru_cache(maxsize=32)
def _tables(profile: Profile) -> Tables:
    return build_tables(profile)
