"""What the service answers to `watch`, `mark` and `mute`."""

import math
import os
import time
from collections.abc import Callable

from edge.decision import DECISION_FIELDS, Decision, fault_names
from edge.service.control import Message
from edge.service.reporter import resident_memory_kb
from edge.service.service import Service


class Requests:
    """Each is answered between ticks, once the first has been decided."""

    def __init__(self, service: Service, refusals: list[str]) -> None:
        self._service = service
        self._refusals = refusals
        self.handlers: dict[str, Callable[[Message], Message]] = {
            "state": self.state,
            "mark": self.mark,
            "mute": self.mute,
        }

    @property
    def _decision(self) -> Decision:
        assert self._service.decision is not None
        return self._service.decision

    def state(self, _: Message) -> Message:
        service, inputs, decision = self._service, self._service.inputs, self._decision
        numbers = {name: getattr(decision, name) for name, code in DECISION_FIELDS if "f" in code}
        invalid = service.calibration.monitor.invalid_counts()
        recording = service.recorder.file if service.recorder else None
        return {
            "pid": os.getpid(),
            "tick": service.tick_number,
            "vehicle": service.calibration.plan.name,
            "policy": service.config.policy.name.lower(),
            "profile_digest": service.calibration.profile_digest.hex(),
            "bundle": service.calibration.description.get("bundle"),
            "shadow": service.config.shadow,
            **{name: getattr(decision, name).name.lower() for name in ("stage", "cause", "zone")},
            **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
            "faults": fault_names(service.faults),
            "problems": self._refusals + service.problems(),
            "deadline_misses": service.deadline_misses,
            "worst_lateness_us": service.worst_lateness_us,
            "worst_compute_us": service.worst_compute_us,
            "cpu_s": time.process_time(),
            "memory_kb": resident_memory_kb(),
            "buses": {
                name: {"frames": link.frames, "error_frames": link.error_frames}
                | {"reconnects": link.reconnects, "send_failures": link.send_failures}
                for name, link in inputs.links.items()
            },
            "decoder": inputs.decoder.counts(),
            "tracker": inputs.tracker.counts() if inputs.tracker else None,
            "invalid_samples": {key.name.lower(): count for key, count in invalid.items() if count},
            "dropped_samples": service.samples.dropped,
            "recording": recording and recording.path and str(recording.path),
            "recording_bytes": recording and recording.size_bytes,
        }

    def mark(self, request: Message) -> Message:
        recorder = self._service.recorder
        if recorder is None:
            raise ValueError("the service is not recording; add [recorder] to its config")
        recorder.mark(self._decision.time_ns, str(request["kind"]), str(request["text"]))
        return {"time_s": self._decision.time_ns / 1e9, "problem": recorder.problem}

    def mute(self, _: Message) -> Message:
        self._service.annunciator.muted = True
        return {}
