"""Compare warning policies on drives with a list of events.

The event list is CSV with a `conflict_start_s` or `start_s` column, and optionally `clip` and
`driver`. An event is caught by a warning from 3 s before it to 1 s after. docs/risk.md gives the
whole score. The 2 s timer (`eor`) is always included, as the yardstick.

example:
  eyesup evaluate drives.csv.gz --events conflicts.csv --report policies.html
"""

import argparse
from pathlib import Path

from calibration.comparison.compare import summarise, tally
from calibration.comparison.events import read_events
from calibration.comparison.page import HEADER, LEGEND, policy_rows, write_comparison
from calibration.comparison.variants import variants_of
from edge.cli import SUCCESS, add_json_option, print_json
from edge.drives import read_drives
from edge.input_options import add_input_options, input_paths, reading_from_arguments
from edge.monitor import Installation, Policy, create_monitor
from edge.profile import load_profile
from firmware_bridge.files import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="merged by time")
    parser.add_argument("--events", type=Path, required=True, metavar="EVENTS.csv")
    add_input_options(parser)
    parser.add_argument("--profile", metavar="P", help="a built-in profile's name, or a file")
    parser.add_argument(
        "--policy",
        type=str.lower,
        action="append",
        choices=[policy.name.lower() for policy in Policy],
        help="may be repeated (default: all)",
    )
    parser.add_argument("--driver-side", type=str.lower, choices=["left", "right"], default="left")
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="write the curves")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    check_outputs([arguments.events, *input_paths(arguments)], html=arguments.report)
    events = read_events(arguments.events)
    reading = reading_from_arguments(arguments)
    policies = [
        policy
        for policy in Policy
        if policy is Policy.EOR or not arguments.policy or policy.name.lower() in arguments.policy
    ]
    profile = load_profile(arguments.profile)
    timeouts_s = reading.plan.timeouts_s if reading.plan else {}
    installation = Installation(arguments.driver_side, timeouts_s=timeouts_s)
    monitor = create_monitor(profile, installation=installation)
    variants = [variant for policy in policies for variant in variants_of(policy, profile)]
    summary = summarise(tally(read_drives(arguments.files, reading), events, monitor, variants))
    if arguments.report:
        write_comparison(arguments.report, summary)
    if arguments.json:
        print_json(summary)
        return SUCCESS
    print(
        f"{summary['events']} of {sum(map(len, events.starts_s.values()))} listed events "
        "find the driver looking away; "
        f"{summary['quiet_hours']:.2f} h of quiet time, {summary['drivers']} drivers"
    )
    rows = [HEADER, *policy_rows(summary)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(LEGEND)
    return SUCCESS
