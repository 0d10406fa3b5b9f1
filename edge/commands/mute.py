"""Silence a running service's sounds and buzzer until it restarts.

Lamps, status frames and the recording go on, and report `muted`.

example:
  eyesup mute
"""

import argparse

from edge.cli import SUCCESS
from edge.service.control import add_service_options, ask, find_service


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_service_options(parser)


def run(arguments: argparse.Namespace) -> int:
    ask(find_service(arguments), "mute")
    print("muted until the service restarts")
    return SUCCESS
