"""One CAN wire, read once a tick. It reports its own failure and reopens itself."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from cython_core.limits import require_within
from cython_core.samples import SampleBuffer
from firmware_bridge.background import Device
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

    The bit rates, `fd` and `options` go to python-can's driver. A SocketCAN interface has its bit
    rates set by whoever brings it up.
    """

    interface: str = "socketcan"
    channel: int | str = "can0"
    bitrate: int | None = None
    fd: bool = False
    buses: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    data_bitrate: int | None = None

    def __post_init__(self) -> None:
        if self.bitrate is not None:
            require_within(self, 5_000, 1_000_000, "bitrate")
        if self.data_bitrate is not None:
            require_within(self, 100_000, 16_000_000, "data_bitrate")
        interface = self.interface.lower()
        if interface in sockets.INTERFACES:
            if self.options:
                raise ValueError(f"{self.interface} takes no options")
        elif interface not in (known := [*sorted(import_can().VALID_INTERFACES), "local"]):
            hint = suggest(interface, known)
            raise InputError(f"CAN interface {self.interface} is unknown; {hint}")


class CanLink:
    """Without a decoder it only sends, and keeps the frames with `listen_keys`.

    It opens and closes in the background, since a driver may block for seconds.

    To a serial adapter, a `send_timeout_s` of 0 means that a part of the frame will do. It also
    reports a timeout for a frame that went out late, so a caller that sends again needs a long one.
    """

    def __init__(
        self,
        settings: CanSettings,
        decoder: Decoder | None = None,
        listen_keys: Collection[int] = (),
        send_timeout_s: float = 0.001,
    ) -> None:
        self.settings = settings
        self._send_timeout_s = send_timeout_s
        self.up = False
        self.send_failures = 0
        self._interface = settings.interface.lower()
        self._listen_keys = frozenset(listen_keys)
        self._intake = Intake(listen_keys)
        self.change_plan(decoder, settings.buses)
        self._intake.skip_to(time.monotonic_ns())
        self._times_up = 0
        self._device = Device(f"{self._interface} {settings.channel}", self._open, RETRY_NS)

    @property
    def fault(self) -> str:
        """Which wire is down and why, or nothing."""
        return self._device.problem or ""

    @property
    def reconnects(self) -> int:
        return max(self._times_up - 1, 0)

    @property
    def frames(self) -> int:
        """How many frames have come in."""
        return self._intake.frames

    @property
    def error_frames(self) -> int:
        return self._intake.error_frames

    def change_plan(self, decoder: Decoder | None, buses: tuple[str, ...] = ()) -> None:
        """Decode with another plan from the next poll on, without closing the wire."""
        names = [name.lower() for name in buses]
        self._intake.use(decoder, decoder.bus_mask(names) if decoder and names else ALL_BUSES)
        frames = decoder.plan.frames if decoder else ()
        keys = {frame.key for frame in frames if not names or frame.bus in names}
        self._keys = self._listen_keys | keys
        self.settings = replace(self.settings, buses=buses)

    def poll(self, now_ns: int, samples: SampleBuffer) -> None:
        """Add the samples of the frames that wait, with times after the last poll's."""
        port = self._device.handle or self._device.get(now_ns)
        if port is None:
            self._intake.skip_to(now_ns)
            return
        try:
            if port.keys is not self._keys:
                port.refilter(self._keys)
            port.drain(self._intake, now_ns, samples)
        except Exception as error:  # Drivers raise anything, and none of it may stop the tick.
            self.up = False
            self._device.fail(now_ns, error)
        else:
            if not self.up:
                self.up = True
                self._times_up += 1

    def send(self, key: int, data: bytes) -> bool:
        """Whether the frame was handed over. One that cannot go at once is dropped and counted."""
        port = self._device.handle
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

    def wait_for_first_attempt(self, timeout_s: float) -> None:
        """For start-up and tools: wait until the link has opened or failed to."""
        self._device.wait(timeout_s)

    def wait_until_up(self, timeout_s: float) -> bool:
        """For start-up and tools: poll until the link works, dropping any samples."""
        deadline_s = time.monotonic() + timeout_s
        dropped = SampleBuffer(1)
        while True:
            self._device.wait(max(deadline_s - time.monotonic(), 0))
            self.poll(time.monotonic_ns(), dropped)
            if self.up or time.monotonic() >= deadline_s:
                return self.up
            time.sleep(0.01)

    def close(self) -> None:
        self.up = False
        self._device.close()

    def _open(self) -> Port:
        settings = self.settings
        if self._interface in sockets.INTERFACES:
            return sockets.SocketPort(self._interface, str(settings.channel), self._keys)
        stated = {name: getattr(settings, name) for name in ("bitrate", "data_bitrate", "fd")}
        arguments = {name: value for name, value in stated.items() if value}
        arguments |= {"interface": self._interface, "channel": settings.channel}
        try:
            return AdapterPort(arguments | settings.options, self._keys, self._send_timeout_s)
        except Exception as error:
            raise OSError(str(error) or type(error).__name__) from error
