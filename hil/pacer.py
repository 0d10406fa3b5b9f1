"""Sends a drive on time, and listens meanwhile."""

import gc
import time
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from edge.monitor import TICK_NS
from edge.service.service import Service
from firmware_bridge.background import Worker
from hil.cores import core_times
from hil.devices import Device
from hil.encoding import TRACKER, Packet
from hil.faults.schedule import Schedule
from hil.observer import Observer
from hil.priority import raise_thread, real_time

# Called a few times a second, from another thread, with the seconds since the drive's start.
Watcher = Callable[[float, Observer], None]

_LISTEN_NS = 50_000_000
# Frames due this close together go in one burst, as they would from an adapter's queue.
_BURST_NS = 200_000
_STALL_NS = TICK_NS // 2
_GIVE_UP_NS = 10_000_000_000


@dataclass
class Playback:
    """`errors_us` holds how late each burst went out. `cut_short` says why a run ended early.

    `stalls_ns` holds the start and end of each time that the rig was held up for half a tick.
    """

    observer: Observer
    end_ns: int = 0
    errors_us: "array[float]" = field(default_factory=lambda: array("f"))
    stalls_ns: list[tuple[int, int]] = field(default_factory=list)
    stolen_s: float = 0
    refused_share: float = 0
    real_time: bool = False
    cut_short: str | None = None
    rig_failure: str | None = None


class _ServiceGoneError(Exception):
    pass


