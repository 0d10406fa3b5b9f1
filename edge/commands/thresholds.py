"""Print how long a glance may last at each speed, by plain AGB.

These are the model's own thresholds on a steady drive. The default policy keeps them from 1.0 to
3.0 s. A threshold beyond two minutes is printed as "never", and is null in JSON.

example:
  eyesup thresholds --profile test-track --speeds 20,40,60
"""

import argparse
import math

from cython_core.solver import Solver, SolverError
from edge.cli import SUCCESS, add_json_option, print_json
from edge.profile import BUILT_IN, load_profile
from firmware_bridge.errors import InputError

TOP_SPEED_KMH = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="P", help=f"a TOML file, or {', '.join(BUILT_IN)}")
    parser.add_argument(
        "--speeds",
        type=_speeds_kmh,
        default="20,40,60,80,110,130",
        metavar="KMH,...",
        help="default: %(default)s",
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    profile = load_profile(arguments.profile)
    solver = Solver(profile)
    try:
        thresholds_s = {
            f"{speed_kmh:g}": solver.threshold_s(speed_kmh / 3.6, profile.warning.index)
            for speed_kmh in arguments.speeds
        }
    except SolverError as error:
        raise InputError(f"{arguments.profile}: {error}") from None
    if arguments.json:
        print_json({speed: None if math.isinf(s) else s for speed, s in thresholds_s.items()})
        return SUCCESS
    print(" km/h  threshold")
    for speed, seconds in thresholds_s.items():
        print(f"{speed:>5}  {'never' if math.isinf(seconds) else f'{seconds:.2f} s':>9}")
    return SUCCESS


def _speeds_kmh(text: str) -> list[float]:
    try:
        speeds_kmh = [float(word) for word in text.split(",")]
        if all(0 <= speed <= TOP_SPEED_KMH for speed in speeds_kmh):
            return speeds_kmh
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"expected km/h from 0 to {TOP_SPEED_KMH}, such as 20,40,62.5, not {text!r}"
    )
