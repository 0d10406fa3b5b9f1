"""Gathers ticks in memory and hands them to a thread, so that the disk never holds one up."""

import time
from collections import deque

from cython_core.samples import SampleBuffer
from edge.decision import DECISION_FIELDS, Decision
from edge.recording.folder import RecordingFile
from edge.recording.layout import NOTE, Record
from edge.recording.settings import MARKER_LIMIT_CHARACTERS, RecorderSettings
from firmware_bridge.background import Worker

MARKER_KINDS = ("participant", "condition", "event")

# A power cut loses at most the block being gathered and those that wait for the disk.
_BLOCK_TICKS = 25
_BLOCK_LIMIT_BYTES = 64_000
# Two minutes of a hung disk lose nothing.
_BACKLOG_LIMIT = 120
_STUCK_S = 3.0
_CLOSE_TIMEOUT_S = 10.0
_LARGEST_NOTE = 0xFFFFFFFF


class Recorder:
    def __init__(self, settings: RecorderSettings) -> None:
        self.file = RecordingFile(settings)
        self._settings = settings
        self._worker: Worker[Record] = Worker(self.file.write, _BACKLOG_LIMIT)
        self._waiting: deque[Record] = deque()
        self._samples, self._decisions, self._notes = bytearray(), bytearray(), bytearray()
        self._tick_count = self._block_start = 0
        self._lagging = False

    @property
    def problem(self) -> str | None:
        if self._lagging:
            return f"{self._settings.folder}: the disk does not keep up"
        return self.file.problem

    def begin(self, now_ns: int, setup: Record) -> None:
        """Call before the first tick of each fresh monitor, with what it was made from."""
        self._put(
            {"kind": "setup", "time_ns": now_ns, "wall_time_ns": time.time_ns()}
            | {"decision_fields": DECISION_FIELDS, **setup}
        )
        if self._tick_count == 0:
            for kind in ("participant", "condition"):
                if text := str(getattr(self._settings, kind)):
                    self.mark(now_ns, kind, text)

    def add_tick(
        self,
        samples: SampleBuffer,
        decision: Decision,
        service_faults: int,
        lateness_us: int,
        compute_us: int,
    ) -> None:
        self._samples += samples
        self._decisions += bytes(decision)
        self._notes += NOTE.pack(
            len(samples),
            service_faults,
            min(lateness_us, _LARGEST_NOTE),
            min(compute_us, _LARGEST_NOTE),
        )
        self._tick_count += 1
        full = self._tick_count - self._block_start >= _BLOCK_TICKS
        if full or len(self._samples) > _BLOCK_LIMIT_BYTES:
            self._flush()

    def mark(self, now_ns: int, kind: str, text: str) -> None:
        """Raises ValueError where the marker is not taken."""
        if kind not in MARKER_KINDS:
            raise ValueError(f"a marker's kind is one of {', '.join(MARKER_KINDS)}")
        if not (0 < len(text) <= MARKER_LIMIT_CHARACTERS and text.isprintable()):
            raise ValueError(f"a marker is one line of 1 to {MARKER_LIMIT_CHARACTERS} characters")
        if len(self._waiting) >= _BACKLOG_LIMIT:
            raise ValueError(self.problem)
        self._put({"kind": "marker", "time_ns": now_ns, "marker": kind, "text": text})

    def close(self) -> bool:
        """Whether everything reached the disk. Does not wait long for one that hangs."""
        self._put({"kind": "end", "ticks": self._tick_count})
        return self._worker.finish(_CLOSE_TIMEOUT_S) and self.problem is None

    def _put(self, record: Record) -> None:
        self._flush()
        self._waiting.append(record)
        self._flush()

    def _flush(self) -> None:
        """Ticks that the worker has no room for are dropped; the reader finds the gap."""
        while self._waiting and self._worker.offer(self._waiting[0]):
            self._waiting.popleft()
        taken = not self._waiting
        if self._notes and taken:
            taken = self._worker.offer(
                {"kind": "ticks", "first": self._block_start, "notes": self._notes}
                | {"samples": self._samples, "decisions": self._decisions}
            )
        self._samples, self._decisions, self._notes = bytearray(), bytearray(), bytearray()
        self._block_start = self._tick_count
        self._lagging = not taken or self._worker.busy_s() > _STUCK_S
