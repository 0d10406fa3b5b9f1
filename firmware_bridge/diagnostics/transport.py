"""ISO-TP on a CAN link, by can-isotp, with no thread and bounded work in each call."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from firmware_bridge.diagnostics.protocol import MESSAGE_LIMIT_BYTES
from firmware_bridge.diagnostics.settings import MOST_BLOCK_FRAMES

# A tester that obeys flow control sends fewer. The rest of a flood is dropped.
_MOST_FRAMES_IN = MOST_BLOCK_FRAMES + 8
_MOST_FRAMES_WAITING = MESSAGE_LIMIT_BYTES // 7 + 8
_PADDING = 0xCC


def _import_isotp() -> Any:
    """can-isotp loads python-can (0.1 s, 15 MB) where it can, for classes that we do not use."""
    if "can" in sys.modules:
        return import_module("isotp")
    sys.modules["can"] = None  # type: ignore[assignment]
    try:
        return import_module("isotp")
    finally:
        del sys.modules["can"]


class Transport:
    """One end of a conversation. The link picks the ids, so frames are only data here.

    Make the first before any link opens, which may import python-can. `block_frames` is how many
    frames the other end may send unasked; 0 is any number.
    """

    def __init__(self, block_frames: int, timeout_s: float) -> None:
        self._isotp = isotp = _import_isotp()
        # It would log each stray frame, and a write to standard error may block.
        logging.getLogger("isotp").disabled = True
        self._incoming: deque[Any] = deque()
        self._outgoing: deque[bytes] = deque(maxlen=_MOST_FRAMES_WAITING)
        self._layer = isotp.TransportLayerLogic(
            rxfn=lambda: self._incoming.popleft() if self._incoming else None,
            txfn=lambda message: self._outgoing.append(bytes(message.data)),
            address=isotp.Address(txid=1, rxid=0),
            params={
                "blocksize": block_frames,
                "max_frame_size": MESSAGE_LIMIT_BYTES,
                "tx_padding": _PADDING,
                "rx_flowcontrol_timeout": round(timeout_s * 1000),
                "rx_consecutive_frame_timeout": round(timeout_s * 1000),
            },
        )

    @property
    def sending(self) -> bool:
        return bool(self._outgoing) or bool(self._layer.transmitting())

    def receive(self, frames: Iterable[bytes]) -> list[bytes]:
        """The messages that these frames complete."""
        for data, _ in zip(frames, range(_MOST_FRAMES_IN), strict=False):
            self._incoming.append(self._isotp.CanMessage(0, len(data), data))
        while self._incoming:
            self._layer.process()
        return [bytes(message) for message in iter(self._layer.recv, None)]

    def send(self, *messages: bytes) -> None:
        """Queue messages for `flush`, in place of any that the other end has not taken."""
        if messages:
            self._layer.clear_tx_queue()
            self._layer.stop_sending()
        for message in messages:
            self._layer.send(message)

    def flush(self, send_frame: Callable[[bytes], bool], most_frames: int) -> int:
        """Hand frames to the link until it takes no more. Returns how many it took."""
        self._layer.process()
        count = 0
        while self._outgoing and count < most_frames and send_frame(self._outgoing[0]):
            self._outgoing.popleft()
            count += 1
        return count

    def reset(self) -> None:
        self._layer.reset()
        self._outgoing.clear()
