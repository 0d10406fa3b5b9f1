"""Install the bridge firmware on a Raspberry Pi Pico that runs MicroPython.

docs/trackers.md gives the wiring. The controller's own main.py is kept as main.old.

example:
  eyesup bridge /dev/ttyACM0
"""

import argparse

from edge.cli import SUCCESS
from firmware_bridge.controller.install import install


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", help="the controller's USB serial port")


def run(arguments: argparse.Namespace) -> int:
    install(arguments.device)
    print(f"installed on {arguments.device}; its fault lamp is lit until the service runs")
    return SUCCESS
