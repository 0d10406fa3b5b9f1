"""Put a participant, condition or event marker into a running service's recording.

Use codes for participants, not names.

example:
  eyesup mark --participant P07 --condition baseline "start of lap 1"
"""

import argparse

from edge.cli import FAILED_CHECK, SUCCESS
from edge.service.control import add_service_options, ask, find_service
from firmware_bridge.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("event", nargs="*", help="what happens now")
    parser.add_argument("--participant", help="who drives from now on")
    parser.add_argument("--condition", help="the condition from now on")
    add_service_options(parser)


def run(arguments: argparse.Namespace) -> int:
    given = {
        "participant": arguments.participant,
        "condition": arguments.condition,
        "event": " ".join(arguments.event),
    }
    markers = {kind: text for kind, text in given.items() if text}
    if not markers:
        raise InputError("nothing to mark; give an event, --participant or --condition")
    service, problem = find_service(arguments), None
    for kind, text in markers.items():
        reply = ask(service, "mark", kind=kind, text=text)
        problem = reply["problem"]
        print(f"{reply['time_s']:.2f} s: {kind} {text}")
    if problem:
        print(f"held in memory, since the recorder cannot write: {problem}")
    return FAILED_CHECK if problem else SUCCESS
