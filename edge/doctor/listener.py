"""Opens a config's wires as the service does, and only listens."""

import time
from collections.abc import Iterator

import numpy as np

from cython_core.samples import SampleBuffer
from edge.config import Config
from edge.doctor.findings import Finding
from edge.drives import Chunk
from edge.monitor import TICK_NS
from edge.service.inputs import Inputs
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.streams import SAMPLE, in_time_order
from firmware_bridge.trackers.codec import TrackerFrame

# slcan adapters, for one, take 2 s.
_OPENING_S = 4.0


class Listener:
    """Raises ValueError where the config's buses do not fit its vehicle."""

    def __init__(self, config: Config, plan: Plan) -> None:
        self.decoder = Decoder(plan)
        self._inputs = Inputs(config, self.decoder)
        self._links, self._tracker = self._inputs.links, self._inputs.tracker
        self._buffer = SampleBuffer()
        deadline_s = time.monotonic() + _OPENING_S
        for link in self._links.values():
            link.wait_for_first_attempt(max(deadline_s - time.monotonic(), 0))
        if self._tracker:
            self._tracker.wait_until_open(_OPENING_S)

    def listen(
        self, duration_s: float, raw_frames: list[tuple[int, TrackerFrame]] | None = None
    ) -> Iterator[Chunk]:
        """About a second at a time. With `raw_frames`, the tracker's go there, in its own axes."""
        start_ns = now_ns = time.monotonic_ns()
        end_ns = now_ns + round(duration_s * 1e9)
        while now_ns < end_ns:
            time.sleep(TICK_NS / 1e9)
            now_ns = time.monotonic_ns()
            for link in self._links.values():
                link.poll(now_ns, self._buffer)
            if self._tracker and raw_frames is not None:
                raw_frames += self._tracker.read(now_ns)
            elif self._tracker:
                self._tracker.poll(now_ns, self._buffer)
            half_full = 2 * len(self._buffer) > self._buffer.capacity
            if half_full or now_ns >= min(start_ns + 1_000_000_000, end_ns):
                samples = in_time_order(np.frombuffer(bytes(self._buffer), SAMPLE))
                self._buffer.clear()
                yield Chunk(samples, start_ns, now_ns)
                start_ns = now_ns

    @property
    def tracker_problem(self) -> str | None:
        return self._tracker.problem if self._tracker else None

    def findings(self) -> Iterator[Finding]:
        for name, link in self._links.items():
            if not link.up:
                yield Finding("problem", "link", (), f"bus {name} is down: {link.fault}")
            elif link.reconnects:
                yield Finding("problem", "link", (), f"bus {name} was lost {link.reconnects} times")
            elif link.settings.buses and not link.frames:
                text = f"bus {name} carries none of the vehicle's frames; check wiring and bit rate"
                yield Finding("problem", "link", (), text)
        if self._tracker is None:
            return
        counts = self._tracker.counts()
        seen = ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in counts.items() if n)
        if self._tracker.problem:
            yield Finding("problem", "link", (), f"the tracker is down: {self._tracker.problem}")
        elif not counts["frames"]:
            text = f"the tracker gives no frames ({seen or 'no bytes'}); check protocol and baud"
            yield Finding("problem", "link", (), text)
        else:
            yield Finding(
                "problem" if counts["disconnects"] else "ok", "link", (), f"tracker: {seen}"
            )

    def close(self) -> None:
        self._inputs.close()
