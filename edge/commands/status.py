"""Show which bundles a store holds.

The exit code is 1 if the active bundle's file is damaged. `eyesup upload --status` asks over CAN.

example:
  eyesup status --store /var/lib/eyesup/store
"""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from edge.bundles.store import Slot, Store, format_time
from edge.cli import FAILED_CHECK, SUCCESS, add_json_option, print_json
from firmware_bridge.diagnostics.refusals import RefusedError
from firmware_bridge.errors import InputError, printable
from firmware_bridge.settings import to_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--store", type=Path, metavar="DIR")
    where.add_argument("--config", type=Path, metavar="ECU.toml", help="use its [store]")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    store = Store(arguments.store or _configured_folder(arguments.config))
    slots = store.slots()
    details = {
        name: _details(store, slot)
        for name, slot in (("active", slots.active), ("previous", slots.previous))
        if slot is not None
    }
    if arguments.json:
        print_json(
            {
                "active": slots.active and slots.active.digest,
                "previous": slots.previous and slots.previous.digest,
                "vehicle": slots.active and slots.active.vehicle,
                "dropped": to_table(slots.dropped),
                "slots": details,
            }
        )
    else:
        if not details:
            absent = "" if store.folder.exists() else " (there is no such folder yet)"
            print(f"{store.folder}: holds no bundle{absent}")
        for name, facts in details.items():
            _print_slot(name, facts)
        if slots.dropped:
            print(printable(str(slots.dropped)))
    return SUCCESS if slots.active is None or details["active"]["whole"] else FAILED_CHECK


def _configured_folder(path: Path) -> Path:
    from edge.config import load_config

    settings = load_config(path).store
    if settings is None:
        raise InputError(f"{path}: has no [store]")
    return settings.folder


def _details(store: Store, slot: Slot) -> dict[str, Any]:
    try:
        whole = bool(store.read(slot.digest))
    except RefusedError:
        whole = False
    return {
        "digest": slot.digest,
        "vehicle": slot.vehicle,
        "created": format_time(slot.created_us),
        "supervisor": slot.supervisor,
        "has_run": slot.proven,
        "whole": whole,
        "provenance": slot.provenance,
    }


def _print_slot(name: str, facts: dict[str, Any]) -> None:
    state = "has run" if facts["has_run"] else "has not run yet"
    rows = {
        "state": state if facts["whole"] else "DAMAGED",
        "vehicle": facts["vehicle"],
        "created": facts["created"],
        "supervisor": "learnt" if facts["supervisor"] else "none",
    }
    print(f"{name:<17}{facts['digest']}")
    for key, value in [*rows.items(), *facts["provenance"].items()]:
        print(printable(f"  {key:<14} {textwrap.shorten(str(value), 200)}"))
