"""Simulate closed-loop drives and write them as a signal table.

The independent driver hears the warnings of the car's own tick and responds to them. The model's
driver steers and glances exactly as the profile says, and hears none. docs/simulator.md has more.

example:
  eyesup simulate -o drives.csv --duration 600 --drives 4 --road motorway --events events.csv
"""

import argparse
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from edge.cli import SUCCESS, add_json_option, print_json
from edge.monitor import TICK_NS, Policy, create_monitor
from edge.profile import load_profile
from firmware_bridge.errors import InputError
from firmware_bridge.files import atomic_write, check_outputs
from firmware_bridge.tables.writer import write_table
from hil.progress import Progress
from hil.simulation.drive import Drive, Simulation
from hil.simulation.settings import (
    FASTEST_KMH,
    LONGEST_DRIVE_S,
    Habits,
    Road,
    Sensors,
    Traffic,
    draw_habits,
)

_EVENTS = {
    "glance": Drive.glances,
    "warning": Drive.warnings,
    "lane_departure": Drive.lane_departures,
    "conflict": Drive.conflicts,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def choice(option: str, *words: str, help: str) -> None:
        text = f"{help} (default: {words[0]})"
        parser.add_argument(option, type=str.lower, choices=words, default=words[0], help=text)

    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT.csv", help="or OUT.csv.gz")
    add("--events", type=Path, metavar="OUT.csv", help="the true glances, departures and so on")
    add("--duration", type=float, default=600, metavar="SECONDS", help="of each (default: 600)")
    add("--drives", type=int, default=1, metavar="N", help="how many, each a clip (default: 1)")
    add("--seed", type=int, default=0, help="of the first drive; the others count on from it")
    choice("--driver", "independent", "model", help="who drives")
    add("--drivers", type=int, metavar="N", help="N drives, each by another, busier driver")
    choice("--road", "mixed", "town", "rural", "motorway", help="sets the speeds")
    add("--speed", type=float, metavar="KM/H", help="cruise at this speed instead")
    add("--no-lead", action="store_true", help="no vehicle ahead")
    add("--profile", metavar="P", help="of the monitor and the model's driver (default: motorway)")
    choice("--policy", *(policy.name.lower() for policy in Policy), help="the monitor's")
    add("--shadow", action="store_true", help="the driver does not hear the warnings")
    choice("--tracker", "eye", "head", "zone", help="gaze and head, head only, or classified gaze")
    add("--tracker-rate", type=float, default=60, metavar="HZ", help="default: 60")
    add("--noise", type=float, default=1, metavar="FACTOR", help="on all sensors; 0 for none")
    add("--heart-rate", action="store_true", help="add heart rate and its variability")
    add(
        "--interventions",
        type=float,
        nargs="?",
        default=0,
        const=0.4,
        metavar="SHARE",
        help="arm a random stage in this share of the seconds (0.4), for `supervisor learn`",
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.drivers is not None:
        arguments.drives = arguments.drivers
    traffic, sensors = _settings(arguments)
    profile = load_profile(arguments.profile)
    check_outputs([Path(arguments.profile or "")], csv=[arguments.output, arguments.events])
    monitor = create_monitor(profile, Policy[arguments.policy.upper()])
    by_model = arguments.driver == "model"
    total_s = arguments.drives * arguments.duration
    counts = Counter(dict.fromkeys(_EVENTS, 0))
    started_s = time.perf_counter()
    with ExitStack() as stack:
        clips = arguments.drives > 1
        table = stack.enter_context(write_table(arguments.output, sensors.signals(), clips=clips))
        listing = arguments.events and stack.enter_context(atomic_write(arguments.events))
        progress = stack.enter_context(Progress("simulating", total_s))
        if listing:
            listing.write(b"clip,kind,start_s,end_s\n")
        for number in range(arguments.drives):
            monitor.reset()
            seed = arguments.seed + number
            simulation = Simulation(
                profile if by_model else draw_habits(seed) if arguments.drivers else Habits(),
                traffic,
                sensors,
                seed=seed,
                monitor=monitor,
                shadow=arguments.shadow or by_model,
            )
            spans: dict[str, list[list[float]]] = {kind: [] for kind in _EVENTS}
            for drive in simulation.chunks(arguments.duration):
                table.write(drive.samples, str(seed))
                for kind, find in _EVENTS.items():
                    _extend(spans[kind], find(drive).tolist())
                progress.show(number * arguments.duration + drive.samples["time_ns"][-1] / 1e9)
            counts.update({kind: len(found) for kind, found in spans.items()})
            if listing:
                rows = sorted((*span, kind) for kind, found in spans.items() for span in found)
                clip = seed if clips else ""
                listing.writelines(f"{clip},{k},{a:.2f},{b:.2f}\n".encode() for a, b, k in rows)
    speed = total_s / (time.perf_counter() - started_s)
    totals = {f"{kind}s": count for kind, count in counts.items()}
    if arguments.json:
        print_json({"duration_s": total_s, "times_real_time": round(speed), **totals})
    else:
        listed = ", ".join(f"{name.replace('_', ' ')}: {count}" for name, count in totals.items())
        print(f"{arguments.output}: {total_s:,g} s simulated at {speed:,.0f}x real time\n{listed}")
    return SUCCESS


def _settings(arguments: argparse.Namespace) -> tuple[Traffic, Sensors]:
    if not (arguments.drives >= 1 and arguments.duration >= 1 and arguments.seed >= 0):
        raise InputError("--drives and --duration must be at least 1, and --seed at least 0")
    if arguments.drives > LONGEST_DRIVE_S / arguments.duration:
        raise InputError(f"more than the limit of {LONGEST_DRIVE_S // 3600} hours in all")
    if arguments.drivers and arguments.driver == "model":
        raise InputError("--drivers varies the independent driver; the model's has one profile")
    unheard = arguments.shadow or arguments.driver == "model" or arguments.policy != "default"
    if arguments.interventions and unheard:
        raise InputError("--interventions needs the independent driver to hear the default policy")
    if not 0 <= (arguments.speed or 0) <= FASTEST_KMH:
        raise InputError(f"--speed must be from 0 to {FASTEST_KMH} km/h")
    speeds = () if arguments.speed is None else ((0, arguments.speed),)
    try:
        return (
            Traffic(Road[arguments.road.upper()], speeds, lead_vehicle=not arguments.no_lead),
            Sensors(
                arguments.tracker,
                arguments.tracker_rate,
                heart_rate=arguments.heart_rate,
                noise=arguments.noise,
                interventions=arguments.interventions,
            ),
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def _extend(spans: list[list[float]], more: list[list[float]]) -> None:
    """Add the next chunk's spans, joining one that runs on across the cut."""
    if spans and more and np.isclose(spans[-1][1], more[0][0], rtol=0, atol=TICK_NS / 2e9):
        spans[-1][1] = more.pop(0)[1]
    spans += more
