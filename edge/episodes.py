"""Turns a run of decisions into the spans of its warnings and faults."""

from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from edge.decision import Cause, Fault, Stage

# Ticks further apart than this have a break between them, which no episode spans.
_LONGEST_STEP_NS = 1_000_000_000


class Episode(TypedDict):
    """It ends at the first tick without it, or else at the last tick before a break or the end.

    A warning has the cause that started it, and the highest stage that it reached.
    """

    clip: str
    start_s: float
    end_s: float
    cause: str
    stage: NotRequired[str]


class Episodes:
    """`warnings` and `faults` are complete after every `add`, in the order in which they began."""

    def __init__(self) -> None:
        self.warnings: list[Episode] = []
        self.faults: list[Episode] = []
        self.ticks = 0
        self._duration_ns = 0
        self._clip: str | None = None
        self._last_ns = 0
        self._warning: Episode | None = None
        self._faults: dict[Fault, Episode] = {}

    @property
    def duration_s(self) -> float:
        """From first tick to last in each clip, without breaks."""
        return self._duration_ns / 1e9

    def add(self, clip: str, decisions: NDArray[np.void]) -> None:
        """Take the next rows of a `DECISION_FIELDS` array."""
        if not len(decisions):
            return
        times_ns = decisions["time_ns"]
        first_ns, last_ns = int(times_ns[0]), int(times_ns[-1])
        if clip != self._clip or not 0 <= first_ns - self._last_ns <= _LONGEST_STEP_NS:
            self._warning, self._faults, self._last_ns = None, {}, first_ns
        self.ticks += len(decisions)
        self._duration_ns += last_ns - self._last_ns
        self._clip, self._last_ns = clip, last_ns

        state = decisions["faults"].astype(np.int64) << 8 | decisions["stage"]
        changes = np.concatenate([[0], np.flatnonzero(state[1:] != state[:-1]) + 1])
        columns = (decisions[name][changes].tolist() for name in ("time_ns", "stage", "cause"))
        for time_ns, stage, cause, bits in zip(*columns, state[changes].tolist(), strict=True):
            self._extend_to(time_ns)
            self._follow_warning(clip, time_ns / 1e9, Stage(stage), cause)
            self._follow_faults(clip, time_ns / 1e9, bits >> 8)
        self._extend_to(last_ns)

    def _extend_to(self, time_ns: int) -> None:
        for episode in filter(None, [self._warning, *self._faults.values()]):
            episode["end_s"] = time_ns / 1e9

    def _follow_warning(self, clip: str, time_s: float, stage: Stage, cause: int) -> None:
        if stage == Stage.SILENT:
            self._warning = None
            return
        if self._warning is None:
            name = Cause(cause).name.lower()
            self._warning = Episode(clip=clip, start_s=time_s, end_s=time_s, cause=name)
            self.warnings.append(self._warning)
        reached = Stage[self._warning.get("stage", "silent").upper()]
        self._warning["stage"] = max(stage, reached).name.lower()

    def _follow_faults(self, clip: str, time_s: float, faults: int) -> None:
        self._faults = {f: episode for f, episode in self._faults.items() if faults >> f & 1}
        for fault in Fault if faults else ():
            if faults >> fault & 1 and fault not in self._faults:
                episode = Episode(clip=clip, start_s=time_s, end_s=time_s, cause=fault.name.lower())
                self._faults[fault] = episode
                self.faults.append(episode)
