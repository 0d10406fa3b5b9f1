"""One tracker, polled once a tick. No call here waits for the device."""

from collections.abc import Callable

from cython_core.samples import SampleBuffer
from firmware_bridge.background import Device
from firmware_bridge.controller import framing
from firmware_bridge.trackers.axes import Axes
from firmware_bridge.trackers.bridged import BridgeEnd
from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.ports import Port, open_port
from firmware_bridge.trackers.settings import CODECS, TrackerSettings
from firmware_bridge.trackers.timing import FrameClock

_RETRY_NS = 250_000_000
# What waited longer than this in the kernel says nothing about the present.
_STALE_NS = 500_000_000
_FIRST_SPAN_NS = 40_000_000
# TCP does not notice a pulled cable by itself.
_TCP_SILENCE_NS = 2_000_000_000
_COMMAND_REPEAT_NS = 1_000_000_000
# 800 frames a second at 25 polls; real trackers give at most 120.
_FRAMES_PER_POLL_LIMIT = 32


class TrackerLink:
    def __init__(
        self, settings: TrackerSettings, opener: Callable[[TrackerSettings], Port] = open_port
    ) -> None:
        self.settings = settings
        self._codec = CODECS[settings.protocol]()
        self.bridge = BridgeEnd(self._codec) if settings.bridge else None
        self._feed = (self.bridge or self._codec).feed
        self._clock = FrameClock()
        self._port: Port | None = None
        self._device = Device(settings.place, lambda: opener(settings), _RETRY_NS)
        self._heard_ns = self._command_due_ns = 0
        self._polled_ns: int | None = None
        self._counter: int | None = None
        self._counts = dict.fromkeys(("frames", "stalled", "skipped", "late"), 0)
        self._commands = settings.start_command.encode() + self._codec.REQUEST
        self._axes = Axes(settings)

    @property
    def problem(self) -> str | None:
        """Why the link is down; None while it is up."""
        return self._device.problem

    def wait_until_open(self, timeout_s: float) -> None:
        """Give the first attempt time to end. Not for use in a tick."""
        self._device.wait(timeout_s)

    def poll(self, now_ns: int, samples: SampleBuffer) -> None:
        """Add what came since the last poll, in the car's axes."""
        self._axes.add_frames(self.read(now_ns), samples)

    def read(self, now_ns: int) -> list[tuple[int, TrackerFrame]]:
        """The new frames with their times, in the tracker's own axes."""
        after_ns = now_ns - _FIRST_SPAN_NS if self._polled_ns is None else self._polled_ns
        self._polled_ns = now_ns
        port = self._port or self._reopened(now_ns)
        if port is None:
            return []
        try:
            frames = self._feed(port.read())
            if now_ns - after_ns > _STALE_NS:
                self._discard_backlog(port, len(frames))
                self._heard_ns = now_ns
                frames = []
            self._keep_talking(now_ns, bool(frames))
        except OSError as error:
            self._drop(now_ns, error)
            return []
        frames = self._advancing(frames)
        if not frames:
            return []
        return list(zip(self._clock.times_ns(frames, after_ns, now_ns), frames, strict=True))

    def send_to_bridge(self, kind: int, payload: bytes) -> None:
        if self._port is not None and self.bridge is not None:
            try:
                self._port.write(self.bridge.sender.frame(kind, payload))
            except OSError as error:
                self._drop(self._polled_ns or 0, error)

    def counts(self) -> dict[str, int]:
        """Frames used, and all that was dropped, by reason."""
        counts = self._counts | {
            "disconnects": self._device.losses,
            "stray_bytes": self._codec.stray_bytes,
            "device_errors": self._codec.device_errors,
        }
        if self.bridge is not None:
            counts["stray_bytes"] += self.bridge.receiver.stray_bytes
            counts["bridge_losses"] = self.bridge.receiver.losses
        return counts

    def close(self) -> None:
        self._port = None
        self._device.close()

    def _reopened(self, now_ns: int) -> Port | None:
        self._port = self._device.get(now_ns)
        self._counter = None
        self._codec.unfinished = b""
        self._heard_ns = self._command_due_ns = now_ns
        return self._port

    def _drop(self, now_ns: int, error: OSError) -> None:
        self._port = None
        self._device.fail(now_ns, error)

    def _discard_backlog(self, port: Port, frames_read: int) -> None:
        self._counts["late"] += frames_read
        for _ in range(256):
            if not port.read():
                break
        self._codec.unfinished = b""

    def _keep_talking(self, now_ns: int, heard: bool) -> None:
        """Ask a polled tracker for its next frame, and prod or give up on a silent one."""
        command = b""
        if heard:
            self._heard_ns = now_ns
            self._command_due_ns = now_ns + _COMMAND_REPEAT_NS
            command = self._codec.REQUEST
        elif self.settings.tcp is not None and now_ns - self._heard_ns > _TCP_SILENCE_NS:
            raise TimeoutError("connected, but no frames come")
        elif now_ns >= self._command_due_ns:
            self._command_due_ns = now_ns + _COMMAND_REPEAT_NS
            command = self._commands
        if command and self.bridge is not None:
            self.send_to_bridge(framing.TO_TRACKER, command)
        elif command and self._port is not None:
            self._port.write(command)

    def _advancing(self, frames: list[TrackerFrame]) -> list[TrackerFrame]:
        """Leaves out frames that repeat the counter: a stalled tracker is a missing one."""
        counts, modulus = self._counts, self._codec.COUNTER_MODULUS
        fresh = []
        for frame in frames:
            counter, previous = frame.counter, self._counter
            self._counter = counter
            if counter is not None and previous is not None and counter != previous + 1:
                if counter == previous:
                    counts["stalled"] += 1
                    continue
                # A step back is a restart, not a loss.
                step = (counter - previous) % modulus
                counts["skipped"] += step - 1 if 1 < step < modulus // 2 else 0
            fresh.append(frame)
        if len(fresh) > _FRAMES_PER_POLL_LIMIT:
            counts["late"] += len(fresh) - _FRAMES_PER_POLL_LIMIT
            del fresh[:-_FRAMES_PER_POLL_LIMIT]
        counts["frames"] += len(fresh)
        return fresh
