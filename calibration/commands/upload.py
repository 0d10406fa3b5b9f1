"""Send a bundle to a board over CAN, roll it back, or ask what it runs.

The car must stand still. Success means that the bundle runs and is stored. Give the ids that
[upload] has in the board's config; they have no default, since any id may be another unit's.

examples:
  eyesup upload car.bundle --key ~/eyesup-keys --channel can0 --request-id 6F0 --response-id 6F8
  eyesup upload --rollback --key ~/eyesup-keys --channel can0 --request-id 6F0 --response-id 6F8
  eyesup upload --status --config ECU.toml --interface slcan --channel /dev/ttyACM0
"""

import argparse
import json
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibration.uploader import NoAnswerError, Uploader
from edge.bundles.bundle import bundle_digest, signed_body
from edge.bundles.keys import load_private_key
from edge.bundles.limits import FILE_LIMIT_BYTES
from edge.bundles.verdicts import report_refusal
from edge.cli import FAILED_CHECK, SUCCESS, add_json_option, print_json
from edge.config import load_config
from firmware_bridge.canbus.link import CanLink, CanSettings
from firmware_bridge.diagnostics.refusals import RefusedError
from firmware_bridge.diagnostics.settings import UploadSettings
from firmware_bridge.errors import InputError, printable
from firmware_bridge.files import read_bounded

_OPENING_S = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, nargs="?", metavar="BUNDLE")
    parser.add_argument("--key", type=Path, metavar="DIR", help="unlocks the board")
    parser.add_argument(
        "--rollback",
        "--roll-back",
        action="store_true",
        help="allow an older bundle; with no BUNDLE, go back to the previous one",
    )
    parser.add_argument("--status", action="store_true", help="only read version, digest, faults")
    parser.add_argument(
        "--config", type=Path, metavar="ECU.toml", help="take ids and bus from the board's config"
    )
    parser.add_argument("--interface", help="a python-can interface; default: socketcan")
    parser.add_argument("--channel", help="such as can0 or /dev/ttyACM0")
    parser.add_argument("--bitrate", type=int, help="in bit/s, for adapters other than socketcan")
    parser.add_argument(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="passed to the adapter's driver",
    )
    parser.add_argument("--request-id", type=_can_id, metavar="HEX", help="the board listens here")
    parser.add_argument("--response-id", type=_can_id, metavar="HEX", help="and answers here")
    parser.add_argument("--extended", action="store_true", help="the ids have 29 bits")
    parser.add_argument(
        "--timeout", type=float, default=2.0, metavar="SECONDS", help="for each answer; default: 2"
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.status == bool(arguments.bundle or arguments.rollback):
        raise InputError("give a BUNDLE or --rollback, or else --status")
    if not arguments.status and arguments.key is None:
        raise InputError("--key DIR is needed to unlock the board")
    if not 0 < arguments.timeout <= 600:
        raise InputError("--timeout must be above 0 and at most 600")
    wire, ids = _wiring(arguments)
    try:
        facts = _converse(arguments, wire, ids)
    except RefusedError as error:
        return report_refusal(arguments.bundle or str(wire.channel), error, arguments.json)
    except NoAnswerError as error:
        print(f"eyesup: {wire.channel}: {printable(str(error))}", file=sys.stderr)
        if arguments.json:
            print_json({"refused": "no_answer", "code": None, "reason": str(error)})
        return FAILED_CHECK
    if arguments.json:
        print_json(facts)
    else:
        for name, value in facts.items():
            text = ", ".join(value) if isinstance(value, list) else value
            print(printable(f"{name:<10}{text or 'none'}"))
    return SUCCESS


def _converse(
    arguments: argparse.Namespace, wire: CanSettings, ids: UploadSettings
) -> dict[str, Any]:
    content = arguments.bundle and read_bounded(arguments.bundle, FILE_LIMIT_BYTES)
    if content is not None:
        signed_body(content, trusted=None)
    key = None if arguments.status else load_private_key(arguments.key)
    link = CanLink(wire, listen_keys=[ids.response_key], send_timeout_s=arguments.timeout)
    with closing(link):
        if not link.wait_until_up(_OPENING_S + arguments.timeout):
            raise InputError(link.fault or f"{wire.channel}: does not open")
        uploader, started_s = Uploader(link, ids, arguments.timeout), time.monotonic()
        if key is not None and content is not None:
            uploader.upload(content, key, arguments.rollback, lambda n: _progress(n, len(content)))
            seconds = time.monotonic() - started_s
            print(f"{bundle_digest(content)[:12]} runs, after {seconds:.1f} s", file=sys.stderr)
        elif key is not None:
            uploader.roll_back(key)
        return uploader.status()


def _progress(sent_bytes: int, size_bytes: int) -> None:
    done = sent_bytes == size_bytes
    line = f"sent {sent_bytes} of {size_bytes} bytes{'; the board is checking it' * done}"
    print(line, end="\r" if sys.stderr.isatty() and not done else "\n", file=sys.stderr, flush=True)


def _wiring(arguments: argparse.Namespace) -> tuple[CanSettings, UploadSettings]:
    """Options go before the config, whose adapter is the board's and seldom the lab's."""
    wire, ids = CanSettings(), None
    if arguments.config is not None:
        config = load_config(arguments.config)
        if config.upload is None or config.upload_bus is None:
            raise InputError(f"{arguments.config}: has no [upload]")
        wire, ids = replace(config.buses[config.upload_bus], buses=()), config.upload
    elif None in (arguments.channel, arguments.request_id, arguments.response_id):
        raise InputError("give --channel, --request-id and --response-id, or else --config")
    try:
        if arguments.interface not in (None, wire.interface):
            wire = replace(wire, interface=arguments.interface, options={})
        options = wire.options | dict(arguments.option)
        wire = replace(wire, options=options, **_given(arguments, "channel", "bitrate"))
        stated = _given(arguments, "request_id", "response_id")
        if arguments.extended or any(value > 0x7FF for value in stated.values()):
            stated["extended"] = True
        return wire, replace(ids, **stated) if ids else UploadSettings(**stated)
    except ValueError as error:
        raise InputError(str(error)) from None


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _can_id(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected hex such as 6F0, not {text!r}") from None


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
