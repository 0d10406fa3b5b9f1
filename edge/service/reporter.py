"""Sends each tick's status frames."""

import os
import time

from edge.decision import Decision
from firmware_bridge.canbus.link import CanLink
from firmware_bridge.outputs import status

_SLOW_FRAMES_NS = 1_000_000_000
# A queue that is full for a moment is no fault; one that stays full means that nobody hears us.
_UNHEARD_NS = 500_000_000


def resident_memory_kb() -> int:
    descriptor = os.open("/proc/self/statm", os.O_RDONLY)
    try:
        return int(os.read(descriptor, 128).split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1000
    finally:
        os.close(descriptor)


class Reporter:
    def __init__(self, link: CanLink, first_key: int, profile_digest: bytes, shadow: bool) -> None:
        self.problem: str | None = None
        self._link = link
        self._key = first_key
        self._identity = status.encode_identity(profile_digest)
        self._shadow = shadow
        self._slow_due_ns = 0
        self._sent_ns: int | None = None

    def send(
        self, tick: int, decision: Decision, faults: int, lateness_us: int, compute_us: int
    ) -> None:
        send, key, now_ns = self._link.send, self._key, decision.time_ns
        stage, cause, zone = decision.stage, decision.cause, decision.zone
        sent = send(key, status.encode_status(tick, stage, cause, faults, zone, self._shadow))
        send(key + status.TIMING, status.encode_timing(tick, lateness_us, compute_us))
        glance = decision.speed_mps, decision.glance_s, decision.threshold_s
        send(key + status.GLANCE, status.encode_glance(tick, *glance))
        if sent or self._sent_ns is None:
            self._sent_ns, self.problem = now_ns, None
        elif now_ns - self._sent_ns > _UNHEARD_NS:
            self.problem = f"{self._link.settings.channel}: status frames cannot be sent"
        if sent and now_ns >= self._slow_due_ns:
            self._slow_due_ns = now_ns + _SLOW_FRAMES_NS
            cpu_ms = time.process_time_ns() // 1_000_000
            send(key + status.IDENTITY, self._identity)
            send(key + status.RESOURCES, status.encode_resources(cpu_ms, resident_memory_kb()))
