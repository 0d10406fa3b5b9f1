"""Scenarios: a drive, the faults to inject, and what must hold. docs/hil.md lists the keys."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from cython_core.limits import require_within
from edge.decision import Cause, Fault, Stage
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.settings import load_settings
from hil.simulation.settings import Glance, Habits, Sensors, Traffic
from hil.simulation.targets import Target

FOLDER = Path(__file__).with_name("scenarios")
LONGEST_S = 48 * 3600
MOST_LOOKS = 100_000
MOST_FAULTS = 200


class Kind(Enum):
    BUS_FLOOD = auto()
    CPU_STRESS = auto()
    TRACKER_UNPLUG = auto()
    TRACKER_SILENCE = auto()
    CAN_DROPOUT = auto()
    CORRUPT_FRAMES = auto()
    CLOCK_JUMP = auto()
    DISK_FULL = auto()
    STOP = auto()
    KILL = auto()


@dataclass(frozen=True)
class Injection:
    """The service must show `reports` within `within_s`, and clear them within `recovers_s`.

    It may show `tolerates` meanwhile. `recovers_s = inf` lets a fault stay.
    """

    kind: Kind
    at_s: float
    for_s: float = 1
    reports: tuple[Fault, ...] = ()
    tolerates: tuple[Fault, ...] = ()
    within_s: float = 1
    recovers_s: float = 2
    frames_per_s: int = 4000
    share: float = 0.05
    jump_s: float = 3600

    def __post_init__(self) -> None:
        require_within(self, 0, LONGEST_S, "at_s")
        require_within(self, 0.001, LONGEST_S, "for_s", "within_s")
        require_within(self, 0, math.inf, "recovers_s")
        require_within(self, 1, 20_000, "frames_per_s")
        require_within(self, 0, 1, "share")
        require_within(self, -86_400, 86_400, "jump_s")

    @property
    def end_s(self) -> float:
        return self.at_s + self.for_s

    @property
    def label(self) -> str:
        return self.kind.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Glances:
    """One trial for each of `targets`, `every_s` apart, the whole list `rounds` times.

    A trial is `looks` glances of `for_s`, with `gap_s` on the road between them. With
    `warn_within_s`, each trial must bring a warning of `stage` or above, and of `cause` if given.
    """

    at_s: float
    for_s: float
    targets: tuple[Target, ...] = (Target.LAP,)
    mover: Literal["owl", "lizard"] = "owl"
    every_s: float = 20
    rounds: int = 1
    looks: int = 1
    gap_s: float = 1
    warn_within_s: float | None = None
    stage: Stage = Stage.VISUAL
    cause: Cause | None = None

    def __post_init__(self) -> None:
        require_within(self, 0, LONGEST_S, "at_s")
        require_within(self, 0.04, 3600, "for_s", "every_s", "gap_s")
        require_within(self, 1, MOST_LOOKS, "rounds", "looks")
        if self.warn_within_s is not None:
            require_within(self, 0, 3600, "warn_within_s")
        if not self.targets or self.stage == Stage.SILENT:
            raise ValueError("needs a target, and a stage above silent")
        if self.at_s + (self.trial_count - 1) * self.every_s + self.length_s > LONGEST_S:
            raise ValueError(f"the trials run past the limit of {LONGEST_S // 3600} hours")
        if self.trial_count > 1 and self.every_s <= self.length_s:
            raise ValueError(f"every_s must be more than a trial's {self.length_s:g} s")

    @property
    def trial_count(self) -> int:
        return self.rounds * len(self.targets)

    @property
    def length_s(self) -> float:
        return self.looks * (self.for_s + self.gap_s) - self.gap_s


class Trial(NamedTuple):
    start_s: float
    end_s: float
    target: Target
    rules: Glances

    @property
    def expects(self) -> bool:
        return self.rules.warn_within_s is not None

    def looks(self) -> Iterator[Glance]:
        for number in range(self.rules.looks):
            at_s = self.start_s + number * (self.rules.for_s + self.rules.gap_s)
            yield Glance(at_s, self.rules.for_s, self.target, self.rules.mover)


@dataclass(frozen=True)
class Limits:
    """An infinite limit is reported but not judged. The last two bind the rig, not the service."""

    deadline_misses: int = 0
    wake_p99_ms: float = math.inf
    latency_p99_ms: float = 20
    cpu_percent: float = math.inf
    memory_mb: float = math.inf
    memory_growth_mb: float = math.inf
    replay_tolerance_s: float = 0.12
    pacing_p99_ms: float = 20
    pacing_max_ms: float = 40

    def __post_init__(self) -> None:
        require_within(self, 0, math.inf, *vars(self))
        require_within(self, 0, 10, "replay_tolerance_s")


@dataclass(frozen=True)
class LocalWires:
    """How the local rig is wired for this scenario. A bench has its own wires."""

    tracker: Literal["hatire", "omron", "smarteye"] = "omron"
    transport: Literal["socket", "serial"] = "socket"
    record: bool = False


@dataclass(frozen=True)
class Scenario:
    """A drive is `logs`, or else generated: with the scripted `glances`, or by `driver`.

    With `other_warnings = false`, a warning outside a trial that expects one fails the run.
    """

    name: str = ""
    description: str = ""
    duration_s: float | None = None
    seed: int = 0
    logs: tuple[Path, ...] = ()
    offsets_s: dict[Path, float] = field(default_factory=dict)
    clip: str | None = None
    traffic: Traffic = Traffic(speeds_kmh=((0, 100),), lead_vehicle=False)
    driver: Habits | None = None
    sensors: Sensors = Sensors()
    glances: tuple[Glances, ...] = ()
    faults: tuple[Injection, ...] = ()
    other_warnings: bool = False
    limits: Limits = Limits()
    local: LocalWires = LocalWires()

    def __post_init__(self) -> None:
        if self.duration_s is not None:
            require_within(self, 2, LONGEST_S, "duration_s")
        elif not self.logs:
            raise ValueError("give duration_s, or logs to play")
        require_within(self, 0, 2**63, "seed")
        if self.driver and self.glances:
            raise ValueError("give either a driver or glances, not both")
        if sum(block.trial_count * block.looks for block in self.glances) > MOST_LOOKS:
            raise ValueError(f"more than the limit of {MOST_LOOKS:,} glances")
        if len(self.faults) > MOST_FAULTS:
            raise ValueError(f"more than the limit of {MOST_FAULTS} faults")
        in_order = sorted(self.faults, key=lambda fault: (fault.kind.value, fault.at_s))
        for earlier, later in pairwise(in_order):
            if earlier.kind is later.kind and later.at_s < earlier.end_s:
                raise ValueError(f"two faults of kind {later.label} overlap at {later.at_s:g} s")

    def trials(self) -> list[Trial]:
        trials = [
            Trial(at_s := block.at_s + n * block.every_s, at_s + block.length_s, target, block)
            for block in self.glances
            for n, target in enumerate(block.targets * block.rounds)
        ]
        return sorted(trials, key=lambda trial: trial.start_s)

    def on_logs(self, logs: tuple[Path, ...]) -> "Scenario":
        """The same glances and faults on a real drive, whose warnings only replay can foretell."""
        glances = tuple(replace(block, warn_within_s=None) for block in self.glances)
        return replace(self, logs=logs, glances=glances, other_warnings=True)


def scenario_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load_scenario(source: str | Path) -> Scenario:
    """A shipped scenario by name, or a TOML file."""
    name, path = str(source).lower(), Path(source)
    if name in scenario_names():
        path = FOLDER / f"{name}.toml"
    elif not path.exists():
        raise InputError(f"{source}: no such file or scenario; {suggest(name, scenario_names())}")
    scenario = load_settings(Scenario, path)
    return replace(scenario, name=scenario.name or path.stem)


def log_scenario(logs: tuple[Path, ...]) -> Scenario:
    """Play logs whole. Where they hold no gaze, the driver looks at the lap every 14 s."""
    looks = Glances(at_s=5, for_s=4.5, every_s=14, rounds=LONGEST_S // 14)
    return Scenario(
        name=" + ".join(path.name for path in logs),
        description="A recorded drive, checked against offline replay",
        logs=logs,
        glances=(looks,),
        other_warnings=True,
    )
