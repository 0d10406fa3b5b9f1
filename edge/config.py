"""ECU.toml: how one car's board is wired and set. docs/service.md describes each key."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from edge.bundles.settings import StoreSettings
from edge.monitor import Installation, Policy
from edge.profile import BUILT_IN, DEFAULT
from edge.recording.settings import RecorderSettings
from edge.service.realtime import RealtimeSettings
from firmware_bridge.canbus.link import CanSettings
from firmware_bridge.canbus.plan import MAIN_BUS, Plan
from firmware_bridge.canbus.vehicle import find_vehicle, load_plan
from firmware_bridge.diagnostics.settings import UploadSettings
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.outputs.settings import OutputSettings, StatusSettings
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
    store: StoreSettings | None = None
    upload: UploadSettings | None = None

    def __post_init__(self) -> None:
        if (self.vehicle and self.plan) or not (self.vehicle or self.plan or self.store):
            raise ValueError("give either vehicle or plan")
        if self.upload and not self.store:
            raise ValueError("upload: needs a [store] to keep the bundles in")
        buses = {name.lower(): settings for name, settings in self.buses.items()}
        if not 1 <= len(buses) == len(self.buses) <= _MOST_BUSES:
            raise ValueError(f"buses: give from 1 to {_MOST_BUSES}, each with its own name")
        object.__setattr__(self, "buses", buses)
        if self.outputs.bridge and not (self.tracker and self.tracker.bridge):
            raise ValueError("outputs.bridge: needs bridge = true under [tracker]")
        self._check_senders()

    def _check_senders(self) -> None:
        names = list(self.buses)
        for key, sender in self.senders.items():
            if sender.bus is None and len(names) > 1:
                raise ValueError(f"{key}.bus: missing; choose one of {', '.join(names)}")
            if (name := self.bus_of(sender)) not in names:
                raise ValueError(f"{key}.bus: {name!r} is unknown; {suggest(name, names)}")
        status, upload = self.outputs.status, self.upload
        if status and upload and self.status_bus == self.upload_bus:
            shared_ids = set(status.ids) & set(upload.ids)
            if shared_ids and status.extended == upload.extended:
                raise ValueError(f"upload: {min(shared_ids):#x} is also a status frame's id")

    @property
    def senders(self) -> dict[str, StatusSettings | UploadSettings]:
        """All that ever sends on a bus, by its key."""
        candidates: dict[str, StatusSettings | UploadSettings | None] = {
            "outputs.status": self.outputs.status,
            "upload": self.upload,
        }
        return {key: sender for key, sender in candidates.items() if sender is not None}

    def bus_of(self, sender: StatusSettings | UploadSettings) -> str:
        return (sender.bus or next(iter(self.buses))).lower()

    @property
    def status_bus(self) -> str | None:
        return None if self.outputs.status is None else self.bus_of(self.outputs.status)

    @property
    def upload_bus(self) -> str | None:
        return None if self.upload is None else self.bus_of(self.upload)

    @property
    def sending_buses(self) -> set[str]:
        """The others can be listen-only."""
        return {self.bus_of(sender) for sender in self.senders.values()}

    def load_plan(self) -> Plan:
        if not (self.plan or self.vehicle):
            raise InputError("the config names neither vehicle nor plan, only a store")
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
