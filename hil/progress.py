"""Progress of a long run, on standard error."""

import math
import sys
import time
from typing import Self


class Progress:
    """Silent for a short run. On a terminal it rewrites one line; elsewhere it adds lines."""

    def __init__(self, label: str, total_s: float, shown: bool = True) -> None:
        self._label, self._total_s = label, total_s
        self._terminal = shown and sys.stderr.isatty()
        self._every_s = 0.5 if self._terminal else 30 if shown else math.inf
        self._due_s = time.monotonic() + self._every_s

    def show(self, done_s: float, remark: str = "") -> None:
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + self._every_s
            line = f"{self._label}: {done_s:,.0f} of {self._total_s:,.0f} s{remark}"
            sys.stderr.write(f"\r{line}\x1b[K" if self._terminal else f"{line}\n")
            sys.stderr.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
