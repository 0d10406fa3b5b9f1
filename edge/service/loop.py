"""Keeps the deadlines."""

import signal
import time
from collections.abc import Callable, Sequence

from edge.monitor import TICK_NS
from edge.service.service import Service

# Called after each tick with its deadline. It must not block.
Chore = Callable[[int], object]


class StopRequest:
    """Turns the signals that end a process into a flag, so that no tick is cut short."""

    def __init__(self) -> None:
        self.made = False
        self._previous = {
            number: signal.signal(number, self._note)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
            # Under nohup the service outlives its terminal.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
        }

    def _note(self, *_: object) -> None:
        self.made = True

    def close(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)


def keep_deadlines(
    service: Service, chores: Sequence[Chore], stop: StopRequest, duration_s: float
) -> None:
    """Deadlines lie on one grid of the monotonic clock, which setting the date does not move.

    After a stall the loop goes on from the latest deadline: old ticks are not made up in a burst.
    """
    clock_ns = time.monotonic_ns
    deadline_ns = clock_ns()
    end_ns = deadline_ns + duration_s * 1e9
    while not stop.made and deadline_ns < end_ns:
        while (woke_ns := clock_ns()) < deadline_ns:
            time.sleep((deadline_ns - woke_ns) / 1e9)
        deadline_ns = woke_ns - (woke_ns - deadline_ns) % TICK_NS
        service.step(deadline_ns, woke_ns)
        for chore in chores:
            chore(deadline_ns)
        deadline_ns += TICK_NS
