"""The service's end of its worker: the process that checks bundles, builds tables and writes.

A thread would not do. It would compete with the tick for the GIL, and keep cryptography's 11 MB in
the service for good.
"""

import ctypes
import os
import pickle
import signal
import socket
import sys
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edge.config import Config
from edge.profile import Profile
from firmware_bridge.background import Job, describe
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError

# Far above the half second that a call takes; only a hung disk gets there.
_CALL_TIMEOUT_S = 600
_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES = -3, 1 << 20


@dataclass
class Ready:
    """A checked bundle, with all done that would take the service more than a moment."""

    digest: str
    profile: Profile
    plan: Plan
    tables: bytes
    description: dict[str, Any]

    def take_tables(self) -> bytes:
        """Once only, so that their megabytes go as soon as they have been copied."""
        tables, self.tables = self.tables, b""
        return tables


class WorkerDiedError(RefusedError):
    pass


class _Process:
    def __init__(self, urgent: bool) -> None:
        if not urgent:
            _withhold_priority()
        self.socket, far_end = socket.socketpair()
        with far_end:
            far_end.set_inheritable(True)
            self.pid = _spawn("-P", "-m", "edge.bundles.worker", str(far_end.fileno()))
        self.socket.settimeout(_CALL_TIMEOUT_S)
        self._replies = self.socket.makefile("rb")

    def exchange(self, request: object) -> Any:
        self.socket.sendall(pickle.dumps(request), socket.MSG_NOSIGNAL)
        # Pickle is safe here: only our own child holds the other end.
        return pickle.load(self._replies)

    def end(self) -> None:
        """Killing is safe at any moment, since the store changes only by atomic steps."""
        with suppress(OSError):
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        self._replies.close()
        self.socket.close()


class Worker:
    """Calls the methods of `edge.bundles.worker.Desk`, one at a time.

    Make it before the first tick. The first process starts at once, and has the service's priority
    for one call. Later ones start when they are needed, at ordinary priority.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._process: Job[_Process] | None = Job(lambda: _Process(urgent=True))
        self._build: str | None = None
        # Left alone, glibc raises this limit at the first large `free`, and from then on keeps
        # the memory of each bundle's tables.
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)

    def call(self, method: str, *arguments: object) -> Job[Any]:
        process = self._process = self._process or Job(lambda: _Process(urgent=False))
        return Job(lambda: self._exchange(process, method, arguments))

    def steps(self, method: str, *arguments: object) -> Generator[None, None, Any]:
        """A call to be advanced once a tick. Closing the generator abandons it."""
        job = self.call(method, *arguments)
        try:
            while not job.done:
                yield
            return job.result()
        except (GeneratorExit, WorkerDiedError):
            self.stop()
            raise

    def stop(self) -> Job[None] | None:
        """Never blocks. The next call starts another process."""
        process, self._process = self._process, None
        return None if process is None else Job(lambda: _started(process).end())

    def _exchange(self, process: Job[_Process], method: str, arguments: object) -> Any:
        try:
            request = self._config, self._build, method, arguments
            self._build, result = _started(process).exchange(request)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            cause = describe(error) if isinstance(error, OSError) else "it died"
            reason = f"the process that checks bundles failed: {cause}"
            raise WorkerDiedError(Refusal.FAILED_TO_START, reason) from None
        if isinstance(result, Exception):
            raise result
        return result


def _started(process: Job[_Process]) -> _Process:
    process.wait(_CALL_TIMEOUT_S)
    return process.result()


def _withhold_priority() -> None:
    """From the children of this thread."""
    with suppress(AttributeError, PermissionError):
        policy = os.sched_getscheduler(0) | os.SCHED_RESET_ON_FORK
        os.sched_setscheduler(0, policy, os.sched_getparam(0))


def _spawn(*arguments: str) -> int:
    """Start Python.

    `subprocess` and `os.posix_spawn` may hold the GIL until the child has been scheduled and has
    read its program from the card. A call through ctypes does not.
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    words = [sys.executable, *arguments], [f"{k}={v}" for k, v in environment.items()]
    argv, envp = ((ctypes.c_char_p * (len(w) + 1))(*map(os.fsencode, w)) for w in words)
    pid = ctypes.c_int()
    if error := ctypes.CDLL(None).posix_spawn(ctypes.byref(pid), argv[0], None, None, argv, envp):
        raise OSError(error, os.strerror(error))
    return pid.value
