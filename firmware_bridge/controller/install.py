"""Copies the firmware to a controller that runs MicroPython. Runs on the engineer's computer."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from firmware_bridge.errors import InputError

ROOT = Path(__file__).parents[2]
MAIN = "firmware_bridge/controller/main.py"
# These keep their paths on the controller, so that both ends import them alike.
MODULES = (
    "firmware_bridge/splitter.py",
    "firmware_bridge/controller/framing.py",
    "firmware_bridge/controller/patterns.py",
    "firmware_bridge/controller/relay.py",
)

_DRAFT = "main.new"
_PREPARE = """
import os
if "main.py" in os.listdir() and "main.old" not in os.listdir():
    os.rename("main.py", "main.old")
for folder in ("firmware_bridge", "firmware_bridge/controller"):
    if folder.split("/")[-1] not in os.listdir(folder.rpartition("/")[0] or "."):
        os.mkdir(folder)
"""


def install(device: str) -> None:
    """The first main.py found on the controller is kept as main.old."""
    if find_spec("mpremote") is None:
        raise InputError("this needs mpremote: pip install mpremote")
    steps = [
        # A soft reset would stop the timer that feeds an installed bridge's watchdog.
        ["connect", device, "resume"],
        ["exec", _PREPARE],
        *(["fs", "cp", str(ROOT / module), f":{module}"] for module in MODULES),
        ["fs", "cp", str(ROOT / MAIN), f":{_DRAFT}"],
        ["exec", f"os.rename({_DRAFT!r}, 'main.py')"],
        ["reset"],
    ]
    command = [sys.executable, "-m", "mpremote", *(word for s in steps for word in [*s, "+"])]
    result = subprocess.run(command[:-1], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        last_line = (result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2]
        raise InputError(f"{device}: the bridge was not installed: {last_line}")
