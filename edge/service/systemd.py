"""The sd_notify protocol: readiness, and the watchdog that restarts a hung service."""

import os
import socket
from contextlib import suppress


class Notifier:
    """Does nothing outside systemd, and never blocks."""

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        watchdog_us = os.environ.get("WATCHDOG_USEC", "")
        self._interval_ns = int(watchdog_us) * 1000 // 4 if watchdog_us.isdecimal() else 10**9
        self._due_ns = 0
        self._ready = False

    def alive(self, now_ns: int) -> None:
        """Call after each decision."""
        if now_ns >= self._due_ns and self._address:
            self._due_ns = now_ns + self._interval_ns
            with suppress(OSError):
                self._send(b"WATCHDOG=1" if self._ready else b"READY=1\nWATCHDOG=1")
                self._ready = True

    def close(self) -> None:
        with self._socket, suppress(OSError):
            if self._address:
                self._send(b"STOPPING=1")

    def _send(self, message: bytes) -> None:
        self._socket.sendto(message, self._address)
