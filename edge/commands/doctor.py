"""Check a car's set-up, on its live wires or a log: what arrives, and wrong signs or units.

With files it reads those; without, it listens to the config's wires, and sends nothing on a bus.
Signs and units show only while the car turns and changes speed. It exits 1 if it finds a problem.

--gaze takes a parked driver through the road, the mirrors, the cluster and the lap. It writes a
copy of the config with the tracker's axes, signs and zones, and the labelled gaze beside that.

examples:
  eyesup doctor drive.log.gz --vehicle car.toml
  eyesup doctor --config ECU.toml --gaze
"""

import argparse
import math
import sys
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from cython_core.gaze_model import GazeZones
from cython_core.signals import KINDS
from edge.bundles.in_use import profile_and_plan
from edge.cli import FAILED_CHECK, SUCCESS, add_json_option, print_json
from edge.config import Config, load_config
from edge.doctor.examination import Examination, frame_findings
from edge.doctor.findings import Finding
from edge.doctor.gaze_fit import UnusableLooksError, fit_gaze
from edge.doctor.gaze_session import collect_frames, looks_of, write_config, write_labels
from edge.doctor.listener import Listener
from edge.drives import read_drives
from edge.input_options import add_input_options, reading_from_arguments
from edge.service.wiring import installation_for
from firmware_bridge.canbus.logs import is_can_log
from firmware_bridge.errors import InputError
from firmware_bridge.settings import to_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", type=Path, nargs="*", metavar="FILE", help="logs, tables or recordings"
    )
    parser.add_argument("--config", type=Path, metavar="ECU.toml")
    add_input_options(parser)
    parser.add_argument(
        "--duration", type=_seconds, default=30, metavar="SECONDS", help="of listening (30)"
    )
    parser.add_argument("--gaze", action="store_true", help="measure where the driver looks")
    parser.add_argument(
        "--hold", type=_seconds, default=6, metavar="SECONDS", help="for each target of --gaze (6)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="NEW.toml", help="the config that --gaze writes"
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config) if arguments.config else None
    if arguments.output and not arguments.gaze:
        raise InputError("-o goes only with --gaze")
    if arguments.files and not arguments.gaze:
        return _report(*_examine_files(arguments, config), arguments.json)
    if config is None or arguments.files:
        raise InputError("give files to check, or else --config to listen to a car's wires")
    if arguments.vehicle or arguments.dbc or arguments.offset:
        raise InputError("--vehicle, --dbc and --offset go only with files; a config has its own")
    output = _gaze_output(arguments) if arguments.gaze else None
    profile, plan = profile_and_plan(config)
    try:
        listener = Listener(config, plan)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{arguments.config}: {error}") from None
    with closing(listener):
        if output:
            return _measure_gaze(arguments, config, profile.gaze.zones, listener, output)
        examination = Examination(plan.signals, installation_for(config, plan).timeouts_s)
        print(f"Listening for {arguments.duration:g} s.", file=sys.stderr)
        examination.add_drive(listener.listen(arguments.duration))
        findings = [*listener.findings(), *frame_findings(listener.decoder)]
    return _report(examination, findings + examination.findings(needs_gaze=True), arguments.json)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 86_400:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not a number of seconds above 0 and up to a day")


def _examine_files(
    arguments: argparse.Namespace, config: Config | None
) -> tuple[Examination, list[Finding]]:
    reading = reading_from_arguments(arguments, profile_and_plan(config)[1] if config else None)
    plan = reading.plan if any(map(is_can_log, arguments.files)) else None
    timeouts_s = (plan.timeouts_s if plan else {}) | (
        config.installation.timeouts_s if config else {}
    )
    examination = Examination(plan.signals if plan else (), timeouts_s)
    for drive in read_drives(arguments.files, reading):
        examination.add_drive(drive.chunks)
    findings = [Finding("note", "input", (), note) for note in reading.notes]
    findings += [finding for log in reading.logs for finding in frame_findings(log.decoder)]
    return examination, findings + examination.findings(needs_gaze=False)


