"""Links through python-can's drivers."""

import sys
import time
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cython_core.samples import SampleBuffer
from firmware_bridge.background import Job, bytes_waiting
from firmware_bridge.canbus.intake import Intake
from firmware_bridge.canbus.plan import EXTENDED

if TYPE_CHECKING:
    from can import Message

# A poll stops after a fifth of a tick, or at what a sample buffer can take.
POLL_BUDGET_NS = 8_000_000
MOST_FRAMES_PER_POLL = 1024
# A backlog that lasts this many polls would pass old frames off as new.
MOST_POLLS_BEHIND = 12
# These drivers ignore the timeout of `recv`, and wait 0.1 s on an idle port.
_BLOCKING_INTERFACES = ("serial", "seeedstudio")


def import_can() -> Any:
    """python-can, without the MF4 support that would load asammdf and pandas (0.3 s, 60 MB)."""
    if "can" in sys.modules or "asammdf" in sys.modules:
        return import_module("can")
    sys.modules["asammdf"] = None  # type: ignore[assignment]
    try:
        return import_module("can")
    finally:
        del sys.modules["asammdf"]


class AdapterPort:
    """`keys` are the frames to receive. Opening and closing may take seconds."""

    def __init__(
        self, arguments: Mapping[str, Any], keys: Collection[int], send_timeout_s: float
    ) -> None:
        self._send_timeout_s = send_timeout_s
        can = import_can()
        self._message = can.Message
        self.keys = keys
        self._bus = can.Bus(**{"ignore_config": True, "can_filters": _filters(keys), **arguments})
        self._has_hook = type(self._bus)._recv_internal is not can.BusABC._recv_internal
        # slcan's read of an idle port waits for a kernel worker that has no real-time priority.
        self._blocks = arguments["interface"] in _BLOCKING_INTERFACES or (
            arguments["interface"] == "slcan" and "://" not in str(arguments["channel"])
        )
        self._polls_behind = 0

    def refilter(self, keys: Collection[int]) -> None:
        if keys != self.keys:
            Job(lambda: self._bus.set_filters(_filters(keys)))
        self.keys = keys

    def drain(self, intake: Intake, now_ns: int, samples: SampleBuffer) -> None:
        messages: list[Message] = []
        deadline_ns = time.monotonic_ns() + POLL_BUDGET_NS
        self._polls_behind += 1
        try:
            while len(messages) < MOST_FRAMES_PER_POLL and time.monotonic_ns() < deadline_ns:
                message = self._receive()
                if message is None:
                    self._polls_behind = 0
                    break
                messages.append(message)
        finally:
            intake.take_messages(messages, now_ns, samples)
        if self._polls_behind >= MOST_POLLS_BEHIND:
            raise OSError("frames arrive faster than this adapter can be read")

    def _receive(self) -> "Message | None":
        if self._blocks and not bytes_waiting(self._bus.fileno()):
            return None
        # `recv(0)` gives None for a frame that its software filter drops, as for an empty queue.
        # The drivers' own hook tells the two apart, and the decoder drops foreign frames faster.
        message: Message | None = (
            self._bus._recv_internal(0)[0] if self._has_hook else self._bus.recv(0)
        )
        return message

    def send(self, key: int, data: bytes) -> None:
        message = self._message(
            arbitration_id=key & ~EXTENDED,
            is_extended_id=bool(key & EXTENDED),
            is_fd=len(data) > 8,
            data=data,
        )
        self._bus.send(message, timeout=self._send_timeout_s)

    def close(self) -> None:
        self._bus.shutdown()


def _filters(keys: Collection[int]) -> list[dict[str, int]] | None:
    return [
        {"can_id": key & ~EXTENDED, "can_mask": 0x1FFF_FFFF, "extended": True}
        if key & EXTENDED
        else {"can_id": key, "can_mask": 0x7FF, "extended": False}
        for key in keys
    ] or None
