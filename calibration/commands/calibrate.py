"""Fit a profile to recorded drives, and report on the fit.

Each file is a drive, or one for each clip. A file with no speed, such as a tracker's table, joins
the CAN log beside it. What the drives cannot identify stays as in --start, and is named. A fit
that fails writes no profile and exits with 1. docs/calibration.md has more.

example:
  eyesup calibrate study/*.csv -o study.toml --report study.html --warning-rate timer
"""

import argparse
import sys
from pathlib import Path

from calibration.options import METHODS, Options
from calibration.status_line import StatusLine
from edge.cli import FAILED_CHECK, SUCCESS, add_json_option, print_json
from edge.input_options import add_input_options, input_paths, reading_from_arguments
from edge.monitor import Policy
from edge.profile import BUILT_IN, load_profile, save_profile
from firmware_bridge.files import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def choice(option: str, *words: str, help: str) -> None:
        text = f"{help} (default: {words[0]})"
        parser.add_argument(option, type=str.lower, choices=words, default=words[0], help=text)

    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="signal tables, CAN logs, recordings")
    add("-o", "--output", type=Path, required=True, metavar="OUT.toml", help="the profile")
    add("--report", type=Path, metavar="OUT.html", help="default: the profile's name with .html")
    add("--start", dest="profile", metavar="P", help=f"a TOML file, or {', '.join(BUILT_IN)}")
    choice("--method", *METHODS, help="how rewards and sensing are fitted")
    add("--snippet", type=float, metavar="SECONDS", help="cut the drives into parts this long")
    add(
        "--as-given",
        action="store_true",
        help="take each snippet as the model's own finite-horizon drive; fit only the rewards",
    )
    choice("--horizon", "receding", "snippet", help="plan 2 s ahead, or to the snippet's end")
    add("--fixed-sensing", action="store_true", help="keep the start's sensing off the road")
    add(
        "--drop-attentive",
        type=float,
        nargs="?",
        const=5.0,
        metavar="SECONDS",
        help="drop what follows this long a look at the road (5 if no number is given)",
    )
    add(
        "--warning-rate",
        type=_warning_rate,
        metavar="PER_HOUR|timer",
        help="set the warning index to this rate, or to the 2 s timer's",
    )
    choice("--policy", "default", "agb", help="whose warnings --warning-rate counts")
    choice("--driver-side", "left", "right", help="where the driver sat")
    add("--evaluate", action="store_true", help="compare methods on held-out drivers and speeds")
    add("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler, such as tcp://127.0.0.1:8786")
    add_input_options(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    options, start = _options(arguments), load_profile(arguments.profile)
    reading, report = reading_from_arguments(arguments), _report_path(arguments)
    # SciPy takes half a second to load, which --help and a mistyped option need not wait for.
    from calibration import findings
    from calibration.calibrate import calibrate
    from calibration.findings_page import write_report

    with StatusLine(log_every_s=5) as status:
        result = calibrate(arguments.files, start, options, reading, status.say)
    text = findings.as_text(result)
    if not result.failure:
        heading = f"Fitted by `eyesup calibrate`, method {options.method}.\n"
        save_profile(result.profile, arguments.output, heading + findings.parameter_text(result))
    write_report(result, report)
    if arguments.json:
        print_json(findings.as_json(result))
    else:
        print(f"{text}\nwrote {'' if result.failure else f'{arguments.output} and '}{report}")
    if result.failure:
        print(f"eyesup: {result.failure}; no profile was written", file=sys.stderr)
    return FAILED_CHECK if result.failure else SUCCESS


def _options(arguments: argparse.Namespace) -> Options:
    return Options(
        method=arguments.method,
        snippet_s=arguments.snippet,
        as_given=arguments.as_given,
        horizon=arguments.horizon,
        fixed_sensing=arguments.fixed_sensing,
        drop_attentive_s=arguments.drop_attentive,
        warning_rate=arguments.warning_rate,
        policy=Policy[arguments.policy.upper()],
        driver_side=arguments.driver_side,
        evaluate=arguments.evaluate,
        jobs=arguments.jobs,
        cluster=arguments.cluster,
    )


def _report_path(arguments: argparse.Namespace) -> Path:
    """Both outputs are checked first, so that a long fit is not lost to a mistyped folder."""
    output: Path = arguments.output
    report: Path = arguments.report or output.parent / f"{output.stem}.html"
    check_outputs(input_paths(arguments), toml=output, html=report)
    return report


def _warning_rate(text: str) -> float | str:
    try:
        return "timer" if text.lower() == "timer" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number or timer, not {text!r}") from None
