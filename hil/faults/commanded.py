"""Faults that a bench causes by commands of its own."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from firmware_bridge.background import Job, describe
from hil.devices import Device
from hil.encoding import Packet
from hil.faults.injector import CannotInjectError, Injector
from hil.faults.on_wires import Silence
from hil.rig import Commands
from hil.scenario import Injection, Kind

_COMMAND_TIMEOUT_S = 30


class Commanded(Injector):
    """A bench's own means, such as a USB relay or ssh. The commands run beside the pacing."""

    def __init__(self, fault: Injection, commands: Commands) -> None:
        super().__init__(fault)
        self._commands = commands

    def shape(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        unplugs = self.fault.kind is Kind.TRACKER_UNPLUG
        return Silence(self.fault).shape(packets) if unplugs else iter(packets)

    def prepare(self, device: Device, stack: ExitStack) -> None:
        self._jobs: list[Job[None]] = []
        stack.callback(self._finish)

    def start(self) -> None:
        self._jobs.append(Job(lambda: _run(self._commands.start, self._commands.confirm)))

    def stop(self) -> None:
        def undo() -> None:
            self._jobs[0].wait(2 * _COMMAND_TIMEOUT_S)
            _run(self._commands.stop)

        self._jobs.append(Job(undo))

    def evidence(self) -> str:
        self._finish()
        for job in self._jobs:
            job.result()
        return f"confirmed by `{' '.join(self._commands.confirm)}`"

    def _finish(self) -> None:
        """Never leave the bench with its fault."""
        if len(self._jobs) == 1:
            self.stop()
        for job in self._jobs:
            job.wait(4 * _COMMAND_TIMEOUT_S)


def _run(*commands: tuple[str, ...]) -> None:
    for command in filter(None, commands):
        try:
            subprocess.run(
                command, input=b"", capture_output=True, timeout=_COMMAND_TIMEOUT_S, check=True
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise CannotInjectError(f"`{' '.join(command)}`: {describe(error)}") from None
