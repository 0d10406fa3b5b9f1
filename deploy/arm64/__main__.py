"""Builds for an ARM64 board, and flashes its card. The Makefile has a target for each command."""

import argparse
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from deploy.arm64 import flash, image, package
from deploy.arm64.boards import BOARDS
from deploy.arm64.emulator import EmulatedBoard
from deploy.arm64.keys import Keys, open_keys
from deploy.arm64.stages import CHECKOUT, BuildError
from firmware_bridge.errors import InputError, suggest

DIST = CHECKOUT / "dist"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m deploy.arm64", description=__doc__)
    parser.add_argument("command", choices=["wheel", "deb", "image", "update", "emulate", "flash"])
    parser.add_argument("--keys", default="", help="the folder that `eyesup keygen` made")
    parser.add_argument("--board", default="", help=" or ".join(BOARDS))
    parser.add_argument("--device", default="", help="the card to erase and write")
    parser.add_argument("--image", default="", help="an image to flash, if not the board's last")
    try:
        _run(parser.parse_args(argv))
    except (InputError, OSError) as error:
        print(f"eyesup: {error}", file=sys.stderr)
        return 2
    except (BuildError, flash.VerificationError) as error:
        print(f"eyesup: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(arguments: argparse.Namespace) -> None:
    if arguments.board and arguments.board not in BOARDS:
        raise InputError(f"no board {arguments.board}; {suggest(arguments.board, BOARDS)}")
    if arguments.command == "emulate" and arguments.board not in ("", "qemu"):
        raise InputError(f"only the qemu board can be emulated, not {arguments.board}")
    if arguments.command == "flash":
        _flash(arguments)
        return
    keys = _keys(arguments) if arguments.command not in ("wheel", "deb") else None
    DIST.mkdir(exist_ok=True)
    _publish(package.wheel())
    if arguments.command != "wheel":
        _publish(package.deb())
    if keys is None:
        return
    if arguments.command == "update":
        target = DIST / "eyesup-system.raucb"
        image.write_update(image.root_image(keys), keys, target)
    else:
        board = BOARDS[arguments.board or "qemu"]
        target = DIST / f"eyesup-{board.name}.img"
        image.write_disk(board, image.root_image(keys), target)
    print(target.relative_to(CHECKOUT), flush=True)
    if arguments.command == "emulate":
        _emulate(target, keys)


def _keys(arguments: argparse.Namespace) -> Keys:
    if not arguments.keys:
        raise InputError(
            "there is no default key: make yours with `.venv/bin/eyesup keygen ~/eyesup-keys`, "
            "and add KEYS=~/eyesup-keys"
        )
    return open_keys(Path(arguments.keys))


def _publish(path: Path) -> None:
    print(Path(shutil.copy(path, DIST)).relative_to(CHECKOUT))


def _emulate(disk: Path, keys: Keys) -> None:
    with tempfile.TemporaryDirectory(prefix="eyesup-board-") as folder:
        board = EmulatedBoard(disk, keys, Path(folder))
        try:
            board.power_on()
            print(f"log in:  {shlex.join(board.ssh_command())}\nconsole: {board.console}")
            print(f"slcan0:  {board.can}\nttyS1:   {board.tracker}")
            print("Ctrl-C cuts the power and discards the card.", flush=True)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            signal.pause()
        finally:
            board.cut_power()


def _flash(arguments: argparse.Namespace) -> None:
    if not (arguments.device and (arguments.board or arguments.image)):
        raise InputError("name the board and the card: make flash BOARD=rpi4 DEVICE=/dev/sdX")
    source = Path(arguments.image or DIST / f"eyesup-{arguments.board}.img")
    flash.flash(source, Path(arguments.device), flash.ask)
    print(f"{arguments.device} is written and verified, and can be taken out")


if __name__ == "__main__":
    sys.exit(main())
