"""One CAN wire, read once a tick. It reports its own failure and reopens itself."""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cython_core.limits import require_within
from cython_core.samples import SampleBuffer
from firmware_bridge.canbus import sockets
from firmware_bridge.canbus.adapters import AdapterPort, import_can
from firmware_bridge.canbus.decoder import ALL_BUSES, Decoder
from firmware_bridge.canbus.intake import Intake
from firmware_bridge.errors import InputError, suggest

RETRY_NS = 250_000_000

Port = sockets.SocketPort | AdapterPort


@dataclass(frozen=True)
class CanSettings:
    """`buses` are the vehicle's buses that this wire carries; none means all of them.

    `bitrate`, `fd` and `options` go to python-can's driver. SocketCAN takes them from `ip link`.
    """

    interface: str = "socketcan"
    channel: int | str = "can0"
    bitrate: int | None = None
    fd: bool = False
    buses: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.bitrate is not None:
            require_within(self, 5_000, 1_000_000, "bitrate")
        if self.options and self.interface.lower() in sockets.INTERFACES:
            raise ValueError(f"{self.interface} takes no options")


class CanLink:
    """Without a decoder it only sends, and keeps the frames with `listen_keys`.

    A socket opens at once. An adapter opens and closes in a short-lived thread, since its driver
    may block for seconds.
    """

    def __init__(
        self,
        settings: CanSettings,
        decoder: Decoder | None = None,
        listen_keys: Collection[int] = (),
        *,
        filtered: bool = True,
    ) -> None:
        self.settings = settings
        self.up = False
        self.fault = "not open yet"
        self.reconnects = 0
        self.send_failures = 0
        self._interface = settings.interface.lower()
        if self._interface not in sockets.INTERFACES:
            known = [*sorted(import_can().VALID_INTERFACES), "local"]
            if self._interface not in known:
                hint = suggest(self._interface, known)
                raise InputError(f"CAN interface {settings.interface} is unknown; {hint}")
        names = [name.lower() for name in settings.buses]
        buses = decoder.bus_mask(names) if decoder and names else ALL_BUSES
        frames = decoder.plan.frames if decoder else ()
        keys = {frame.key for frame in frames if not names or frame.bus in names}
        self._keys = sorted(keys | set(listen_keys)) if filtered else None
        self._intake = Intake(decoder, buses, listen_keys)
        self._port: Port | None = None
        self._opened: Port | None = None
        self._worker: threading.Thread | None = None
        self._closed = self._was_up = False
        self._retry_at_ns = 0
        self._intake.skip_to(time.monotonic_ns())
        self._reopen(None)

    @property
    def frames(self) -> int:
        """How many frames have come in."""
        return self._intake.frames

    @property
    def error_frames(self) -> int:
        return self._intake.error_frames

    def poll(self, now_ns: int, samples: SampleBuffer) -> None:
        """Add the samples of the frames that wait, with times after the last poll's."""
        port = self._port or self._take_opened(now_ns)
        if port is None:
            return
        try:
            port.drain(self._intake, now_ns, samples)
        except Exception as error:  # Drivers raise anything, and none of it may stop the tick.
            self.up, self.fault, self._port = False, _describe(error), None
            self._retry_at_ns = now_ns + RETRY_NS
            self._reopen(port)
        else:
            if not self.up:
                self.reconnects += self._was_up
                self.up, self.fault, self._was_up = True, "", True

    def send(self, key: int, data: bytes) -> bool:
        """Whether the frame was handed over. One that cannot go at once is dropped and counted."""
        port = self._port or self._opened
        if port is not None:
            try:
                port.send(key, data)
            except Exception:  # A full queue is no fault of the link; `poll` finds real ones.
                pass
            else:
                return True
        self.send_failures += 1
        return False

    def take_frames(self) -> list[tuple[int, bytes]]:
        """The (key, data) of the frames with `listen_keys` that polls have met since last time."""
        frames = self._intake.kept.copy()
        self._intake.kept.clear()
        return frames

    def wait_until_up(self, timeout_s: float) -> bool:
        """For start-up and tools: poll until the link works, dropping any samples."""
        deadline_s = time.monotonic() + timeout_s
        dropped = SampleBuffer(1)
        while True:
            self.poll(time.monotonic_ns(), dropped)
            if self.up or time.monotonic() >= deadline_s:
                return self.up
            time.sleep(0.01)

    def close(self) -> None:
        self._closed = True
        if self._worker:
            self._worker.join(timeout=0.5)
        _close(self._port)
        _close(self._opened)
        self.up, self.fault, self._port, self._opened = False, "closed", None, None

    def _take_opened(self, now_ns: int) -> Port | None:
        busy = self._worker is not None and self._worker.is_alive()
        if not (busy or self._opened or self._closed) and now_ns >= self._retry_at_ns:
            self._retry_at_ns = now_ns + RETRY_NS
            self._reopen(None)
        port = self._opened
        if port is None:
            self._intake.skip_to(now_ns)
        else:
            self._port, self._opened = port, None
        return port

    def _reopen(self, failed: Port | None) -> None:
        """Close a port that failed, or else try to open one."""
        if self._interface in sockets.INTERFACES:
            self._close_or_open(failed)
        else:
            self._worker = threading.Thread(target=self._work, args=[failed], daemon=True)
            self._worker.start()

    def _work(self, failed: Port | None) -> None:
        # A thread inherits SCHED_FIFO, with which it could keep the tick from its core.
        with suppress(AttributeError, OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        self._close_or_open(failed)

    def _close_or_open(self, failed: Port | None) -> None:
        if failed:
            _close(failed)
            return
        try:
            port = self._open()
        except Exception as error:
            self.fault = _describe(error)
        else:
            if self._closed:
                _close(port)
            else:
                self._opened = port

    def _open(self) -> Port:
        settings = self.settings
        if self._interface in sockets.INTERFACES:
            return sockets.SocketPort(self._interface, str(settings.channel), self._keys)
        arguments: dict[str, Any] = {"interface": self._interface, "channel": settings.channel}
        if settings.bitrate:
            arguments["bitrate"] = settings.bitrate
        if settings.fd:
            arguments["fd"] = True
        return AdapterPort(arguments | settings.options, self._keys)


def _close(port: Port | None) -> None:
    if port:
        with suppress(Exception):  # slcan, for one, raises once its device is gone.
            port.close()


def _describe(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
