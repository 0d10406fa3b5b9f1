"""Asks the kernel for real-time running, and says what it refused."""

import gc
import os
import re
import resource
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cython_core.limits import require_within

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_TICK_CODE = re.compile(
    r"(\w+)-(\w+) r.*/((lib)?python3[^/]*|lib[cm]\.so[^/]*|[^/]*\.cpython-[^/]*\.so)$"
)


@dataclass(frozen=True)
class RealtimeSettings:
    """The `[realtime]` table of a config. A `priority` of 0 leaves the scheduler alone."""

    # Below the interrupt threads of PREEMPT_RT, at 50, which must empty the CAN controller.
    priority: int = 40
    lock_memory: bool = True
    cpu: int | None = None

    def __post_init__(self) -> None:
        require_within(self, 0, 99, "priority")
        if self.cpu is not None:
            require_within(self, 0, 1023, "cpu")


def raise_priority(settings: RealtimeSettings) -> list[str]:
    """What was refused. Call it before starting threads, which inherit all of this."""
    refusals = []
    if settings.cpu is not None:
        try:
            os.sched_setaffinity(0, {settings.cpu})
        except OSError as error:
            refusals.append(f"CPU {settings.cpu} cannot be used: {error.strerror}")
    if settings.priority == 0:
        return [*refusals, "SCHED_FIFO is off (priority = 0)"]
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(settings.priority))
    except OSError as error:
        refusals.append(
            f"SCHED_FIFO refused: {error.strerror} (needs `ulimit -r` of {settings.priority})"
        )
    return refusals


def settle_memory(settings: RealtimeSettings) -> list[str]:
    """What was refused. Call it once everything is loaded.

    From here on the collector runs only when asked, and looks only at objects made later.
    """
    gc.disable()
    gc.freeze()
    if not settings.lock_memory:
        return ["memory is not locked (lock_memory = false)"]
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    # Under a limit, locking future pages would make allocations fail in mid-drive.
    unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    future = _MCL_FUTURE if unlimited else 0
    # Pages are locked as they are first used: threads' stacks would otherwise take 8 MB each.
    if libc.mlockall(_MCL_CURRENT | _MCL_ONFAULT | future) != 0:
        cause = os.strerror(ctypes.get_errno())
        return [f"locking memory refused: {cause} (needs `ulimit -l unlimited`)"]
    for start, size in _tick_code():
        libc.mlock(ctypes.c_size_t(start), ctypes.c_size_t(size))
    return []


def _tick_code() -> Iterator[tuple[int, int]]:
    """Where the code that a tick may run is mapped: the first warning must not wait for a disk."""
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        if match := _TICK_CODE.match(line):
            start, end = int(match[1], 16), int(match[2], 16)
            yield start, end - start
