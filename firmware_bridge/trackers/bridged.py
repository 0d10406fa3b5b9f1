"""The board's end of the MicroPython bridge: a tracker's bytes inside checksummed frames."""

import struct

from firmware_bridge.controller import framing
from firmware_bridge.trackers.codec import Codec, TrackerFrame


class BridgeEnd:
    """Unwraps for the tracker's own codec, and gives its frames the bridge's time stamps."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.receiver = framing.Receiver()
        self.sender = framing.Sender()
        self.answers = 0

    def feed(self, data: bytes) -> list[TrackerFrame]:
        frames = []
        for kind, payload, follows_loss in self.receiver.feed(data):
            if follows_loss:
                # What came before the hole and what comes after it must not join into a frame.
                self._codec.unfinished = b""
            if kind == framing.ANSWER:
                self.answers += 1
            elif kind == framing.FROM_TRACKER and len(payload) >= framing.STAMP_SIZE:
                (stamp_us,) = struct.unpack_from(framing.STAMP_LAYOUT, payload)
                for frame in self._codec.feed(payload[framing.STAMP_SIZE :]):
                    frames.append(frame._replace(clock_ns=stamp_us * 1000))
        return frames
