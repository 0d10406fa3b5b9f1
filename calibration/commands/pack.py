"""Sign a profile and a vehicle as one bundle for a board.

It prints how long a glance may last at each speed by plain AGB, and under the default policy.

example:
  eyesup pack --profile fitted.toml --vehicle rav4.toml --key ~/eyesup-keys -o rav4.bundle
"""

import argparse
import math
from itertools import takewhile
from pathlib import Path

from calibration.packing import make_bundle, rehearse
from edge.bundles.bundle import MARK, Bundle, bundle_digest, seal
from edge.bundles.keys import load_private_key
from edge.cli import SUCCESS, add_json_option, print_json
from edge.profile import BUILT_IN, DEFAULT, load_profile
from firmware_bridge.canbus.options import add_vehicle_options, dbcs_from_arguments
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.diagnostics.refusals import RefusedError
from firmware_bridge.errors import InputError, printable
from firmware_bridge.files import atomic_write, read_text
from firmware_bridge.settings import SIZE_LIMIT_BYTES

NOTE_LIMIT = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile", metavar="P", default=DEFAULT, help=f"a TOML file, or {', '.join(BUILT_IN)}"
    )
    parser.add_argument("--supervisor", type=Path, metavar="FILE", help="a solved, learnt model")
    add_vehicle_options(parser, required=True)
    parser.add_argument("--key", type=Path, required=True, metavar="DIR", help="from `keygen`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="BUNDLE")
    parser.add_argument("--note", default="", metavar="TEXT", help="shown by `status`")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if len(arguments.note) > NOTE_LIMIT:
        raise InputError(f"--note: longer than {NOTE_LIMIT} characters")
    _require_replaceable(arguments.output)
    key = load_private_key(arguments.key)
    profile = load_profile(arguments.profile, arguments.supervisor)
    plan = load_plan(arguments.vehicle, dbcs_from_arguments(arguments))
    provenance = {
        "profile": Path(arguments.profile).name,
        "calibration": _heading(arguments.profile),
        "vehicle_file": Path(arguments.vehicle).name,
        "model_file": arguments.supervisor.name if arguments.supervisor else "",
        "note": arguments.note,
    }
    try:
        bundle = make_bundle(profile, plan, {k: printable(v) for k, v in provenance.items() if v})
        content = seal(bundle, key)
        default_s = rehearse(content, key.public_key())
    except RefusedError as error:
        raise InputError(f"{arguments.profile} with {arguments.vehicle}: {error}") from None
    with atomic_write(arguments.output) as file:
        file.write(content)
    _report(arguments, bundle, content, default_s)
    return SUCCESS


def _heading(profile: str) -> str:
    """The comment at the top of a profile's file, where `calibrate` says what it was fitted to."""
    if profile.lower() in BUILT_IN:
        return ""
    lines = read_text(Path(profile), SIZE_LIMIT_BYTES).splitlines()
    comment = takewhile(lambda line: line.startswith("#"), lines)
    return " ".join(line.lstrip("# ") for line in comment)[:NOTE_LIMIT]


def _require_replaceable(output: Path) -> None:
    """A slip of the hand must not cost a key, a DBC or a day's calibration."""
    if output.is_file():
        with output.open("rb") as file:
            start = file.read(2 + len(MARK))
        if start and not start.endswith(MARK.encode()):
            raise InputError(f"{output}: exists and is no bundle; choose another name")


def _report(
    arguments: argparse.Namespace, bundle: Bundle, content: bytes, default_s: dict[float, float]
) -> None:
    plain_s, digest = dict(bundle.self_test.thresholds_s), bundle_digest(content)
    if arguments.json:
        print_json(
            {"digest": digest, "vehicle": bundle.plan.name, "size_bytes": len(content)}
            | {
                name: {f"{kmh:g}": None if math.isinf(s) else s for kmh, s in by_speed.items()}
                for name, by_speed in (("thresholds_s", plain_s), ("default_policy_s", default_s))
            }
        )
        return
    print(f"{arguments.output}: {len(content):,} bytes, for {printable(bundle.plan.name)}")
    print(f"digest {digest}\n km/h  plain AGB  default policy")
    for speed_kmh, seconds in plain_s.items():
        plain = "never" if math.isinf(seconds) else f"{seconds:.2f} s"
        print(f"{speed_kmh:>5g}  {plain:>9}  {default_s[speed_kmh]:>12.2f} s")
