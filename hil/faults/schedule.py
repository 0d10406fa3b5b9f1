"""A scenario's faults on one rig: which can be injected, when, and what came of each."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from firmware_bridge.background import describe
from hil.devices import Device
from hil.encoding import Packet
from hil.faults import on_host, on_wires
from hil.faults.commanded import Commanded
from hil.faults.injector import CannotInjectError, Injector
from hil.scenario import Injection, Kind

NEVER_NS = 2**63

_PLAIN: dict[Kind, type[Injector]] = {
    Kind.TRACKER_SILENCE: on_wires.Silence,
    Kind.CAN_DROPOUT: on_wires.Silence,
    Kind.TRACKER_UNPLUG: on_wires.Unplug,
    Kind.CORRUPT_FRAMES: on_wires.Corruption,
    Kind.BUS_FLOOD: on_wires.Flood,
    Kind.CLOCK_JUMP: on_wires.ClockJump,
    Kind.CPU_STRESS: on_host.CpuStress,
    Kind.DISK_FULL: on_host.DiskFull,
    Kind.STOP: on_host.Stop,
    Kind.KILL: on_host.Kill,
}


class Injected(NamedTuple):
    """`note` is the evidence of a confirmed fault, or else why it was not run."""

    fault: Injection
    confirmed: bool
    note: str


class Schedule:
    """`next_ns` is when `act` is next due."""

    def __init__(self, faults: Iterable[Injection], device: Device, stack: ExitStack) -> None:
        self._injectors: list[Injector] = []
        self._problems: dict[Injector, str] = {}
        self._started: set[Injector] = set()
        self._stopped: set[Injector] = set()
        for fault in faults:
            commands = device.rig.faults.get(fault.kind)
            injector = Commanded(fault, commands) if commands else _PLAIN[fault.kind](fault)
            self._injectors.append(injector)
            try:
                injector.prepare(device, stack)
            except CannotInjectError as error:
                self._problems[injector] = str(error)
        self._ready = [each for each in self._injectors if each not in self._problems]
        moments = [(at_ns, each) for each in self._ready for at_ns in (each.start_ns, each.end_ns)]
        self._moments = sorted(moments, key=lambda moment: moment[0])[::-1]
        self.next_ns = self._moments[-1][0] if self._moments else NEVER_NS

    def shape(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        for injector in self._ready:
            packets = injector.shape(packets)
        return packets

    def act(self) -> None:
        _, injector = self._moments.pop()
        self.next_ns = self._moments[-1][0] if self._moments else NEVER_NS
        try:
            if injector not in self._started:
                self._started.add(injector)
                injector.start()
            elif injector not in self._problems:
                injector.stop()
                self._stopped.add(injector)
        except OSError as error:
            self._problems[injector] = describe(error)

    def outcomes(self) -> list[Injected]:
        return [self._outcome(injector) for injector in self._injectors]

    def _outcome(self, injector: Injector) -> Injected:
        over = self._started if injector.fault.kind is Kind.KILL else self._stopped
        if injector not in over:
            note = self._problems.get(injector, "the run ended before the fault did")
            return Injected(injector.fault, False, note)
        try:
            return Injected(injector.fault, True, injector.evidence())
        except CannotInjectError as error:
            return Injected(injector.fault, False, str(error))
