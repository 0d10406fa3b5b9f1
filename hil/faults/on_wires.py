"""Faults of the buses and the tracker."""

import heapq
import random
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from operator import itemgetter

from firmware_bridge.trackers.settings import CODECS
from hil.devices import Device
from hil.encoding import TRACKER, Packet
from hil.faults.injector import CannotInjectError, Injector, LocalInjector
from hil.scenario import Injection, Kind
from hil.wires.buses import SerialBus
from hil.wires.trackers import PseudoTerminal

_FIRST_DIAGNOSTIC_ID = 0x700


class Silence(Injector):
    """Withholds the tracker's packets, or those of the buses."""

    def __init__(self, fault: Injection) -> None:
        super().__init__(fault)
        self._of_tracker = fault.kind in (Kind.TRACKER_SILENCE, Kind.TRACKER_UNPLUG)
        self._withheld = 0

    def shape(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        self._withheld = 0
        for packet in packets:
            chosen = (packet.wire == TRACKER) == self._of_tracker
            if chosen and self.start_ns <= packet.time_ns < self.end_ns:
                self._withheld += 1
            else:
                yield packet

    def evidence(self) -> str:
        if not self._withheld:
            raise CannotInjectError("the drive has no frames to withhold at that time")
        return f"{self._withheld} frames withheld"


class Unplug(Silence, LocalInjector):
    """Also takes the device away, so that the service's reads and writes fail."""

    def prepare(self, device: Device, stack: ExitStack) -> None:
        super().prepare(device, stack)
        port = device.wires.get(TRACKER)
        if not isinstance(port, PseudoTerminal):
            raise CannotInjectError("the gaze comes over CAN, so there is no tracker to unplug")
        self._port = port

    def start(self) -> None:
        self._port.close()

    def stop(self) -> None:
        self._was_gone = not self._port.path.exists()
        self._port.close()
        self._port.plug()

    def evidence(self) -> str:
        if not self._was_gone:
            raise CannotInjectError("the device was still there")
        return f"device removed and put back, {super().evidence()}"


class Flood(Injector):
    """Frames of low priority, with ids that neither the vehicle nor the service uses."""

    def prepare(self, device: Device, stack: ExitStack) -> None:
        super().prepare(device, stack)
        rig, plan = device.rig, device.plan
        taken = {*rig.status_keys, *rig.other_ids, *(frame.key for frame in plan.frames)}
        self._buses = [bus.name for bus in plan.buses]
        self._keys = [key for key in range(_FIRST_DIAGNOSTIC_ID) if key not in taken][-32:]
        self._count = round(self.fault.for_s * self.fault.frames_per_s)

    def shape(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        keys, gap_ns = self._keys, 1e9 / self.fault.frames_per_s
        flood = (
            Packet(self.start_ns + int(n * gap_ns), bus, keys[n % len(keys)], n.to_bytes(8))
            for n in range(self._count)
            for bus in self._buses
        )
        return heapq.merge(packets, flood, key=itemgetter(0))

    def start(self) -> None:
        self._before = [self.device.wires[bus].sent for bus in self._buses]

    def stop(self) -> None:
        wires = (self.device.wires[bus] for bus in self._buses)
        self._sent = min(wire.sent - was for wire, was in zip(wires, self._before, strict=True))

    def evidence(self) -> str:
        rate = f"{self._sent / self.fault.for_s:,.0f} frames a second"
        if self._sent < 0.9 * self._count:
            raise CannotInjectError(f"the bus took only {rate}")
        return f"the bus took {rate}"


class Corruption(Injector):
    """Cuts frames short or sets all their bits; the tracker also gets stray and flipped bytes."""

    def shape(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        chance = random.Random(self.start_ns)
        self._damaged = {True: 0, False: 0}
        for packet in packets:
            data = packet.data
            during = self.start_ns <= packet.time_ns < self.end_ns
            if during and data and chance.random() < self.fault.share:
                cut = chance.randrange(len(data))
                damages = [data[:cut], b"\xff" * len(data)]
                if packet.wire == TRACKER:
                    flipped = data[cut] ^ 1 << chance.randrange(8)
                    damages += [data[:cut] + bytes([flipped]) + data[cut + 1 :]]
                    damages += [chance.randbytes(cut + 1) + data]
                self._damaged[packet.wire == TRACKER] += 1
                yield packet._replace(data=chance.choice(damages))
            else:
                yield packet

    def evidence(self) -> str:
        if not any(self._damaged.values()):
            raise CannotInjectError("no frame was damaged")
        return f"{self._damaged[False]} CAN and {self._damaged[True]} tracker frames damaged"


class ClockJump(LocalInjector):
    """The adapter's and the tracker's clocks jump, and jump back. The host's date is left alone."""

    def shape(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        self._restamped = 0
        codec = self.device.tracker and CODECS[self.device.tracker.protocol]()
        for packet in packets:
            during = self.start_ns <= packet.time_ns < self.end_ns
            frames = codec.feed(packet.data) if codec and during and packet.wire == TRACKER else []
            if codec and frames and frames[0].clock_ns is not None:
                self._restamped += 1
                clock_ns = frames[0].clock_ns + round(self.fault.jump_s * 1e9)
                yield packet._replace(data=codec.encode(frames[0]._replace(clock_ns=clock_ns)))
            else:
                yield packet

    def prepare(self, device: Device, stack: ExitStack) -> None:
        super().prepare(device, stack)
        self._buses = [wire for wire in device.wires.values() if isinstance(wire, SerialBus)]
        if not self._buses:
            raise CannotInjectError('needs transport = "serial", whose frames carry a clock')

    def start(self) -> None:
        self._before = sum(bus.sent for bus in self._buses)
        for bus in self._buses:
            bus.clock_offset_s += self.fault.jump_s

    def stop(self) -> None:
        self._sent = sum(bus.sent for bus in self._buses) - self._before
        for bus in self._buses:
            bus.clock_offset_s -= self.fault.jump_s

    def evidence(self) -> str:
        if not self._sent:
            raise CannotInjectError("no frame was sent meanwhile")
        frames = f"{self._sent} CAN and {self._restamped} tracker frames"
        return f"{frames} stamped {self.fault.jump_s:+g} s off"