def _report(examination: Examination, findings: list[Finding], as_json: bool) -> int:
    findings.sort(key=lambda finding: ("ok", "note", "problem").index(finding.level))
    problems = sum(finding.level == "problem" for finding in findings)
    duration_s = examination.duration_s
    signals: dict[str, dict[str, Any]] = {
        signal.name.lower(): {
            "unit": KINDS[signal].unit,
            "samples": each.samples,
            "rate_hz": each.samples / duration_s if duration_s else 0.0,
            "longest_gap_s": each.longest_gap_s,
            "invalid": each.invalid + each.implausible,
            "least": each.least if math.isfinite(each.least) else None,
            "most": each.most if math.isfinite(each.most) else None,
        }
        for signal, each in sorted(examination.arrivals.items())
    }
    if as_json:
        listed = [finding._asdict() for finding in findings]
        print_json(
            {
                "passed": not problems,
                "duration_s": duration_s,
                "signals": signals,
                "findings": listed,
            }
        )
    else:
        print(f"{'signal':<22}{'Hz':>7}{'longest gap':>13}{'invalid':>9}  range")
        for name, row in signals.items():
            span = "" if row["least"] is None else "{least:.4g} to {most:.4g} {unit}".format(**row)
            print(
                f"{name:<22}{row['rate_hz']:7.1f}{row['longest_gap_s']:11.2f} s"
                f"{row['invalid']:9,}  {span}".rstrip()
            )
        print()
        for finding in findings:
            print(f"{finding.level + ':':<9}{finding.text}")
        print(f"{problems or 'No'} problem{'s' * (problems != 1)} in {duration_s:,.1f} s.")
    return FAILED_CHECK if problems else SUCCESS


def _gaze_output(arguments: argparse.Namespace) -> Path:
    """A name for the new config such that neither it nor its table replaces a file."""
    config: Path = arguments.config
    numbered = (config.with_name(f"{config.stem}-gaze-{number}.toml") for number in count(1))
    for path in [arguments.output] if arguments.output else numbered:
        if path.parent.resolve() != config.parent.resolve() or path.suffix.lower() != ".toml":
            raise InputError(f"{path}: must be a .toml file beside {config}, whose paths it keeps")
        if not (path.exists() or path.with_suffix(".csv").exists()):
            return Path(path)
    raise InputError(f"{arguments.output}: it or its .csv exists; choose a new name")


def _measure_gaze(
    arguments: argparse.Namespace,
    config: Config,
    zones: GazeZones,
    listener: Listener,
    output: Path,
) -> int:
    def prompt(text: str) -> None:
        print("\a" * sys.stderr.isatty() + text, file=sys.stderr, flush=True)

    try:
        frames = collect_frames(listener, config, arguments.hold, prompt)
        fit = fit_gaze(looks_of(frames), zones, config.installation.driver_side)
        if config.tracker is None:
            fit.require_car_axes()
    except UnusableLooksError as error:
        if arguments.json:
            print_json({"passed": False, "problem": str(error)})
        else:
            print(f"problem: {error}. Nothing was written.")
        return FAILED_CHECK
    labels = output.with_suffix(".csv")
    write_labels(labels, frames, config, fit)
    write_config(arguments.config, output, fit)
    if arguments.json:
        print_json({"passed": True, "config": str(output), "labels": str(labels), **to_table(fit)})
        return SUCCESS
    for target, (yaw_deg, pitch_deg) in fit.targets_deg.items():
        print(f"{target.replace('_', ' '):<15}{yaw_deg:z6.0f} deg left{pitch_deg:z6.0f} deg up")
    if config.tracker:
        print("tracker:", ", ".join(f"{key} = {value}" for key, value in fit.tracker.items()))
    for note in fit.notes:
        print("note:", note)
    print(f"The driver sits on the {fit.driver_side}. Run with --config {output}")
    print(f"The labelled gaze is in {labels}")
    return SUCCESS
