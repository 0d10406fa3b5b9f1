"""Build steps whose results are kept until their inputs change."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from firmware_bridge.errors import InputError

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
BUILD = CHECKOUT / "build/arm64"
# Debian leaves these off an ordinary user's path, though mke2fs and depmod need no privilege.
SYSTEM_TOOLS = "/usr/sbin:/sbin"
FAILURE_TAIL_LINES = 30


class BuildError(Exception):
    """A tool failed. The message ends with what it printed."""


def run(
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> str:
    """Run a tool to its end and return its standard output."""
    path = f"{os.environ.get('PATH', os.defpath)}:{SYSTEM_TOOLS}"
    if not shutil.which(command[0], path=path):
        raise InputError(f"{command[0]} is not installed; `make board-tools` installs it")
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, "PATH": path, "LC_ALL": "C.UTF-8", **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        umask=0o022,
    )
    if done.returncode:
        tail = (done.stdout + done.stderr).splitlines()[-FAILURE_TAIL_LINES:]
        raise BuildError("\n".join([f"{command[0]} failed with code {done.returncode}:", *tail]))
    return done.stdout


def fingerprint(inputs: Iterable[str | Path]) -> str:
    """A digest of strings, and of the names, modes and contents of files and folders."""
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            digest.update(item.encode() + b"\0")
            continue
        for path in sorted(item.rglob("*")) if item.is_dir() else [item]:
            digest.update(f"{os.path.relpath(path, CHECKOUT)}\0{path.lstat().st_mode}\0".encode())
            if path.is_symlink():
                digest.update(bytes(path.readlink()))
            elif path.is_file():
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def stage(name: str, inputs: Iterable[str | Path], make: Callable[[Path], object]) -> Path:
    """The folder that `make` filled for these inputs, now or in an earlier build.

    The folder's name carries the fingerprint, so a later stage takes that name as its input.
    """
    folder = BUILD / f"{name}@{fingerprint(inputs)}"
    BUILD.mkdir(parents=True, exist_ok=True)
    with (BUILD / f"{name}.lock").open("w") as lock:
        # A second `make` waits here, where it would otherwise delete the first one's draft.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            _fill(name, make).rename(folder)
    return folder


def _fill(name: str, make: Callable[[Path], object]) -> Path:
    print(f"making {name} ...", end=" ", file=sys.stderr, flush=True)
    started_s = time.monotonic()
    for outdated in BUILD.glob(f"{name}@*"):
        shutil.rmtree(outdated)
    draft = BUILD / f"{name}@draft"
    draft.mkdir()
    try:
        make(draft)
    finally:
        print(f"{time.monotonic() - started_s:.0f} s", file=sys.stderr)
    return draft
