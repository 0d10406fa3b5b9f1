"""Run recorded CAN logs, signal tables and recordings through the monitor, at full speed.

The files are merged by time, and each clip starts afresh. A recording of the service gives the
live decisions exactly, unless another profile, policy or config is chosen.

example:
  eyesup replay drive.log.gz gaze.csv --vehicle car.toml --report drive.html
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge.cli import SUCCESS, add_json_option, print_json
from edge.drives import has_clips, signals_in
from edge.episodes import Episodes
from edge.input_options import add_input_options, input_paths, reading_from_arguments
from edge.monitor import Policy
from edge.profile import load_profile
from edge.recording.reader import is_recording
from edge.replay_job import Choices, ReplayJob
from edge.tick_table import write_ticks
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.errors import InputError, printable
from firmware_bridge.files import check_outputs

_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    add_input_options(parser)
    parser.add_argument("--profile", metavar="P", help="a built-in profile's name, or a file")
    parser.add_argument("--supervisor", type=Path, metavar="FILE", help="a solved supervisor")
    parser.add_argument("--policy", type=str.lower, choices=[p.name.lower() for p in Policy])
    parser.add_argument("--driver-side", type=str.lower, choices=["left", "right"])
    parser.add_argument(
        "--config",
        type=Path,
        metavar="ECU.toml",
        help="take the vehicle, profile, policy and installation from a car's config",
    )
    parser.add_argument(
        "--ticks", type=Path, metavar="OUT.csv", help="write what each tick used and decided"
    )
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="write a page of timelines")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    check_outputs(input_paths(arguments), csv=arguments.ticks, html=arguments.report)
    choices, plan = _choices(arguments)
    job = ReplayJob(arguments.files, choices, lambda: reading_from_arguments(arguments, plan))
    reading = job.reading
    signals = [signal for path in job.paths for signal in signals_in(path, reading)]
    episodes = Episodes()
    clips: set[str] = set()
    report = ticks = None
    if arguments.report:
        from calibration.replay_report import ReplayReport

        report = ReplayReport()
    with ExitStack() as stack:
        if arguments.ticks:
            named = len(job.recordings) > 1 or any(map(has_clips, job.paths))
            private = bool(job.recordings)
            table = write_ticks(
                arguments.ticks, signals, reading.displays, clips=named, private=private
            )
            ticks = stack.enter_context(table)
        for clip, stretch in job:
            clips.add(clip)
            episodes.add(clip, stretch.decisions)
            if ticks:
                ticks.add(clip, stretch, job.installation.timeouts_s)
            if report:
                report.add(clip, stretch.decisions)
        result = _result(job, episodes, len(clips))
        if report:
            report.write(arguments.report, job, result)
    if arguments.json:
        print_json(result)
    else:
        print("\n".join(map(printable, _summary(result))))
    return SUCCESS


def _choices(arguments: argparse.Namespace) -> tuple[Choices, Plan | None]:
    """With the config's plan, if there is a config. An option outranks the config."""
    choices, plan = Choices(), None
    if arguments.config:
        from edge.bundles.in_use import profile_and_plan
        from edge.config import load_config

        config = load_config(arguments.config)
        profile, plan = profile_and_plan(config)
        choices = Choices(profile, config.policy, config.installation)
    if arguments.profile or arguments.supervisor:
        if not arguments.profile and (arguments.config or any(map(is_recording, arguments.files))):
            raise InputError("--supervisor needs --profile here, as it becomes a part of one")
        choices = replace(choices, profile=load_profile(arguments.profile, arguments.supervisor))
    if arguments.policy:
        choices = replace(choices, policy=Policy[arguments.policy.upper()])
    if arguments.supervisor and choices.policy not in (None, Policy.DEFAULT):
        raise InputError("--supervisor acts only under the default policy")
    return replace(choices, driver_side=arguments.driver_side), plan


def _result(job: ReplayJob, episodes: Episodes, clip_count: int) -> dict[str, Any]:
    counts = job.reading.counts
    return {
        "duration_s": episodes.duration_s,
        "ticks": episodes.ticks,
        "clips": clip_count,
        "policy": job.policy.name.lower(),
        "warnings": episodes.warnings,
        "faults": episodes.faults,
        "frames_used": counts["frames"]
        - counts["short_frames"]
        - counts["unknown_multiplexer_frames"],
        "skipped": {name: count for name, count in counts.items() if count and name != "frames"},
        "invalid_samples": {s.name.lower(): n for s, n in sorted(job.invalid_samples.items())},
        "markers": [
            {"clip": clip, "time_s": marker.time_ns / 1e9, "kind": marker.kind, "text": marker.text}
            for clip, marker in job.markers
        ],
        "ticks_unlike_live": job.ticks_unlike_live,
        "notes": job.reading.notes,
    }


def _summary(result: dict[str, Any]) -> list[str]:
    clips = f" in {result['clips']:,} clips" if result["clips"] > 1 else ""
    lines = [
        f"{result['duration_s']:,.1f} s{clips}, {result['ticks']:,} ticks, "
        f"policy {result['policy']}"
    ]
    for kind in ("warnings", "faults"):
        episodes = result[kind]
        lines.append(f"{kind}: {len(episodes):,}")
        for episode in episodes[:_LISTED]:
            span = f"{episode['start_s']:9.2f} to {episode['end_s']:9.2f} s"
            stage = f" ({episode['stage']})" if "stage" in episode else ""
            lines.append(f"  {episode['clip']:.40} {span}  {episode['cause']}{stage}")
        if len(episodes) > _LISTED:
            lines.append(f"  and {len(episodes) - _LISTED:,} more, which --json lists")
    if result["frames_used"]:
        lines.append(f"frames used: {result['frames_used']:,}")
    for key in ("skipped", "invalid_samples"):
        if result[key]:
            counts = ", ".join(f"{name} {count:,}" for name, count in result[key].items())
            lines.append(f"{key}: {counts}".replace("_", " "))
    lines += [f"{m['kind']} at {m['time_s']:.2f} s: {m['text']}" for m in result["markers"]]
    if (unlike := result["ticks_unlike_live"]) is not None:
        lines.append(f"decisions that differ from the live ones: {unlike:,}")
    return lines + [f"note: {note}" for note in result["notes"]]
