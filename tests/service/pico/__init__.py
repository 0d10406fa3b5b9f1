"""Runs the bridge under the real MicroPython interpreter, on simulated pins and UARTs."""

import os
import select
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from firmware_bridge.controller.install import MAIN, ROOT
from tests.service.wires import Cable

_ENVIRONMENT = {"MICROPYPATH": f"{Path(__file__).parent}:{ROOT}"}


def tool(name):
    path = shutil.which(name, path=str(Path(sys.executable).parent))
    return path or pytest.skip(f"needs {name}; run .ci/install-output-tools")


@contextmanager
def joined(first, second):
    """Copies between two cables' far ends, which makes them one."""
    stop = threading.Event()

    def copy():
        while not stop.is_set():
            select.select([first.far_end, second.far_end], [], [], 0.05)
            first.write(second.read())
            second.write(first.read())

    thread = threading.Thread(target=copy)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def running(arguments, **options):
    with subprocess.Popen([tool("micropython"), *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def repl(cable, flash):
    """A MicroPython prompt at the end of `cable`, with the folder `flash` for its files."""
    own = Cable(cable.path.with_name("repl"))
    with joined(cable, own):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), own.near_end)
        with running([], cwd=flash, env=_ENVIRONMENT, **streams):
            yield
    own.pull()


class Pins:
    def __init__(self, log):
        self._log = log

    def history(self, kind, number):
        rows = [line.split() for line in self._log.read_text().split("\n")[:-1]]
        return [int(row[2]) for row in rows if row[:2] == [kind, str(number)]]

    def level(self, number):
        return ([None, *self.history("pin", number)])[-1]


@contextmanager
def bridge(board, tracker):
    """The firmware's own main.py between two cables, with less memory than a Pico has."""
    own, log = Cable(board.path.with_name("uart0")), board.path.with_name("pins")
    environment = _ENVIRONMENT | {"UART0": os.fspath(own.path), "UART1": os.fspath(tracker.path)}
    arguments = ["-X", "heapsize=128k", ROOT / MAIN]
    with (
        log.open("w") as file,
        joined(board, own),
        running(arguments, env=environment, stdout=file),
    ):
        yield Pins(log)
    own.pull()
