"""The rig's ends of the wires. No call here waits for the service."""

import fcntl
import os
import select
import socket
import struct
import termios
import threading
import time
import tty
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import serial

from firmware_bridge.background import describe
from firmware_bridge.canbus.adapters import import_can
from firmware_bridge.canbus.link import CanSettings
from firmware_bridge.canbus.plan import EXTENDED
from firmware_bridge.canbus.sockets import pack_frame, unpack_frame
from firmware_bridge.errors import InputError
from firmware_bridge.trackers.settings import TrackerSettings, split_address
from hil.priority import real_time

# From asm-generic/socket.h and asm-generic/ioctls.h.
_SO_TIMESTAMPNS, _TIOCSPTLCK, _TIOCGPTN = 35, 0x40045431, 0x80045430
_TIMESPEC = struct.Struct("@2l")

# (time on the rig's monotonic clock, key, data)
Arrival = tuple[int, int, bytes]


class Wire:
    """`sent` counts what the wire took, and `refused` what it had no room or no listener for."""

    sent = refused = 0

    def send(self, key: int, data: bytes) -> None:
        try:
            self._write(key, data)
        except OSError:
            self.refused += 1
        else:
            self.sent += 1

    def receive(self) -> Iterator[Arrival]:
        """The CAN frames that came since the last call."""
        return iter(())

    def close(self) -> None:
        raise NotImplementedError

    def _write(self, key: int, data: bytes) -> None:
        raise NotImplementedError


class _Listener(Wire):
    """A socket to which the service connects, and connects again."""

    def __init__(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._peer: socket.socket | None = None

    def close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _connected(self) -> socket.socket:
        if self._peer is None:
            self._peer, _ = self._listener.accept()
            self._peer.setblocking(False)
            self._prepare(self._peer)
        return self._peer

    def _prepare(self, peer: socket.socket) -> None:
        raise NotImplementedError

    def _deliver(self, data: bytes) -> None:
        try:
            self._connected().send(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            self._hang_up()
            raise

    def _hang_up(self) -> None:
        if self._peer:
            self._peer.close()
        self._peer = None


class SocketBus(_Listener):
    """The `local` CAN interface. The kernel stamps each frame as the service sends it."""

    def __init__(self, path: Path) -> None:
        super().__init__(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self._listener.bind(str(path))
        self._listener.listen()
        self.settings = CanSettings("local", str(path))

    def receive(self) -> Iterator[Arrival]:
        wall_to_monotonic_ns = time.monotonic_ns() - time.time_ns()
        with suppress(OSError):
            while True:
                packed, notes, _, _ = self._connected().recvmsg(128, 64)
                if not packed:
                    self._hang_up()
                    return
                seconds, nanoseconds = _TIMESPEC.unpack(notes[0][2])
                yield seconds * 10**9 + nanoseconds + wall_to_monotonic_ns, *unpack_frame(packed)

    def _prepare(self, peer: socket.socket) -> None:
        peer.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)

    def _write(self, key: int, data: bytes) -> None:
        self._deliver(pack_frame(key, data))


class AdapterBus(Wire):
    """Any python-can interface. A thread waits for frames and stamps them as they come."""

    def __init__(self, settings: CanSettings, priority: int) -> None:
        self._can = import_can()
        self._fd, self._priority = settings.fd, priority
        self.clock_s = 0.0
        self.keys_sent: set[int] = set()
        self._place = f"{settings.interface} {settings.channel}"
        given = {"bitrate": settings.bitrate, "fd": settings.fd}
        options = {name: value for name, value in given.items() if value} | settings.options
        try:
            self._bus = self._can.Bus(
                settings.channel, settings.interface.lower(), ignore_config=True, **options
            )
        except Exception as error:  # Drivers raise anything.
            raise InputError(f"{self._place}: cannot be opened: {describe(error)}") from None
        self._opened()
        self._arrivals: deque[Arrival] = deque()
        self._failure: Exception | None = None
        self._closing = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def receive(self) -> Iterator[Arrival]:
        while self._arrivals:
            yield self._arrivals.popleft()
        if self._failure:
            raise ConnectionError(f"the rig lost {self._place}: {describe(self._failure)}")

    def close(self) -> None:
        self._closing = True
        self._reader.join(2)
        with suppress(Exception):  # slcan, for one, raises once its device is gone.
            self._bus.shutdown()

    def _opened(self) -> None:
        pass

    def _read(self) -> None:
        with real_time(self._priority):
            while not self._closing:
                try:
                    message = self._bus.recv(0.1)
                except Exception as error:
                    self._failure = error
                    return
                if message is not None and not message.is_error_frame:
                    key = message.arbitration_id | EXTENDED * message.is_extended_id
                    self._arrivals.append((time.monotonic_ns(), key, bytes(message.data)))

    def _write(self, key: int, data: bytes) -> None:
        self.keys_sent.add(key)
        message = self._can.Message(
            timestamp=self.clock_s,
            arbitration_id=key & ~EXTENDED,
            is_extended_id=bool(key & EXTENDED),
            is_fd=self._fd and len(data) > 8,
            data=data,
        )
        try:
            self._bus.send(message, timeout=0.005)
        except self._can.CanError as error:
            raise OSError(str(error)) from None


class SerialBus(AdapterBus):
    """python-can's `serial` interface on a pseudo-terminal. Its frames carry a timestamp."""

    def __init__(self, priority: int) -> None:
        super().__init__(CanSettings("serial", "/dev/ptmx"), priority)
        self.clock_offset_s = 100_000.0
        self._started_s = time.monotonic()

    def close(self) -> None:
        super().close()
        os.close(self._far_end)

    def _opened(self) -> None:
        fcntl.ioctl(self._bus.fileno(), _TIOCSPTLCK, bytes(4))
        (number,) = struct.unpack("I", fcntl.ioctl(self._bus.fileno(), _TIOCGPTN, bytes(4)))
        self.settings = CanSettings("serial", f"/dev/pts/{number}")
        # The near end cannot be read while nobody holds the far end open.
        self._far_end = os.open(str(self.settings.channel), os.O_RDWR | os.O_NOCTTY)

    def _write(self, key: int, data: bytes) -> None:
        if not select.select([], [self._bus.fileno()], [], 0)[1]:
            raise BlockingIOError
        self.clock_s = time.monotonic() - self._started_s + self.clock_offset_s
        super()._write(key, data)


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


class _TcpServer(_Listener):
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
