"""Serial ports and sockets behind one face. Opening and closing may block; nothing else does."""

import errno
import os
import socket
import termios
from typing import Protocol

import serial

from firmware_bridge.background import bytes_waiting
from firmware_bridge.controller.framing import LINK_BAUD
from firmware_bridge.trackers.settings import TrackerSettings, split_address

# A tick's worth of the busiest tracker, Smart Eye with every output at 120 Hz, is 11 kB.
_READ_LIMIT_BYTES = 32_768
_DATAGRAM_LIMIT = 32
_CONNECT_TIMEOUT_S = 1.0


class Port(Protocol):
    """A byte stream. Reads and writes raise OSError once the other end has gone."""

    def read(self) -> bytes:
        """What has come, if anything."""

    def write(self, data: bytes) -> bool:
        """Whether there was room for all of it."""

    def close(self) -> None: ...


class _StreamPort:
    def __init__(self, device: serial.Serial | socket.socket) -> None:
        self._device = device
        self._descriptor = device.fileno()
        os.set_blocking(self._descriptor, False)

    def read(self) -> bytes:
        try:
            data = os.read(self._descriptor, _READ_LIMIT_BYTES)
        except BlockingIOError:
            return b""
        if not data:
            raise OSError("disconnected")
        return data

    def write(self, data: bytes) -> bool:
        try:
            return os.write(self._descriptor, data) == len(data)
        except BlockingIOError:
            return False

    def close(self) -> None:
        self._device.close()


class _SerialPort(_StreamPort):
    def read(self) -> bytes:
        return super().read() if bytes_waiting(self._descriptor) else b""


class _DatagramPort(_StreamPort):
    def read(self) -> bytes:
        data = b""
        for _ in range(_DATAGRAM_LIMIT):
            try:
                data += os.read(self._descriptor, _READ_LIMIT_BYTES)
            except BlockingIOError:
                break
            if len(data) >= _READ_LIMIT_BYTES:
                break
        return data


def open_port(settings: TrackerSettings) -> Port:
    if settings.tcp is not None:
        return _StreamPort(
            socket.create_connection(split_address(settings.tcp), _CONNECT_TIMEOUT_S)
        )
    if settings.udp is not None:
        return _DatagramPort(_listen(*split_address(settings.udp)))
    baud = LINK_BAUD if settings.bridge else settings.tracker_baud
    try:
        device = serial.Serial(settings.place, baud, exclusive=True)
        # With pyserial's VMIN of 0, a quiet line and a pulled cable would both read as no bytes.
        attributes = termios.tcgetattr(device.fileno())
        attributes[-1][termios.VMIN] = 1
        termios.tcsetattr(device.fileno(), termios.TCSANOW, attributes)
    except (termios.error, ValueError) as error:
        raise OSError(str(error)) from None
    except OSError as error:
        if error.errno == errno.EAGAIN:
            raise OSError("in use by another program") from None
        raise
    return _SerialPort(device)


def _listen(host: str, port: int) -> socket.socket:
    family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    listener = socket.socket(family, kind)
    try:
        listener.bind(address)
    except OSError:
        listener.close()
        raise
    return listener