class Pacer:
    def __init__(
        self, device: Device, schedule: Schedule, duration_s: float, watcher: Watcher
    ) -> None:
        self._device, self._schedule, self._watcher = device, schedule, watcher
        self._duration_ns = round(duration_s * 1e9)
        self._status_bus = device.status_bus
        self._status_keys = device.rig.status_keys
        self._buses = [(name, wire) for name, wire in device.wires.items() if name != TRACKER]
        self._start_ns = self._listened_ns = 0
        self._playback = Playback(Observer(duration_s))

    def play(self, packets: Iterable[Packet]) -> Playback:
        """In real time, from the service's next status frame on."""
        playback = self._playback
        collecting = gc.isenabled()
        # A terminal or a log file can block for longer than a tick.
        self._display: Worker[float] = Worker(self._show, backlog_limit=1)
        stolen_s = core_times().stolen_s
        try:
            self._await_service()
            gc.disable()
            with real_time(self._device.rig.priority) as playback.real_time:
                self._start_ns = time.monotonic_ns()
                self._send_on_time(packets)
        except _ServiceGoneError as error:
            playback.cut_short = str(error)
        except ConnectionError as error:
            playback.rig_failure = str(error)
        finally:
            self._display.finish(5)
            if collecting:
                gc.enable()
        playback.end_ns = self._listened_ns
        playback.stolen_s = core_times().stolen_s - stolen_s
        playback.refused_share = max(
            wire.refused / max(wire.refused + wire.sent, 1) for wire in self._device.wires.values()
        )
        return playback

    def play_virtually(self, packets: Iterable[Packet], service: Service) -> Playback:
        """Step the service in this process, as fast as it goes, over the same wires."""
        wires, schedule, observer = self._device.wires, self._schedule, self._playback.observer
        upcoming = iter(packets)
        packet = next(upcoming, None)
        if service.inputs.tracker:
            service.inputs.tracker.wait_until_open(60)
        # Links stamp their first samples by the real clock, so virtual time starts from it.
        start_ns = time.monotonic_ns() + TICK_NS
        for now_ns in range(0, self._duration_ns, TICK_NS):
            while schedule.next_ns <= now_ns:
                schedule.act()
            tracker_bytes = b""
            while packet is not None and packet.time_ns <= now_ns:
                if packet.wire == TRACKER:
                    tracker_bytes += packet.data
                else:
                    wires[packet.wire].send(packet.key, packet.data)
                packet = next(upcoming, None)
            # In one piece, since `settle` returns as soon as any of it has arrived.
            if tracker_bytes:
                wires[TRACKER].send(0, tracker_bytes)
                wires[TRACKER].settle()
            service.step(start_ns + now_ns, start_ns + now_ns)
            for _, key, data in wires[self._status_bus].receive():
                observer.take(now_ns, key - self._status_keys.start, data)
            if now_ns % (250 * TICK_NS) == 0:
                self._watcher(now_ns / 1e9, observer)
        self._playback.end_ns = self._duration_ns
        return self._playback

    def _show(self, now_s: float) -> None:
        raise_thread(self._device.rig.priority)
        self._watcher(now_s, self._playback.observer)

    def _await_service(self) -> None:
        rig = self._device.rig
        give_up_s = time.monotonic() + rig.start_timeout_s
        while not any(key in self._status_keys for _, key, _ in self._status_frames()):
            if ending := self._device.ending():
                raise _ServiceGoneError(f"the service {ending}")
            if time.monotonic() > give_up_s:
                raise _ServiceGoneError(
                    f"no status frame came in {rig.start_timeout_s:g} s on bus {self._status_bus}, "
                    f"id {rig.status.id:#x}"
                )
            time.sleep(0.01)

    def _status_frames(self) -> list[tuple[int, int, bytes]]:
        frames = []
        for name, wire in self._buses:
            for arrival in wire.receive():
                if name == self._status_bus and arrival[1] in self._status_keys:
                    frames.append(arrival)
                else:
                    self._device.heard_other(name, arrival[1])
        return frames

    def _send_on_time(self, packets: Iterable[Packet]) -> None:
        wires, schedule, errors_us = self._device.wires, self._schedule, self._playback.errors_us
        burst_ends_ns = stalled_until_ns = -1
        for time_ns, wire, key, data in packets:
            if time_ns >= schedule.next_ns:
                self._inject_until(time_ns)
            if time_ns > burst_ends_ns:
                burst_ends_ns = time_ns + _BURST_NS
                woke_ns = self._wait_until(time_ns)
                errors_us.append((woke_ns - time_ns) / 1e3)
                if woke_ns - max(time_ns, stalled_until_ns) > _STALL_NS:
                    self._playback.stalls_ns.append((time_ns, woke_ns))
                    stalled_until_ns = woke_ns
            wires[wire].send(key, data)
        self._inject_until(self._duration_ns)
        self._wait_until(self._duration_ns)
        self._listen(time.monotonic_ns() - self._start_ns)

    def _inject_until(self, time_ns: int) -> None:
        while self._schedule.next_ns <= time_ns:
            self._listen(self._wait_until(self._schedule.next_ns))
            self._schedule.act()

    def _wait_until(self, time_ns: int) -> int:
        """Returns the time at which it woke."""
        while True:
            now_ns = time.monotonic_ns() - self._start_ns
            if now_ns >= self._listened_ns + _LISTEN_NS and (
                now_ns < time_ns or now_ns >= self._listened_ns + 2 * _LISTEN_NS
            ):
                self._listen(now_ns)
            elif now_ns >= time_ns:
                return now_ns
            else:
                time.sleep(min(time_ns - now_ns, _LISTEN_NS) / 1e9)

    def _listen(self, now_ns: int) -> None:
        observer = self._playback.observer
        self._listened_ns = now_ns
        for time_ns, key, data in self._status_frames():
            observer.take(time_ns - self._start_ns, key - self._status_keys.start, data)
        self._display.offer(now_ns / 1e9)
        if ending := self._device.ending():
            raise _ServiceGoneError(f"the service {ending} at {now_ns / 1e9:.1f} s")
        if now_ns - observer.last_ns > _GIVE_UP_NS + self._device.rig.slack_s * 1e9:
            raise _ServiceGoneError(f"the service fell silent at {observer.last_ns / 1e9:.1f} s")
