"""ECU.toml: how one car's board is wired and set. docs/service.md describes each key."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from edge.monitor import Installation, Policy
from edge.profile import BUILT_IN, DEFAULT
from edge.recording.settings import RecorderSettings
from edge.service.realtime import RealtimeSettings
from firmware_bridge.canbus.link import CanSettings
from firmware_bridge.canbus.plan import MAIN_BUS, Plan
from firmware_bridge.canbus.vehicle import find_vehicle, load_plan
from firmware_bridge.errors import suggest
from firmware_bridge.outputs.settings import OutputSettings
from firmware_bridge.settings import load_settings
from firmware_bridge.trackers.settings import TrackerSettings

FORMAT_VERSION = 1
_MOST_BUSES = 8


@dataclass(frozen=True)
class Config:
    buses: dict[str, CanSettings]
    vehicle: str | None = None
    dbc: Path | None = None
    plan: Path | None = None
    profile: str = DEFAULT
    policy: Policy = Policy.DEFAULT
    shadow: bool = False
    control_socket: Path | None = None
    tracker: TrackerSettings | None = None
    installation: Installation = field(default_factory=Installation)
    outputs: OutputSettings = field(default_factory=OutputSettings)
    recorder: RecorderSettings | None = None
    realtime: RealtimeSettings = field(default_factory=RealtimeSettings)

    def __post_init__(self) -> None:
        if (self.vehicle is None) == (self.plan is None):
            raise ValueError("give either vehicle or plan")
        buses = {name.lower(): settings for name, settings in self.buses.items()}
        if not 1 <= len(buses) == len(self.buses) <= _MOST_BUSES:
            raise ValueError(f"buses: give from 1 to {_MOST_BUSES}, each with its own name")
        object.__setattr__(self, "buses", buses)
        if self.outputs.bridge and not (self.tracker and self.tracker.bridge):
            raise ValueError("outputs.bridge: needs bridge = true under [tracker]")
        status = self.outputs.status
        if status is not None and status.bus is None and len(buses) > 1:
            raise ValueError(f"outputs.status.bus: missing; choose one of {', '.join(buses)}")
        if (name := self.status_bus) is not None and name not in buses:
            raise ValueError(f"outputs.status.bus: {name!r} is unknown; {suggest(name, buses)}")

    @property
    def status_bus(self) -> str | None:
        status = self.outputs.status
        return None if status is None else (status.bus or next(iter(self.buses))).lower()

    @property
    def sending_buses(self) -> set[str]:
        """The buses on which anything is ever sent. The others can be listen-only."""
        return {name for name in [self.status_bus] if name is not None}

    def load_plan(self) -> Plan:
        dbcs = {} if self.dbc is None else {MAIN_BUS: self.dbc}
        return load_plan(self.plan or str(self.vehicle), dbcs)


def load_config(path: Path) -> Config:
    """The config with every path in it taken as relative to its file."""
    config = load_settings(Config, path, version=FORMAT_VERSION)
    folder = path.parent
    built_in = config.profile.lower() in BUILT_IN
    return replace(
        config,
        profile=config.profile if built_in else str(folder / config.profile),
        vehicle=config.vehicle and str(find_vehicle(config.vehicle, folder)),
        buses={
            name: replace(bus, channel=str(folder / str(bus.channel)))
            if bus.interface.lower() == "local"
            else bus
            for name, bus in config.buses.items()
        },
    )
