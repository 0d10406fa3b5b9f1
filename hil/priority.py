"""Real-time priority for the rig itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from edge.service.realtime import RealtimeSettings


def rig_priority(service: RealtimeSettings) -> int:
    """Below the service's, so that the rig never delays what it measures."""
    return max(service.priority - 10, 0)


@contextmanager
def real_time(priority: int = rig_priority(RealtimeSettings())) -> Iterator[bool]:
    """SCHED_FIFO for this thread, but not for what it starts. Yields whether it was granted."""
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except OSError:
        yield False
        return
    try:
        yield True
    finally:
        # Only a privileged thread may clear the flag again.
        os.sched_setscheduler(0, before[0] | os.SCHED_RESET_ON_FORK, before[1])
