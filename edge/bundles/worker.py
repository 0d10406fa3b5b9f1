"""The service's worker process. `edge.bundles.remote` starts it and makes the calls."""

import os
import pickle
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from edge.bundles.installer import Checked, configured_installer
from edge.bundles.kept_tables import build_identity
from edge.bundles.keys import is_signed_by
from edge.bundles.remote import Ready
from edge.config import Config
from edge.service.calibration import describe
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.errors import InputError

# Where the service has no real-time priority, this is what keeps the tick ahead.
_NICENESS = 5


class Desk:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._installer = configured_installer(config)
        self._admitted: tuple[Checked, bool] | None = None

    def choose(self, writing: bool) -> tuple[Ready | None, str | None]:
        try:
            checked, problem = self._installer.choose(writing=writing)
        except (InputError, OSError) as error:
            return None, str(error)
        return (self._ready(checked) if checked else None), problem

    def version(self) -> str:
        from importlib.metadata import version

        return version("eyesup")

    def verify(self, signature: bytes, message: bytes) -> None:
        if not is_signed_by(self._installer.trusted, signature, message):
            raise RefusedError(Refusal.WRONG_KEY, "this is not the key that the board trusts")

    def admit(self, content: bytes | None, digest: str, rollback: bool) -> Ready:
        """With no `content`, the previous bundle, which must be the one with `digest`."""
        checked = self._installer.admit(content or self._installer.previous_content(), rollback)
        if checked.digest != digest:
            raise RefusedError(Refusal.NOT_AS_UNLOCKED, "not the bundle that the unlock named")
        self._admitted = checked, rollback
        return self._ready(checked)

    def commit(self) -> None:
        """Store the bundle last admitted, which the service has run meanwhile."""
        assert self._admitted is not None
        self._installer.commit(*self._admitted, proven=True)

    def drop(self, digest: str, reason: str) -> None:
        self._installer.store.drop(digest, reason)

    def record_start(self, digest: str, proven: bool) -> None:
        self._installer.store.record_start(digest, proven=proven)

    def _ready(self, checked: Checked) -> Ready:
        profile, plan = checked.bundle.profile, checked.bundle.plan
        description = describe(self._config, profile, plan) | {"bundle": checked.digest}
        return Ready(checked.digest, profile, plan, checked.tables, description)


def serve(connection: socket.socket) -> None:
    """Answers until the service has gone."""
    desk = None
    with connection.makefile("rb") as requests, suppress(EOFError, ConnectionError):
        while True:
            config, build, method, arguments = pickle.load(requests)
            result: Any
            try:
                if build not in (None, build_identity()):
                    reason = "the software has changed since the service started; restart it"
                    raise RefusedError(Refusal.FAILED_TO_START, reason)
                desk = desk or Desk(config)
                result = getattr(desk, method)(*arguments)
            except RefusedError as error:
                result = error
            except (InputError, OSError) as error:
                # At the start this is a fault of the config, and later one of the board.
                result = error if build is None else RefusedError(Refusal.STORE_FAILED, str(error))
            connection.sendall(pickle.dumps((build or build_identity(), result)))
            _step_back()


def _step_back() -> None:
    """Once the service ticks, nothing here may compete with it."""
    with suppress(AttributeError, PermissionError):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)


if __name__ == "__main__":
    # Ctrl-C reaches the whole group, and the service decides when to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    serve(socket.socket(fileno=int(sys.argv[1])))
