"""The options of every command that takes a vehicle."""

import argparse
from pathlib import Path

from firmware_bridge.canbus.plan import MAIN_BUS, Plan
from firmware_bridge.canbus.vehicle import load_plan, shipped_names
from firmware_bridge.errors import InputError


def add_vehicle_options(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "--vehicle",
        metavar="V",
        required=required,
        help=f"a vehicle file, a saved plan, or one of {', '.join(shipped_names())}",
    )
    parser.add_argument(
        "--dbc",
        metavar="[BUS=]FILE",
        action="append",
        default=[],
        help="use this DBC in place of the one that the vehicle file names",
    )


def plan_from_arguments(arguments: argparse.Namespace) -> Plan | None:
    if arguments.vehicle is None:
        if arguments.dbc:
            raise InputError("--dbc needs --vehicle, which says what to take from the DBC")
        return None
    return load_plan(arguments.vehicle, dbcs_from_arguments(arguments))


def dbcs_from_arguments(arguments: argparse.Namespace) -> dict[str, Path]:
    dbcs = {}
    for text in arguments.dbc:
        bus, _, file = ("", "", text) if Path(text).exists() else text.rpartition("=")
        dbcs[bus.lower() or MAIN_BUS] = Path(file)
    return dbcs
