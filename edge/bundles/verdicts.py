"""How the commands that handle bundles say no."""

import sys
from pathlib import Path

from edge.cli import FAILED_CHECK, print_json
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.errors import InputError, printable


def report_refusal(subject: Path | str, error: RefusedError, as_json: bool) -> int:
    """The exit code. Raises InputError for a file that is no bundle at all."""
    if error.refusal in (Refusal.BAD_FORMAT, Refusal.TOO_LARGE):
        raise InputError(f"{subject}: {error}")
    print(f"eyesup: {subject}: refused: {printable(str(error))}", file=sys.stderr)
    if as_json:
        name, code = error.refusal.name.lower(), int(error.refusal)
        print_json({"refused": name, "code": code, "reason": error.reason})
    return FAILED_CHECK
