"""The bridge's lamps and buzzer, and the heartbeat that keeps its fault lamp dark."""

import struct

from firmware_bridge.controller import framing, patterns
from firmware_bridge.trackers.link import TrackerLink

_ANSWER_TIMEOUT_NS = 500_000_000


class BridgeOutput:
    """Where `warns` is false, the bridge only forwards the tracker and shows faults."""

    def __init__(self, link: TrackerLink, warns: bool) -> None:
        assert link.bridge is not None
        self._link = link
        self._end = link.bridge
        self._warns = warns
        self._answers = -1
        self._answered_ns = 0
        self.problem: str | None = None

    def update(self, now_ns: int, elapsed_ms: int, stage: int, flags: int) -> None:
        if not self._warns:
            stage, flags = patterns.SILENT, flags & patterns.FAULT
        baud = self._link.settings.tracker_baud
        heartbeat = struct.pack(framing.HEARTBEAT_LAYOUT, stage, flags, baud)
        self._link.send_to_bridge(framing.HEARTBEAT, heartbeat)
        if self._end.answers != self._answers:
            self._answers, self._answered_ns, self.problem = self._end.answers, now_ns, None
        elif now_ns - self._answered_ns > _ANSWER_TIMEOUT_NS:
            self.problem = f"{self._link.settings.place}: the bridge does not answer"

    def close(self) -> None:
        """The heartbeat stops, so the bridge lights its fault lamp."""
