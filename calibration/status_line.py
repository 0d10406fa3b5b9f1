"""What a long run is doing, on standard error."""

import sys
import time
from typing import Self


class StatusLine:
    """Silent for a short run. On a terminal it rewrites one line; elsewhere it adds lines."""

    def __init__(self, log_every_s: float = 30) -> None:
        self._terminal = sys.stderr.isatty()
        self._every_s = 0.5 if self._terminal else log_every_s
        self._due_s = time.monotonic() + self._every_s

    def say(self, line: str) -> None:
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + self._every_s
            sys.stderr.write(f"\r{line}\x1b[K" if self._terminal else f"{line}\n")
            sys.stderr.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
