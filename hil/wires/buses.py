"""CAN buses: a local socket, and any python-can interface."""

import fcntl
import os
import select
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from firmware_bridge.background import describe
from firmware_bridge.canbus.adapters import import_can
from firmware_bridge.canbus.link import CanSettings
from firmware_bridge.canbus.plan import EXTENDED
from firmware_bridge.canbus.sockets import pack_frame, unpack_frame
from firmware_bridge.errors import InputError
from hil.priority import raise_thread
from hil.wires.wire import Arrival, Listener, Wire

# From asm-generic/socket.h and asm-generic/ioctls.h.
_SO_TIMESTAMPNS, _TIOCSPTLCK, _TIOCGPTN = 35, 0x40045431, 0x80045430
_TIMESPEC = struct.Struct("@2l")


class SocketBus(Listener):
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
        raise_thread(self._priority)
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
