"""Links that are a socket of Linux CAN frames: SocketCAN, and its stand-in for rigs, `local`.

A `local` channel is the path of a listening Unix SOCK_SEQPACKET socket, each of whose messages is
one `struct can_frame` or `struct canfd_frame`. It needs neither root nor CAN in the kernel.
"""

import socket
import struct
from collections.abc import Collection

from cython_core.samples import SampleBuffer
from firmware_bridge.canbus.intake import Intake
from firmware_bridge.canbus.plan import EXTENDED

INTERFACES = ("socketcan", "local")

_CLASSIC, _FD = struct.Struct("=IB3x8s"), struct.Struct("=IB3x64s")
_FD_LENGTHS = (12, 16, 20, 24, 32, 48, 64)
# From linux/can.h, linux/can/raw.h, linux/can/error.h and asm-generic/socket.h.
_REMOTE, _ID_BITS, _STANDARD_ID_BITS = 0x4000_0000, 0x1FFF_FFFF, 0x7FF
_CAN_RAW_ERR_FILTER, _CAN_ERR_BUSOFF, _SO_TIMESTAMPNS = 2, 0x40, 35


def pack_frame(key: int, data: bytes, fd: bool = False) -> bytes:
    """More than 8 bytes make an FD frame, padded to the next length that CAN FD has."""
    if len(data) > 8:
        return _FD.pack(key, next(n for n in _FD_LENGTHS if n >= len(data)), data)
    return (_FD if fd else _CLASSIC).pack(key, len(data), data)


def unpack_frame(packed: bytes) -> tuple[int, bytes]:
    key, length, data = (_FD if len(packed) == _FD.size else _CLASSIC).unpack(packed)
    return key, data[:length]


def pack_filters(keys: Collection[int]) -> bytes:
    """`struct can_filter`s that pass the data frames with these keys."""
    masks = [EXTENDED | _REMOTE | (_ID_BITS if k & EXTENDED else _STANDARD_ID_BITS) for k in keys]
    return b"".join(struct.pack("=II", *pair) for pair in zip(keys, masks, strict=True))


class SocketPort:
    """`keys` are the frames to receive."""

    def __init__(self, interface: str, channel: str, keys: Collection[int]) -> None:
        if interface == "local":
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        else:
            self._socket = socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW)
        try:
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            self.refilter(keys)
            if interface == "local":
                self._socket.connect(channel)
            else:
                self._bind(channel)
        except OSError:
            self._socket.close()
            raise
        self._descriptor = self._socket.fileno()

    def _bind(self, channel: str) -> None:
        self._socket.setsockopt(socket.SOL_CAN_RAW, socket.CAN_RAW_FD_FRAMES, 1)
        self._socket.setsockopt(socket.SOL_CAN_RAW, _CAN_RAW_ERR_FILTER, _CAN_ERR_BUSOFF)
        self._socket.bind((channel,))

    def refilter(self, keys: Collection[int]) -> None:
        """The kernel drops other frames. On a `local` socket the decoder does."""
        self.keys = keys
        if self._socket.family != socket.AF_UNIX:
            self._socket.setsockopt(socket.SOL_CAN_RAW, socket.CAN_RAW_FILTER, pack_filters(keys))

    def drain(self, intake: Intake, now_ns: int, samples: SampleBuffer) -> None:
        intake.drain_socket(self._descriptor, now_ns, samples)

    def send(self, key: int, data: bytes) -> None:
        self._socket.send(pack_frame(key, data), socket.MSG_NOSIGNAL)

    def close(self) -> None:
        self._socket.close()
