"""Check a bundle, build its tables and make it the active one in a store.

The bundle that was active stays as the previous one. A running service switches when the car next
stands still. With --config, the bundle must also fit that config's vehicle and wiring.

examples:
  eyesup install car.bundle --store /var/lib/eyesup/store --trust /etc/eyesup/public.pem
  eyesup install --rollback --config ECU.toml
"""

import argparse
from pathlib import Path

from edge.bundles.installer import Installer, configured_installer
from edge.bundles.limits import FILE_LIMIT_BYTES
from edge.bundles.settings import StoreSettings
from edge.bundles.verdicts import report_refusal
from edge.cli import SUCCESS, add_json_option, print_json
from edge.config import load_config
from firmware_bridge.diagnostics.refusals import RefusedError
from firmware_bridge.errors import InputError
from firmware_bridge.files import read_bounded


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, nargs="?", metavar="BUNDLE")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--store", type=Path, metavar="DIR", help="made if it is missing")
    where.add_argument("--config", type=Path, metavar="ECU.toml", help="use its [store]")
    parser.add_argument("--trust", type=Path, metavar="PUBLIC.pem", help="the owner's public key")
    parser.add_argument(
        "--vehicle",
        metavar="NAME",
        help="the name of the car that the board is in; default: that of the active bundle",
    )
    parser.add_argument(
        "--rollback",
        "--roll-back",
        action="store_true",
        help="allow an older bundle; with no BUNDLE, go back to the previous one",
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.bundle is None and not arguments.rollback:
        raise InputError("give a BUNDLE, or --rollback to go back to the previous one")
    installer = _installer(arguments)
    try:
        if arguments.bundle is None:
            content = installer.previous_content()
        else:
            content = read_bounded(arguments.bundle, FILE_LIMIT_BYTES)
        checked = installer.admit(content, arguments.rollback)
        slots = installer.commit(checked, arguments.rollback)
    except RefusedError as error:
        return report_refusal(arguments.bundle or installer.store.folder, error, arguments.json)
    previous = slots.previous and slots.previous.digest
    if arguments.json:
        print_json({"active": checked.digest, "previous": previous})
    else:
        print(f"active    {checked.digest}\nprevious  {previous or 'none'}")
    return SUCCESS


def _installer(arguments: argparse.Namespace) -> Installer:
    if arguments.config is None:
        if arguments.trust is None:
            raise InputError("--store needs --trust PUBLIC.pem: there is no default key")
        return Installer(StoreSettings(arguments.store, arguments.trust, arguments.vehicle))
    if arguments.trust or arguments.vehicle:
        raise InputError("--trust and --vehicle go with --store; a config has its own")
    config = load_config(arguments.config)
    if config.store is None:
        raise InputError(f"{arguments.config}: has no [store]")
    return configured_installer(config)
