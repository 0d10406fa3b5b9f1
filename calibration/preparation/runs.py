"""Stretches of equal values in an array of steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cython_core.arrays import Flags, Integers


def runs(values: NDArray[Any]) -> tuple[Integers, Integers]:
    """Where each stretch of equal values starts, and where it stops (one past its end)."""
    edges = np.flatnonzero(values[1:] != values[:-1]) + 1
    if not len(values):
        return edges, edges
    return np.append(0, edges), np.append(edges, len(values))


def true_runs(flags: Flags) -> list[slice]:
    padded = np.zeros(len(flags) + 2, bool)
    padded[1:-1] = flags
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(map(slice, edges[::2], edges[1::2]))


def run_lengths(values: NDArray[Any]) -> Integers:
    """For each step, the length of its stretch."""
    starts, stops = runs(values)
    return np.repeat(stops - starts, stops - starts)


def last_true(flags: Flags) -> Integers:
    """For each step, the latest step up to it that is true, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def ages(flags: Flags) -> Integers:
    """1, 2, 3, ... along each true stretch, and 0 elsewhere."""
    return np.arange(len(flags)) - last_true(~flags)


def widened(flags: Flags, before: int, after: int) -> Flags:
    wide = flags.copy()
    for run in true_runs(flags):
        wide[max(run.start - before, 0) : run.stop + after] = True
    return wide
