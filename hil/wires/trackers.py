"""The tracker's wire: a pseudo-terminal, a serial port, UDP or TCP."""

import os
import select
import socket
import termios
import tty
from contextlib import suppress
from pathlib import Path

import serial

from firmware_bridge.background import describe
from firmware_bridge.errors import InputError
from firmware_bridge.trackers.settings import TrackerSettings, split_address
from hil.wires.wire import Listener, Wire


class _Terminal(Wire):
    """A serial line. What the service writes to it, such as a request for a frame, is dropped."""

    _descriptor: int | None = None

    def _write(self, key: int, data: bytes) -> None:
        if self._descriptor is None:
            raise ConnectionError("unplugged")
        if self.sent % 16 == 0:
            with suppress(termios.error):
                termios.tcflush(self._descriptor, termios.TCIFLUSH)
        if os.write(self._descriptor, data) < len(data):
            raise BlockingIOError


class PseudoTerminal(_Terminal):
    """`path` links to a pseudo-terminal, and vanishes when it is unplugged, as a USB port does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plug()

    def settle(self) -> None:
        select.select([self._far_end], [], [], 1)

    def plug(self) -> None:
        self._descriptor, self._far_end = os.openpty()
        tty.setraw(self._far_end)
        os.set_blocking(self._descriptor, False)
        self.path.symlink_to(os.ttyname(self._far_end))

    def close(self) -> None:
        if self._descriptor is not None:
            self.path.unlink()
            os.close(self._descriptor)
            os.close(self._far_end)
            self._descriptor = None


class _SerialPort(_Terminal):
    def __init__(self, settings: TrackerSettings) -> None:
        self._port = serial.Serial(settings.place, settings.tracker_baud, exclusive=True)
        self._descriptor = self._port.fileno()

    def close(self) -> None:
        self._port.close()


class _UdpSender(Wire):
    def __init__(self, host: str, port: int) -> None:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        self._to = address
        self._socket = socket.socket(family, kind)
        self._socket.setblocking(False)

    def close(self) -> None:
        self._socket.close()

    def _write(self, key: int, data: bytes) -> None:
        self._socket.sendto(data, self._to)


class _TcpServer(Listener):
    def __init__(self, host: str, port: int) -> None:
        super().__init__(socket.create_server((host, port)))

    def _prepare(self, peer: socket.socket) -> None:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _write(self, key: int, data: bytes) -> None:
        self._deliver(data)


def open_tracker(settings: TrackerSettings) -> Wire:
    """A bench's tracker: writes to `serial`, sends to `udp`, or listens at `tcp`."""
    try:
        if settings.serial:
            return _SerialPort(settings)
        return (_UdpSender if settings.udp else _TcpServer)(*split_address(settings.place))
    except OSError as error:
        raise InputError(f"{settings.place}: cannot be opened: {describe(error)}") from None
