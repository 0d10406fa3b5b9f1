"""Rig files: how to reach the service under test, and what it is expected to run."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from cython_core.limits import require_within
from edge.monitor import Installation, Policy
from edge.profile import BUILT_IN, DEFAULT
from edge.service.realtime import RealtimeSettings
from firmware_bridge.canbus.link import CanSettings
from firmware_bridge.canbus.plan import EXTENDED, Plan
from firmware_bridge.canbus.vehicle import find_vehicle, load_plan
from firmware_bridge.errors import InputError
from firmware_bridge.outputs.settings import StatusSettings
from firmware_bridge.outputs.status import DBC_FIRST_ID
from firmware_bridge.settings import load_settings
from firmware_bridge.trackers.settings import TrackerSettings
from hil.priority import rig_priority
from hil.scenario import Kind
from hil.vehicle import simulated_car


@dataclass(frozen=True)
class Commands:
    """How a bench injects a fault: argument lists, run without a shell.

    The fault counts as injected only if `start` and then `confirm` exit with 0.
    """

    start: tuple[str, ...]
    confirm: tuple[str, ...]
    stop: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (self.start and self.confirm):
            raise ValueError("start and confirm each need a command")


@dataclass(frozen=True)
class LocalService:
    """`command` is another install's `eyesup`; `profile` is given in place of the expected one."""

    command: tuple[str, ...] = ()
    profile: str | None = None
    realtime: RealtimeSettings = RealtimeSettings()


@dataclass(frozen=True)
class Rig:
    """A rig with `buses` is a bench. Without them it starts the service as a local process.

    `slack_s` is added to every time that the service is allowed, for slow or emulated devices.
    While a bench listens, the service forgets earlier glances, which it counts for 30 s.
    """

    name: str = "local"
    vehicle: str | None = None
    dbcs: dict[str, Path] = field(default_factory=dict)
    profile: str = DEFAULT
    supervisor: Path | None = None
    policy: Policy = Policy.DEFAULT
    installation: Installation = field(default_factory=Installation)
    status: StatusSettings = StatusSettings(DBC_FIRST_ID)
    tracker_hz: float | None = None
    timing: bool = True
    slack_s: float = 0
    start_timeout_s: float = 30
    service: LocalService = LocalService()
    buses: dict[str, CanSettings] = field(default_factory=dict)
    tracker: TrackerSettings | None = None
    listen_s: float = 30
    other_ids: tuple[int, ...] = ()
    faults: dict[Kind, Commands] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_within(self, 0, 10, "slack_s")
        require_within(self, 1, 3600, "start_timeout_s", "listen_s")
        if self.tracker_hz is not None:
            require_within(self, 5, 120, "tracker_hz")
        if any(not 0 <= number < 2**29 for number in self.other_ids):
            raise ValueError("other_ids must be from 0 to 0x1fffffff")
        if self.buses and self.service != LocalService():
            raise ValueError("a bench, which has buses, starts no service")
        if not self.buses and (self.tracker or self.faults):
            raise ValueError("tracker and faults belong to a bench, which needs buses too")

    def plan(self) -> Plan:
        """The vehicle's plan, checked against the rig's wires."""
        if self.dbcs and not self.vehicle:
            raise InputError(f"rig {self.name}: a DBC needs a vehicle too")
        plan = load_plan(self.vehicle, self.dbcs) if self.vehicle else simulated_car()
        names = sorted(bus.name for bus in plan.buses)
        if self.buses and sorted(map(str.lower, self.buses)) != names:
            raise InputError(f"rig {self.name}: buses: {plan.name} needs {', '.join(names)}")
        if self.status_bus(plan) not in names:
            raise InputError(f"rig {self.name}: status.bus: must be one of {', '.join(names)}")
        for frame in plan.frames:
            if frame.bus == self.status_bus(plan) and frame.key in self.status_keys:
                raise InputError(f"rig {self.name}: status.id: {plan.name} uses {frame.id:#x}")
        return plan

    @property
    def priority(self) -> int:
        return rig_priority(self.service.realtime)

    @property
    def status_keys(self) -> range:
        first = self.status.id | EXTENDED * self.status.extended
        return range(first, first + len(self.status.ids))

    def status_bus(self, plan: Plan) -> str:
        return (self.status.bus or plan.buses[0].name).lower()


def load_rig(path: Path) -> Rig:
    """The files that a rig names are relative to it."""
    rig = load_settings(Rig, path, base=Rig(name=path.stem))

    def located(profile: str) -> str:
        return profile if profile.lower() in BUILT_IN else str(path.parent / profile)

    return replace(
        rig,
        vehicle=rig.vehicle and str(find_vehicle(rig.vehicle, path.parent)),
        profile=located(rig.profile),
        service=replace(rig.service, profile=rig.service.profile and located(rig.service.profile)),
    )
