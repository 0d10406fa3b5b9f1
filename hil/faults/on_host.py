"""Faults of the local service's process and machine."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from hil.cores import core_times
from hil.devices import Device
from hil.faults.injector import CannotInjectError, LocalInjector

_SPIN = """import sys, time
if sys.stdin.read(1):
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end: pass
"""


class CpuStress(LocalInjector):
    """Two busy processes for each core, started early so that starting them delays no frame."""

    def prepare(self, device: Device, stack: ExitStack) -> None:
        super().prepare(device, stack)
        self._cores = os.sched_getaffinity(0)
        command = [sys.executable, "-IS", "-c", _SPIN, str(self.fault.for_s)]
        self._spinners = []
        for core in [*self._cores] * 2:
            spinner = stack.enter_context(subprocess.Popen(command, 0, stdin=subprocess.PIPE))
            stack.callback(spinner.kill)
            os.sched_setaffinity(spinner.pid, {core})
            # A rig started under chrt would hand down a priority that locks the machine up.
            os.sched_setscheduler(spinner.pid, os.SCHED_OTHER, os.sched_param(0))
            self._spinners.append(spinner)

    def start(self) -> None:
        self._before_s = core_times().idle_s
        for spinner in self._spinners:
            assert spinner.stdin is not None
            spinner.stdin.write(b".")

    def stop(self) -> None:
        idle_s = core_times().idle_s - self._before_s
        self._busy = 1 - idle_s / self.fault.for_s / len(self._cores)

    def evidence(self) -> str:
        load = f"{len(self._cores)} cores were {self._busy:.0%} busy"
        if self._busy < 0.9:
            raise CannotInjectError(load)
        return load


class DiskFull(LocalInjector):
    """The kernel refuses each write by the service to any file, as it would on a full disk."""

    def prepare(self, device: Device, stack: ExitStack) -> None:
        super().prepare(device, stack)
        if device.recordings is None:
            raise CannotInjectError("needs record = true, or the service writes nothing")
        self._folder = device.recordings

    def start(self) -> None:
        self._limits = resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (0, self._limits[1]))
        self._before_bytes = self._recorded_bytes()

    def stop(self) -> None:
        self._grew = self._recorded_bytes() > self._before_bytes
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, self._limits)

    def evidence(self) -> str:
        if self._grew:
            raise CannotInjectError("the recording went on growing")
        return f"writes refused: the recording stayed at {self._before_bytes:,} bytes"

    def _recorded_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._folder.glob("*"))


class Stop(LocalInjector):
    def start(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        self._since_s = time.monotonic()

    def stop(self) -> None:
        stat = Path(f"/proc/{self.process.pid}/stat").read_bytes()
        self._stopped = stat.rpartition(b")")[2].split()[0] == b"T"
        self.process.send_signal(signal.SIGCONT)
        self._for_ms = 1e3 * (time.monotonic() - self._since_s)

    def evidence(self) -> str:
        if not self._stopped:
            raise CannotInjectError("the process did not stop")
        return f"the process was stopped for {self._for_ms:.0f} ms"


class Kill(LocalInjector):
    def start(self) -> None:
        self.process.kill()

    def evidence(self) -> str:
        if self.process.poll() != -signal.SIGKILL:
            raise CannotInjectError("the process lives")
        return "the process was killed"
