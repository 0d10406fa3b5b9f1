"""The service's log. A terminal or pipe that takes no more cannot hold up a tick."""

import os
from contextlib import suppress

from edge.decision import fault_names
from edge.service.service import Service
from firmware_bridge.background import Worker

_REVIEW_NS = 1_000_000_000


class Journal:
    """Logs faults as they come and go. Warnings and gaze are personal data, and stay out."""

    def __init__(self) -> None:
        self._worker: Worker[bytes] = Worker(_write, backlog_limit=100)
        self._faults = self._review_ns = 0
        self._problems: list[str] = []

    def say(self, line: str) -> None:
        self._worker.offer(f"eyesup: {line}\n".encode(errors="replace"))

    def review(self, service: Service, now_ns: int) -> None:
        if service.faults == self._faults and now_ns < self._review_ns:
            return
        self._review_ns = now_ns + _REVIEW_NS
        if service.faults != self._faults:
            self._faults = service.faults
            self.say(f"faults: {', '.join(fault_names(service.faults)) or 'none'}")
        problems = service.problems()
        for problem in problems:
            if problem not in self._problems:
                self.say(problem)
        self._problems = problems

    def close(self) -> None:
        self._worker.finish(0.5)


def _write(line: bytes) -> None:
    with suppress(OSError):
        os.write(2, line)
