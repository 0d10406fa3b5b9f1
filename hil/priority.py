"""Real-time priority for the rig itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from edge.service.realtime import RealtimeSettings


def rig_priority(service: RealtimeSettings) -> int:
    """Below the service's, so that the rig never delays what it measures."""
    return max(service.priority - 10, 0)


def raise_thread(priority: int) -> bool:
    """SCHED_FIFO for this thread, but not for what it starts. Returns whether it was granted.

    Each of the rig's threads needs it: one that is pre-empted while it holds the GIL stops all.
    """
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except OSError:
        return False
    return True


@contextmanager
def real_time(priority: int = rig_priority(RealtimeSettings())) -> Iterator[bool]:
    """`raise_thread` for the length of a block."""
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    granted = raise_thread(priority)
    try:
        yield granted
    finally:
        if granted:
            # Only a privileged thread may clear the flag again.
            os.sched_setscheduler(0, policy | os.SCHED_RESET_ON_FORK, parameters)
