"""Watch the real service warn a simulated driver, then read the report.

A generated drive goes over an emulated CAN bus and a pseudo-terminal into `eyesup run`, in real
time. All that is shown comes back from the service's status frames. It needs no hardware or root.

example:
  eyesup demo
"""

import argparse
import itertools
import os
import sys
import tempfile
from pathlib import Path

from edge.cli import FAILED_CHECK, SUCCESS
from firmware_bridge.files import check_outputs
from hil.checks import Outcome
from hil.dashboard import Dashboard
from hil.harness import run_scenario
from hil.page import write_report
from hil.reports import figures
from hil.rig import Rig
from hil.scenario import load_scenario

_SCENARIO = Path(__file__).parents[1] / "demo.toml"
# The demo has to work on a busy laptop. `eyesup hil run` judges timing.
_RIG = Rig(timing=False, slack_s=0.5)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        type=Path,
        metavar="OUT.html",
        help="default: eyesup-demo.html, numbered if that exists",
    )


def run(arguments: argparse.Namespace) -> int:
    report = arguments.report or _unused_path()
    check_outputs([], html=report)
    scenario = load_scenario(_SCENARIO)
    print(f"{scenario.description} ({scenario.duration_s:g} s, simulated).")
    print("Car and lane camera -> CAN, head tracker -> serial -> eyesup run -> status frames\n")
    sys.stdout.flush()
    result = run_scenario(scenario, _RIG, watcher=Dashboard(sys.stdout).show)
    print("\n" + ", ".join(f"{label}: {value}" for label, value in figures(result).items()))
    print("\n".join(result.causes) or "Every warning came when offline replay says it should.")
    write_report(report, [result], "eyesup demo")
    print(f"Report: {report.resolve()}")
    return FAILED_CHECK if result.outcome is Outcome.FAILED else SUCCESS


def _unused_path() -> Path:
    folder = Path() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp(prefix="eyesup-"))
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (folder / f"eyesup-demo{suffix}.html" for suffix in suffixes)
    return next(path for path in paths if not os.path.lexists(path))
