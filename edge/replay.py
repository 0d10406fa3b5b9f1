"""Runs the tick over recorded drives, as fast as it goes."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edge.decision import DECISION_FIELDS
from edge.drives import Drive
from edge.monitor import TICK_NS
from firmware_bridge.streams import Samples, joined

Decisions = NDArray[np.void]

DECISION = np.dtype(DECISION_FIELDS)
_TICKS_AT_ONCE = 1 << 14


class Ticker(Protocol):
    """A monitor, or what stands in for one."""

    def reset(self) -> None: ...
    def run(self, samples: Samples, first_tick_ns: int, decisions: Decisions) -> int: ...


class Stretch(NamedTuple):
    """Ticks with no break between them, at least one, and the samples that they were given."""

    samples: Samples
    decisions: Decisions


def replay_drive(monitor: Ticker, drive: Drive) -> Iterator[Decisions]:
    """The decisions of a monitor that starts afresh."""
    return (stretch.decisions for stretch in replay_stretches(monitor, drive))


def replay_stretches(monitor: Ticker, drive: Drive) -> Iterator[Stretch]:
    """Ticks from the drive's first time to its last, and afresh from the end of each break."""
    monitor.reset()
    waiting = joined([])
    tick_ns = end_ns = 0

    def tick_until(last_ns: int) -> Iterator[Stretch]:
        nonlocal waiting, tick_ns
        while tick_ns <= last_ns:
            count = min((last_ns - tick_ns) // TICK_NS + 1, _TICKS_AT_ONCE)
            decisions = np.empty(count, DECISION)
            used = monitor.run(waiting, tick_ns, decisions)
            yield Stretch(waiting[:used], decisions)
            waiting, tick_ns = waiting[used:], tick_ns + count * TICK_NS

    for number, chunk in enumerate(drive.chunks):
        if chunk.after_break:
            yield from tick_until(end_ns)
        if chunk.after_break or number == 0:
            waiting, tick_ns = chunk.samples, chunk.start_ns
        else:
            waiting = joined([waiting, chunk.samples])
        end_ns = chunk.end_ns
        # The next chunk may hold more samples of this last instant.
        yield from tick_until(end_ns - 1)
    yield from tick_until(end_ns)
