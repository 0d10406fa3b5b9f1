"""Puts one file's samples in time order as they stream past, mending jumps of its clock."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from firmware_bridge.streams import Samples, in_time_order, joined

# Loggers with several channels write frames slightly out of order. More than this is a jump.
DISORDER_NS = 1_000_000_000
MOST_JUMPS = 100
# How far back a jump ahead can still be undone: minutes of a car's signals.
_HELD_SAMPLES = 1 << 17


def seconds(time_ns: int) -> str:
    return f"{time_ns / 1e9:.3f} s"


class Timebase:
    """What it mends it tells to `note`. Times beyond mending raise ValueError.

    A jump ahead is a gap in the data, unless the clock comes back to where it left: then the
    samples between are moved there. After a jump back, the rest is moved to follow on, until the
    clock returns.
    """

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._shift_ns = 0
        self._jumps = 0
        self._late_samples = 0

    def steady(self, pieces: Iterable[Samples]) -> Iterator[Samples]:
        """The same samples in time order, in pieces that are never empty."""
        held = joined([])
        released_ns = np.iinfo(np.int64).min
        for piece in pieces:
            start = max(len(held), 1)
            held = joined([held, piece])
            times_ns = held["time_ns"]
            if self._shift_ns:
                times_ns[len(held) - len(piece) :] += self._shift_ns
            if self._shift_ns or (times_ns[start:] < times_ns[start - 1 : -1]).any():
                self._mend(held, start)
                np.maximum(times_ns, released_ns, out=times_ns)
                self._late_samples += int((times_ns[1:] < times_ns[:-1]).sum())
                held = in_time_order(held)
            if len(held) > _HELD_SAMPLES:
                released, held = held[:-_HELD_SAMPLES], held[-_HELD_SAMPLES:]
                released_ns = released["time_ns"][-1]
                yield released
        if self._late_samples:
            self._note(f"time steps back by under 1 s in {self._late_samples:,} places; sorted")
        if len(held):
            yield held

    def _mend(self, samples: Samples, start: int) -> None:
        times_ns = samples["time_ns"]
        steps_ns = np.diff(times_ns[start - 1 :])
        if (steps_ns < 0).sum() > max((steps_ns > 0).sum(), 3):
            raise ValueError("time runs backwards; sort the rows by time")
        while True:
            ahead_ns = times_ns[start:] - np.maximum.accumulate(times_ns[start - 1 : -1])
            jumped = ahead_ns < -DISORDER_NS
            if self._shift_ns:
                jumped |= (ahead_ns > DISORDER_NS) & (ahead_ns > self._shift_ns - DISORDER_NS)
            if not jumped.any():
                return
            self._jumps += 1
            if self._jumps > MOST_JUMPS:
                raise ValueError(f"time jumps over {MOST_JUMPS} times; sort the rows by time")
            first = int(jumped.argmax())
            start += first
            if ahead_ns[first] > 0:
                times_ns[start:] -= self._shift_ns
                self._shift_ns = 0
                self._note(f"time returns to {seconds(times_ns[start])}; kept as it is from there")
            elif _share_no_signal(samples[:start], samples[start:]):
                raise ValueError(
                    f"time goes back to {seconds(times_ns[start] - self._shift_ns)}, where other "
                    "signals begin; sort the rows by time"
                )
            elif not self._undo_excursion(samples, start):
                self._follow_on(samples, start, -int(ahead_ns[first]))
            start += 1

    def _undo_excursion(self, samples: Samples, stop: int) -> bool:
        times_ns = samples["time_ns"]
        back_ns = times_ns[stop]
        first = int((times_ns[:stop] > back_ns + DISORDER_NS).argmax())
        if first == 0:
            return False
        left_ns, jump_ns = times_ns[first - 1], times_ns[first] - times_ns[first - 1]
        if jump_ns <= DISORDER_NS or times_ns[stop - 1] - jump_ns > back_ns + DISORDER_NS:
            return False
        self._note(
            f"time jumps ahead by {seconds(jump_ns)} at {seconds(left_ns)} and comes back; "
            "the samples between were moved back"
        )
        times_ns[first:stop] = np.minimum(times_ns[first:stop] - jump_ns, max(back_ns, left_ns))
        return True

    def _follow_on(self, samples: Samples, start: int, jump_ns: int) -> None:
        times_ns = samples["time_ns"]
        if self._shift_ns + jump_ns > 4e18 or int(times_ns[start:].max()) + jump_ns > 4.6e18:
            raise ValueError("time jumps too far to be mended")
        own_ns = int(times_ns[start]) - self._shift_ns
        jump = f"time jumps back from {seconds(own_ns + jump_ns)} to {seconds(own_ns)}"
        times_ns[start:] += jump_ns
        self._shift_ns += jump_ns
        self._note(f"{jump}; what follows is reported {seconds(self._shift_ns)} later than stamped")


def _share_no_signal(first: Samples, second: Samples) -> bool:
    """Such parts are one drive listed signal by signal, not a clock that jumped."""
    before, after = (
        {n for n in np.unique(p["signal"]).tolist() if n >= 0} for p in (first, second)
    )
    return bool(before and after and not before & after)
