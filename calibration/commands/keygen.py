"""Make the key pair that signs bundles and unlocks boards.

DIR/private.pem stays in the lab: keep a copy, since it cannot be made again. DIR/public.pem goes
on each board. An existing key is never replaced.

example:
  eyesup keygen ~/eyesup-keys
"""

import argparse
from pathlib import Path

from edge.bundles import keys
from edge.cli import SUCCESS, add_json_option, print_json
from firmware_bridge.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--encrypt",
        action="store_true",
        help=f"protect the private key with a passphrase, typed or in ${keys.PASSPHRASE_VARIABLE}",
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    private, public = arguments.folder / keys.PRIVATE_NAME, arguments.folder / keys.PUBLIC_NAME
    passphrase = keys.ask_passphrase(private) if arguments.encrypt else None
    if passphrase and passphrase != keys.ask_passphrase(private):
        raise InputError("the two passphrases differ")
    key = keys.write_keys(arguments.folder, passphrase)
    fingerprint = keys.fingerprint(key.public_key().public_bytes_raw())
    if arguments.json:
        print_json({"private": str(private), "public": str(public), "fingerprint": fingerprint})
    else:
        print(f"key {fingerprint}")
        print(f"{private}: keep it secret, and keep a copy\n{public}: goes on each board")
    return SUCCESS
