"""Test the service through its wires: play drives, inject faults and judge the deadlines.

`list` names the shipped scenarios. `run` takes those names, scenario files, or logs to play.
Without --rig it starts `eyesup run` here, on emulated wires. docs/hil.md describes the files.

examples:
  eyesup hil list
  eyesup hil run nominal tracker-unplug --report hil.html --junit hil.xml
  eyesup hil run drive.log.gz --vehicle toyota-rav4 --dbc toyota.dbc
  eyesup hil run addw --virtual
  eyesup hil run nominal --fault stop@5+0.1
"""

import argparse
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

from edge.cli import FAILED_CHECK, SUCCESS, add_json_option, print_json
from edge.input_options import add_input_options, input_paths, reading_from_arguments
from edge.monitor import Policy
from firmware_bridge.canbus.options import dbcs_from_arguments
from firmware_bridge.errors import InputError, printable
from firmware_bridge.files import atomic_write, check_outputs
from firmware_bridge.settings import from_table
from hil.harness import Result, run_scenario
from hil.page import write_report
from hil.reports import as_json, as_junit, as_text
from hil.rig import Rig, load_rig
from hil.scenario import Injection, Scenario, load_scenario, log_scenario, scenario_names

_FAULT = re.compile(r"([\w-]+)@(\d+(?:\.\d*)?)(?:\+(\d*\.?\d+))?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    lister, runner = (
        actions.add_parser(
            name, help=summary, description=__doc__, formatter_class=parser.formatter_class
        )
        for name, summary in (("list", "name the shipped scenarios"), ("run", "run scenarios"))
    )
    add_json_option(lister)
    add = runner.add_argument
    add("scenarios", nargs="+", metavar="SCENARIO", help="a name, a TOML file, or a log")
    add("--rig", type=Path, metavar="RIG.toml", help="how to reach the service")
    add("--virtual", action="store_true", help="as fast as possible; gives no timing verdict")
    add("--no-timing", action="store_true", help="measure timing, but do not judge it")
    add("--duration", type=float, metavar="SECONDS", help="in place of the scenario's")
    add("--log", type=Path, action="append", default=[], metavar="FILE", help="drive this instead")
    add("--clip", help="which clip of a signal table to play")
    add_input_options(runner)
    add("--profile", metavar="P", help="the profile that the service is expected to run")
    add("--service-profile", metavar="P", help="give the local service this profile instead")
    add("--supervisor", type=Path, metavar="FILE", help="a solved model that joins the profile")
    policies = [policy.name.lower() for policy in Policy]
    add("--policy", type=str.lower, choices=policies, help="the one that is expected")
    add("--fault", action="append", default=[], metavar="KIND@AT[+FOR]", help="also inject this")
    add("--report", type=Path, metavar="OUT.html", help="one self-contained page")
    add("--junit", type=Path, metavar="OUT.xml", help="a test case for each check")
    add("--results", type=Path, metavar="OUT.json", help="save what --json prints")
    add("-v", "--verbose", action="store_true", help="also print the checks that held")
    add_json_option(runner)


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "list":
        return _list(arguments.json)
    rig, scenarios = _rig(arguments), _scenarios(arguments)
    _check_outputs(arguments, rig)
    if rig.buses and sys.stderr.isatty():
        print(f"listening for {rig.listen_s:g} s before each scenario", file=sys.stderr)
    results = []
    for scenario in scenarios:
        results.append(run_scenario(scenario, rig, virtual=arguments.virtual, show_progress=True))
        if not arguments.json:
            if len(results) == 1:
                print(printable(f"Rig: {results[0].evidence.setup['Rig']}"))
            print(as_text(results[-1], arguments.verbose), flush=True)
        # After each, so that a later refusal or Ctrl-C loses no finished run.
        _save(arguments, results)
    if arguments.json:
        print_json(as_json(results))
    elif len(results) > 1:
        print(f"{sum(result.passed for result in results)} of {len(results)} scenarios passed")
    return SUCCESS if all(result.passed for result in results) else FAILED_CHECK


def _list(as_json: bool) -> int:
    if as_json:
        print_json(scenario_names())
    else:
        for scenario in map(load_scenario, scenario_names()):
            print(f"{scenario.name:<15}{scenario.duration_s:>4.0f} s  {scenario.description}")
    return SUCCESS


def _rig(arguments: argparse.Namespace) -> Rig:
    rig = load_rig(arguments.rig) if arguments.rig else Rig()
    if arguments.service_profile and rig.buses:
        raise InputError("--service-profile needs the local rig; a bench runs what it was given")
    return replace(
        rig,
        vehicle=arguments.vehicle or rig.vehicle,
        dbcs=({} if arguments.vehicle else rig.dbcs) | dbcs_from_arguments(arguments),
        profile=arguments.profile or rig.profile,
        supervisor=arguments.supervisor or rig.supervisor,
        policy=Policy[arguments.policy.upper()] if arguments.policy else rig.policy,
        timing=rig.timing and not arguments.no_timing,
        service=replace(rig.service, profile=arguments.service_profile or rig.service.profile),
    )


def _scenarios(arguments: argparse.Namespace) -> list[Scenario]:
    """Logs named among the scenarios are merged into one drive."""
    names = arguments.scenarios
    logs = [
        name
        for name in names
        if name.lower() not in scenario_names() and Path(name).suffix.lower() not in ("", ".toml")
    ]
    scenarios = [load_scenario(name) for name in names if name not in logs]
    if arguments.log:
        scenarios = [scenario.on_logs(tuple(arguments.log)) for scenario in scenarios]
    if logs:
        scenarios.append(log_scenario(tuple(map(Path, logs))))
    arguments.files = list(dict.fromkeys(path for each in scenarios for path in each.logs))
    without_vehicle = argparse.Namespace(**vars(arguments) | {"vehicle": None, "dbc": []})
    offsets_s = reading_from_arguments(without_vehicle).offsets_s
    faults = tuple(map(_fault, arguments.fault))
    try:
        return [
            replace(
                each,
                duration_s=each.duration_s if arguments.duration is None else arguments.duration,
                clip=arguments.clip or each.clip,
                offsets_s=each.offsets_s | offsets_s,
                faults=each.faults + faults,
            )
            for each in scenarios
        ]
    except ValueError as error:
        raise InputError(f"--duration or --fault: {error}") from None


def _fault(text: str) -> Injection:
    match = _FAULT.fullmatch(text.strip())
    if match is None:
        raise InputError(f"--fault {text}: expected KIND@AT or KIND@AT+FOR, as in stop@5+0.1")
    kind, at_s, for_s = match.groups()
    table = {"kind": kind.replace("-", "_"), "at_s": float(at_s), "for_s": float(for_s or 1)}
    return from_table(Injection, table, f"--fault {text}")


def _check_outputs(arguments: argparse.Namespace, rig: Rig) -> None:
    named = [*arguments.scenarios, arguments.rig, rig.vehicle, rig.supervisor]
    named += [rig.profile, rig.service.profile]
    inputs = [*input_paths(arguments), *rig.dbcs.values(), *map(Path, filter(None, named))]
    check_outputs(inputs, html=arguments.report, xml=arguments.junit, json=arguments.results)


def _save(arguments: argparse.Namespace, results: list[Result]) -> None:
    if arguments.report:
        write_report(arguments.report, results)
    if arguments.junit:
        with atomic_write(arguments.junit) as file:
            file.write(as_junit(results))
    if arguments.results:
        with atomic_write(arguments.results) as file:
            file.write(json.dumps(as_json(results), indent=2, allow_nan=False).encode() + b"\n")
