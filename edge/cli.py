"""The `eyesup` command: finds the subcommand and turns its errors into exit codes.

A subcommand is a module in a package's `commands` folder, imported only when it runs. It has
`add_arguments(parser)`, `run(arguments) -> exit code` and a docstring, which is its help text:
a one-line summary first, an example last.
"""

import argparse
import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from firmware_bridge.errors import InputError, printable

PACKAGES = ("edge", "calibration", "hil")
SUCCESS, FAILED_CHECK, BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 0, 1, 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value and nothing else")


def print_json(value: object) -> None:
    """Print strict JSON: the caller turns NaN and infinity into None."""
    print(json.dumps(value, indent=2, allow_nan=False))


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(sys.argv[1:] if argv is None else list(argv))
    except InputError as error:
        message = str(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except ModuleNotFoundError as error:
        message = f"this needs {error.name}, which the lab extra brings: pip install '.[lab]'"
    except KeyboardInterrupt:
        return INTERRUPTED
    print("eyesup:", printable(message), file=sys.stderr)
    return BAD_INPUT


def _dispatch(argv: list[str]) -> int:
    parser = _Parser(prog="eyesup", description="Driver-distraction warnings for a test car.")
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name, package, summary in _commands():
        subparser = subparsers.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if argv[:1] == [name]:
            command = import_module(f"{package}.commands.{name}")
            subparser.description = command.__doc__
            command.add_arguments(subparser)
            return int(command.run(subparser.parse_args(argv[1:])))
    if parser.parse_args(argv).version:
        print("eyesup", import_module("importlib.metadata").version("eyesup"))
    else:
        parser.print_help()
    return SUCCESS


def _commands() -> Iterator[tuple[str, str, str]]:
    """Each subcommand's name, package and summary, found without importing it."""
    for package in PACKAGES:
        for source in sorted((Path(__file__).parents[1] / package / "commands").glob("[!_]*.py")):
            with source.open(encoding="utf-8") as file:
                yield source.stem, package, file.readline().strip('"\n')
