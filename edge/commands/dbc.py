"""Print the DBC of the service's status frames, for a logger or a display.

example:
  eyesup dbc --config ECU.toml > eyesup.dbc
"""

import argparse
from pathlib import Path

from edge.cli import SUCCESS
from edge.config import load_config
from firmware_bridge.errors import InputError
from firmware_bridge.outputs.settings import StatusSettings
from firmware_bridge.outputs.status import DBC_FIRST_ID, dbc_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, help=f"use its ids, in place of those from {DBC_FIRST_ID:#x}"
    )


def run(arguments: argparse.Namespace) -> int:
    status: StatusSettings | None = StatusSettings(DBC_FIRST_ID)
    if arguments.config is not None:
        status = load_config(arguments.config).outputs.status
    if status is None:
        raise InputError(f"{arguments.config}: outputs.status: missing, so no frames are sent")
    print(dbc_text(status.id, status.extended), end="")
    return SUCCESS
