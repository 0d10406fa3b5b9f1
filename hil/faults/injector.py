"""What every fault has: a way to cause it, and evidence that it happened."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from hil.devices import Device
from hil.encoding import Packet
from hil.scenario import Injection


class CannotInjectError(Exception):
    """The rig lacks the means, or saw no sign of the fault."""


class Injector:
    """A fault changes the stimulus beforehand (`shape`), or acts at its start and end, or both."""

    def __init__(self, fault: Injection) -> None:
        self.fault = fault
        self.start_ns, self.end_ns = round(fault.at_s * 1e9), round(fault.end_s * 1e9)

    def shape(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        return iter(packets)

    def prepare(self, device: Device, stack: ExitStack) -> None:
        """Raises CannotInjectError where this rig cannot inject the fault."""
        self.device = device

    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass

    def evidence(self) -> str:
        """After `stop`: what shows that the fault happened. Raises CannotInjectError otherwise."""
        raise NotImplementedError


class LocalInjector(Injector):
    """A fault that the rig can cause unaided only where it runs the service itself."""

    def prepare(self, device: Device, stack: ExitStack) -> None:
        super().prepare(device, stack)
        if not device.has_process:
            table = f"[faults.{self.fault.kind.name.lower()}]"
            raise CannotInjectError(
                f"needs the local rig in real time, or {table} in a bench's file"
            )

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        assert self.device.process is not None
        return self.device.process
