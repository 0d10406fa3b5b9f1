"""Blocking calls, kept off the tick.

The threads here spend their lives in system calls, where they do not hold the GIL. They are
daemons, so a hung device cannot keep the process from ending. They inherit the caller's real-time
priority, so that no other process can pre-empt one while it does hold the GIL.
"""

import fcntl
import os
import queue
import sys
import termios
import threading
import time
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

Result = TypeVar("Result")
Item = TypeVar("Item")


class Closable(Protocol):
    def close(self) -> None: ...


Handle = TypeVar("Handle", bound=Closable)


def bytes_waiting(terminal: int) -> int:
    """What a serial port holds. Raises OSError once it has gone.

    Reading or polling an empty port, even without blocking, waits for the kernel worker that
    fills it. That worker has no real-time priority, so under load a tick would miss its deadline.
    """
    return int.from_bytes(fcntl.ioctl(terminal, termios.FIONREAD, bytes(4)), sys.byteorder)


class Job(Generic[Result]):
    """One call in a thread of its own. Poll `done`, then take the `result`."""

    def __init__(self, function: Callable[[], Result]) -> None:
        self.done = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(function,), daemon=True)
        self._thread.start()

    def _run(self, function: Callable[[], Result]) -> None:
        try:
            self._result = function()
        except Exception as error:
            self._error = error
        self.done = True

    def wait(self, timeout_s: float) -> bool:
        self._thread.join(timeout_s)
        return self.done

    def result(self) -> Result:
        """What the call returned. Raises what it raised."""
        if self._error is not None:
            raise self._error
        return self._result


class Worker(Generic[Item]):
    """Hands items to `consume` in order, in one thread, and refuses them once it lags."""

    def __init__(self, consume: Callable[[Item], object], backlog_limit: int) -> None:
        self._consume = consume
        self._backlog_limit = backlog_limit
        self._items: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._busy_since_s: float | None = None
        self._job = Job(self._run)

    def _run(self) -> None:
        while (item := self._items.get()) is not None:
            self._busy_since_s = time.monotonic()
            self._consume(item)
            self._busy_since_s = None

    def busy_s(self) -> float:
        """How long the item in hand has taken so far."""
        since_s = self._busy_since_s
        return 0.0 if since_s is None else time.monotonic() - since_s

    def offer(self, item: Item) -> bool:
        """Never blocks. False where the item was not taken."""
        if self._job.done or self._items.qsize() >= self._backlog_limit:
            return False
        self._items.put(item)
        return True

    def finish(self, timeout_s: float) -> bool:
        """Whether the backlog was worked off in time."""
        self._items.put(None)
        return self._job.wait(timeout_s)


class Device(Generic[Handle]):
    """Opens something in the background, and again whenever it has failed.

    `problem` says why there is no `handle`, and is None while there is one.
    """

    def __init__(self, name: str, open_handle: Callable[[], Handle], retry_ns: int) -> None:
        self.handle: Handle | None = None
        self.problem: str | None = f"{name}: opening"
        self.losses = 0
        self._name = name
        self._open_handle = open_handle
        self._retry_ns = retry_ns
        self._next_attempt_ns = 0
        self._opening: Job[Handle] | None = Job(open_handle)

    def wait(self, timeout_s: float) -> None:
        """Give the attempt under way time to end. Not for use in a tick."""
        if self._opening is not None:
            self._opening.wait(timeout_s)

    def get(self, now_ns: int) -> Handle | None:
        if self._opening is None:
            if self.handle is None and now_ns >= self._next_attempt_ns:
                self._opening = Job(self._open_handle)
        elif self._opening.done:
            opening, self._opening = self._opening, None
            try:
                self.handle, self.problem = opening.result(), None
            except (OSError, ValueError) as error:
                self.fail(now_ns, error)
        return self.handle

    def fail(self, now_ns: int, error: Exception) -> None:
        self.problem = f"{self._name}: {describe(error)}"
        self._next_attempt_ns = now_ns + self._retry_ns
        handle, self.handle = self.handle, None
        if handle is not None:
            self.losses += 1
            # Closing blocks too: a serial driver may wait half a minute for unsent bytes.
            Job(handle.close)

    def close(self) -> None:
        self.wait(0.2)
        if self._opening is not None:
            self.get(0)
        handle, self.handle = self.handle, None
        if handle is not None:
            Job(handle.close).wait(0.5)


def describe(error: Exception) -> str:
    """The cause alone, without the number and file name that libraries wrap round it."""
    if isinstance(error, OSError) and error.errno is not None:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return str(error)
