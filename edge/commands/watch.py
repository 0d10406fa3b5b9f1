"""Show a running service's state: speed, glance, warnings, faults, links and timing.

On a terminal it redraws until Ctrl-C; otherwise it prints once.

example:
  eyesup watch
"""

import argparse
import sys
import time
from collections.abc import Mapping

from edge.cli import SUCCESS, add_json_option, print_json
from edge.service.control import Message, add_service_options, ask, find_service
from firmware_bridge.errors import InputError

_REDRAW_S = 0.2
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_service_options(parser)
    parser.add_argument("--once", action="store_true", help="print the state once")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    service = find_service(arguments)
    state = ask(service, "state")
    if arguments.json:
        print_json(state)
    elif arguments.once or not sys.stdout.isatty():
        print("\n".join(_lines(state)))
    else:
        while True:
            try:
                lines = _lines(ask(service, "state"))
            except InputError as error:
                lines = [str(error)]
            screen = "".join(f"{line}{_CLEAR_LINE}\n" for line in lines)
            print(_HOME + screen + _CLEAR_BELOW, end="", flush=True)
            time.sleep(_REDRAW_S)
    return SUCCESS


def _lines(state: Message) -> list[str]:
    warning = "none" if state["stage"] == "silent" else f"{state['stage']}, {state['cause']}"
    glance, threshold = _number(state["glance_s"], "s"), _number(state["threshold_s"], "s")
    rows = [
        ("vehicle", state["vehicle"]),
        ("policy", f"{state['policy']}, profile {state['profile_digest'][:14]}"),
        ("speed", _number(state["speed_mps"], "km/h", 3.6)),
        ("gaze", f"{state['zone']}, glance {glance}, threshold {threshold}"),
        ("warning", warning + (" (shadow mode: the driver is not told)" * state["shadow"])),
        ("faults", ", ".join(state["faults"]) or "none"),
        *(("problem", problem) for problem in state["problems"]),
        *((f"bus {name}", _counts(counts)) for name, counts in state["buses"].items()),
        ("decoder", _counts(state["decoder"])),
        *([("tracker", _counts(state["tracker"]))] if state["tracker"] else []),
        ("invalid", _counts(state["invalid_samples"] | {"dropped": state["dropped_samples"]})),
        ("ticks", f"{state['tick'] + 1:,}, missed {state['deadline_misses']:,}"),
        ("worst", "{worst_lateness_us:,} us late, {worst_compute_us:,} us work".format(**state)),
        ("process", f"{state['cpu_s']:.1f} s of CPU, {state['memory_kb'] / 1000:.1f} MB"),
        ("recording", _recording(state)),
    ]
    return [f"{name:<10} {text}" for name, text in rows]


def _number(value: float | None, unit: str, factor: float = 1.0) -> str:
    return "unknown" if value is None else f"{value * factor:.1f} {unit}"


def _counts(counts: Mapping[str, int]) -> str:
    words = [f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items() if count]
    return ", ".join(words) or "nothing"


def _recording(state: Message) -> str:
    if state["recording"] is None:
        return "off"
    return f"{state['recording']}, {state['recording_bytes'] / 1e6:.1f} MB"
