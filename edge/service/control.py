"""The private socket behind `watch`, `mark` and `mute`: one JSON datagram each way."""

import argparse
import json
import os
import select
import socket
import stat
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from firmware_bridge.background import describe
from firmware_bridge.errors import InputError

Message = dict[str, Any]

SYSTEM_FOLDER = Path("/run/eyesup")
_REQUEST_LIMIT_BYTES = 8192
_REPLY_LIMIT_BYTES = 65_536
_REPLY_TIMEOUT_S = 3.0


class ControlServer:
    """Answers at most one request a tick. Only the service's own user and root can reach it."""

    def __init__(self, path: Path) -> None:
        self.handlers: dict[str, Callable[[Message], Message]] = {}
        self._path = path
        if _is_served(path):
            raise InputError(f"{path}: a service is already running on this socket")
        if path.is_socket():
            path.unlink()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            # Linux gives the file the socket's mode, so it is never open to others.
            os.fchmod(self._socket.fileno(), 0o600)
            self._socket.bind(str(path))
        except OSError as error:
            self._socket.close()
            raise InputError(f"{path}: cannot be the control socket: {describe(error)}") from None
        self._waiting = select.poll()
        self._waiting.register(self._socket, select.POLLIN)

    def poll(self, now_ns: int) -> None:
        if not self._waiting.poll(0):
            return
        try:
            data, sender = self._socket.recvfrom(_REQUEST_LIMIT_BYTES)
        except BlockingIOError:
            return
        try:
            request = json.loads(data)
            reply = self.handlers[request["command"]](request)
        except (KeyError, TypeError, RecursionError):
            reply = {"error": "the service does not know this request"}
        except ValueError as error:
            reply = {"error": str(error)}
        if sender:
            with suppress(OSError):
                self._socket.sendto(json.dumps(reply).encode(), sender)

    def close(self) -> None:
        self._socket.close()
        self._path.unlink(missing_ok=True)


def default_socket(config_path: Path) -> Path:
    """Named after the config, so that several services can run, but no config twice."""
    folder = _folders()[0]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_trusted(folder):
        raise InputError(f"{folder}: others can write here; set control_socket in the config")
    return folder / _socket_name(config_path)


def add_service_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--config", type=Path, help="the service's config, where several run")
    where.add_argument("--socket", type=Path, help="its control socket")


def find_service(arguments: argparse.Namespace) -> Path:
    """The socket that the options name, or else that of the only service running."""
    if arguments.socket is not None:
        return Path(arguments.socket)
    pattern = "*.sock"
    if arguments.config is not None:
        from edge.config import load_config

        if configured := load_config(arguments.config).control_socket:
            return configured
        pattern = _socket_name(arguments.config)
    for folder in filter(_is_trusted, _folders()):
        served = [path for path in folder.glob(pattern) if _is_served(path)]
        if len(served) > 1:
            raise InputError(f"{len(served)} services are running; choose one with --config")
        if served:
            return served[0]
    raise InputError("found no running service; start `eyesup run`, or ask as the user it runs as")


def ask(path: Path, command: str, **details: object) -> Message:
    """The service's reply. Raises InputError where it is absent or refuses."""
    request = json.dumps({"command": command, **details}, ensure_ascii=False)
    data = request.encode(errors="replace")
    if len(data) > _REQUEST_LIMIT_BYTES:
        raise InputError(f"the request is longer than {_REQUEST_LIMIT_BYTES} bytes")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
        client.settimeout(_REPLY_TIMEOUT_S)
        try:
            client.bind("")
            client.connect(str(path))
            client.send(data)
            reply: Message = json.loads(client.recv(_REPLY_LIMIT_BYTES))
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: the service does not answer: {describe(error)}") from None
    if "error" in reply:
        raise InputError(reply["error"])
    return reply


def _socket_name(config_path: Path) -> str:
    return f"{zlib.crc32(os.fsencode(config_path.resolve())):08x}.sock"


def _folders() -> list[Path]:
    """The service uses the first. A login's own folder lacks the system service's socket."""
    if given := os.environ.get("RUNTIME_DIRECTORY"):
        return [Path(given.partition(":")[0])]
    temporary = Path(os.environ.get("TMPDIR", "/tmp")) / f"eyesup-{os.geteuid()}"
    login = os.environ.get("XDG_RUNTIME_DIR")
    return [*([Path(login) / "eyesup"] if login else []), temporary, SYSTEM_FOLDER]


def _is_trusted(folder: Path) -> bool:
    """Whether nobody else can have put a socket there."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    owned = status.st_uid == os.geteuid() or folder == SYSTEM_FOLDER
    return owned and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o022


def _is_served(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(str(path))
        except OSError as error:
            # A socket of another kind, or another user's, is in use all the same.
            return path.is_socket() and not isinstance(error, ConnectionRefusedError)
    return True
