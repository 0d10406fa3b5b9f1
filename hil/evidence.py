"""All that a run found out, before any of it is judged."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.decision import Fault, Stage
from edge.profile import Profile, profile_digest
from hil.faults.schedule import Injected
from hil.pacer import Playback
from hil.rig import Rig
from hil.scenario import Scenario, Trial
from hil.timing import Spread, Timing

# The service's first second is spent waiting for its first samples.
SETTLE_S = 1.0
DIGEST_BYTES = 7


def short_digest(profile: Profile) -> bytes:
    """As the status frames carry it."""
    return profile_digest(profile)[:DIGEST_BYTES]


@dataclass
class Evidence:
    """`timing` is None where no tick was heard.

    `compared` marks the ticks compared with offline replay, and `disagrees` those unlike it.
    """

    scenario: Scenario
    rig: Rig
    virtual: bool
    duration_s: float
    expected_digest: bytes
    trials: list[Trial]
    playback: Playback
    injected: list[Injected]
    ticks: NDArray[Any]
    timing: Timing | None
    compared: NDArray[np.bool_]
    disagrees: NDArray[np.bool_]
    setup: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    service_log: list[str] = field(default_factory=list)

    @property
    def timed(self) -> bool:
        """Whether timing is judged."""
        return self.rig.timing and not self.virtual

    @cached_property
    def times_s(self) -> NDArray[np.float64]:
        return np.asarray(self.ticks["time_ns"] / 1e9)

    @cached_property
    def warning_count(self) -> int:
        warned = self.ticks["stage"] > Stage.SILENT
        return int(np.count_nonzero(warned & np.diff(warned, prepend=False)))

    @cached_property
    def pacing_ms(self) -> Spread:
        return Spread.of(np.asarray(self.playback.errors_us) / 1e3)

    @cached_property
    def cpu_percent(self) -> float:
        """Of one core, by the service's own count. In virtual time it has no meaning."""
        rows = self.playback.observer.resources()
        if self.virtual or len(rows) < 3 or self.playback.observer.restarts_ns:
            return math.nan
        elapsed_ns, cpu_ms, _ = rows[-1] - rows[1]
        return float(1e8 * cpu_ms / elapsed_ns)

    @cached_property
    def memory_mb(self) -> float:
        """In virtual time the service shares its process with the rig, so only growth counts."""
        rows = self.playback.observer.resources()
        return float(rows[:, 2].max() * 1024 / 1e6) if len(rows) and not self.virtual else math.nan

    @cached_property
    def memory_growth_mb(self) -> float:
        """The last tenth of the run against the lowest after the first: a drop hides no leak."""
        memory_kb = self.playback.observer.resources()[:, 2]
        if len(memory_kb) < 10:
            return math.nan
        medians_kb = [np.median(tenth) for tenth in np.array_split(memory_kb, 10)]
        return float((medians_kb[-1] - min(medians_kb[1:])) * 1024 / 1e6)

    def shows(self, fault: Fault) -> NDArray[np.bool_]:
        """For each tick, whether the service reported this fault."""
        return np.asarray(self.ticks["faults"] >> fault & 1, bool)

    def between(self, start_s: float, end_s: float) -> slice:
        """The ticks heard from `start_s` until before `end_s`."""
        return slice(*np.searchsorted(self.times_s, [start_s, end_s]).tolist())

    def first_warning(self, trial: Trial) -> int | None:
        """The first tick of the trial with the stage that it asks for, and the cause if it does."""
        window = self.between(trial.start_s, trial.end_s + self.rig.slack_s + 0.5)
        ticks = self.ticks[window]
        warned = ticks["stage"] >= trial.rules.stage
        if trial.rules.cause is not None:
            warned &= ticks["cause"] == trial.rules.cause
        return int(window.start + warned.argmax()) if warned.any() else None

    def warning_latency_s(self, trial: Trial) -> float:
        """From the first frame of the glance to the status frame that warns. NaN if none did."""
        tick = self.first_warning(trial)
        return math.nan if tick is None else float(self.times_s[tick] - trial.start_s)
