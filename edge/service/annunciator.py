"""What the driver is shown and played: the warning, the fault signal, the self-test and mute."""

from typing import Protocol

from edge.decision import Fault
from firmware_bridge.controller import patterns
from firmware_bridge.outputs.settings import OutputSettings
from firmware_bridge.trackers.link import TrackerLink

_SELF_TEST_NS = 1_000_000_000
_BLIND_BEFORE_TONE_NS = 5_000_000_000
_FAULT_TONE_NS = 500_000_000
_STANDING_MPS = 2.0

_BLIND = 1 << Fault.GAZE_UNAVAILABLE | 1 << Fault.TRACKER_FROZEN
# The faults under which the driver cannot rely on being warned.
_SHOWN = _BLIND | sum(
    1 << fault
    for fault in (
        Fault.SPEED_UNAVAILABLE,
        Fault.LEARNING_STRAIGHT_AHEAD,
        Fault.SOLVER_FAILED,
        Fault.CAN_LINK_DOWN,
        Fault.TRACKER_LINK_DOWN,
        Fault.OUTPUT_FAILED,
    )
)


class Output(Protocol):
    @property
    def problem(self) -> str | None: ...
    def update(self, now_ns: int, elapsed_ms: int, stage: int, flags: int) -> None: ...
    def close(self) -> None: ...


def open_outputs(
    settings: OutputSettings, tracker: TrackerLink | None, shadow: bool
) -> list[Output]:
    """In shadow mode none, but for the heartbeat that a bridge needs to forward the tracker."""
    outputs: list[Output] = []
    if settings.sound is not None and not shadow:
        from firmware_bridge.outputs.sound import Sound

        outputs.append(Sound(settings.sound))
    if settings.gpio is not None and not shadow:
        from firmware_bridge.outputs.gpio import Gpio

        outputs.append(Gpio(settings.gpio))
    if tracker is not None and tracker.bridge is not None:
        from firmware_bridge.outputs.bridge import BridgeOutput

        outputs.append(BridgeOutput(tracker, warns=settings.bridge and not shadow))
    return outputs


class Annunciator:
    """`muted` silences sounds and buzzers. Lamps go on working, and nothing clears it."""

    def __init__(self, outputs: list[Output]) -> None:
        self.outputs = outputs
        self.muted = False
        self._started_ns: int | None = None
        self._updated_ns = self._seen_ns = 0
        self._tone_end_ns: int | None = None

    def announce(self, now_ns: int, stage: int, faults: int, speed_mps: float) -> None:
        if self._started_ns is None:
            self._started_ns = self._updated_ns = self._seen_ns = now_ns
        flags = patterns.FAULT if faults & _SHOWN else 0
        if self.muted:
            flags |= patterns.MUTED
        if now_ns - self._started_ns < _SELF_TEST_NS:
            flags |= patterns.SELF_TEST
        # Going blind on the move is heard too, once a run: a car may have no lamp.
        if self._tone_end_ns is None:
            if not faults & _BLIND or abs(speed_mps) < _STANDING_MPS:
                self._seen_ns = now_ns
            elif now_ns - self._seen_ns >= _BLIND_BEFORE_TONE_NS and stage == patterns.SILENT:
                self._tone_end_ns = now_ns + _FAULT_TONE_NS
        elif now_ns <= self._tone_end_ns:
            flags |= patterns.FAULT_TONE
        elapsed_ms, self._updated_ns = (now_ns - self._updated_ns) // 1_000_000, now_ns
        for output in self.outputs:
            output.update(now_ns, elapsed_ms, stage, flags)

    def close(self) -> None:
        for output in self.outputs:
            output.close()
