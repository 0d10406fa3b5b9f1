"""Vehicle files: which DBC signals give which of ours. docs/cars.md describes the keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cython_core.samples import Signal
from firmware_bridge.canbus.plan import MAIN_BUS, Plan, plan_from_bytes
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.files import read_text
from firmware_bridge.settings import SIZE_LIMIT_BYTES, load_settings

SHIPPED = Path(__file__).parents[1] / "vehicles"
_MOST_FILES = 16


@dataclass(frozen=True)
class Gate:
    """A signal is valid only while `from` has one of `values`."""

    from_: str
    values: tuple[int | str, ...] = (1,)


@dataclass(frozen=True)
class SignalSource:
    from_: tuple[str, ...] = ()
    bus: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    timeout_s: float | None = None
    invalid: tuple[int | str, ...] = ()
    values: dict[str, bool | float | str] = field(default_factory=dict)
    otherwise: bool | float | str | None = None
    above: float | None = None
    left: str | None = None
    right: str | None = None
    valid: tuple[Gate, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.from_) == bool(self.left or self.right) or bool(self.left) != bool(self.right):
            raise ValueError("needs `from`, or for an indicator both `left` and `right`")
        if self.scale == 0:
            raise ValueError("scale is 0, which would hide the signal")
        if self.otherwise is not None and not self.values:
            raise ValueError("`otherwise` needs `values`")


@dataclass(frozen=True)
class BusSource:
    dbc: Path | None = None
    log_channel: int | str | None = None
    counters: tuple[str, ...] = ()

    def over(self, base: "BusSource") -> "BusSource":
        channel = base.log_channel if self.log_channel is None else self.log_channel
        return BusSource(self.dbc or base.dbc, channel, base.counters + self.counters)


@dataclass(frozen=True)
class VehicleFile(BusSource):
    """The keys of a bus stand at the top for the main one."""

    name: str | None = None
    extends: tuple[str, ...] = ()
    without: tuple[Signal, ...] = ()
    buses: dict[str, BusSource] = field(default_factory=dict)
    signals: dict[Signal, SignalSource] = field(default_factory=dict)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def find_vehicle(name_or_path: str | Path, folder: Path = Path()) -> Path:
    """The file with that path, or else the shipped one with that name."""
    path = folder / name_or_path
    if path.is_file() or path.suffix:
        return path
    name = path.name.lower()
    if name not in shipped_names():
        raise InputError(f"{path}: no such file or vehicle; {suggest(name, shipped_names())}")
    return SHIPPED / f"{name}.toml"


def load_plan(name_or_path: str | Path, dbcs: Mapping[str, Path] | None = None) -> Plan:
    """The plan of a shipped vehicle, a vehicle file or a saved plan.

    `dbcs` replaces the DBCs that the file names, by bus. Only a saved plan needs no cantools.
    """
    path = find_vehicle(name_or_path)
    text = read_text(path, SIZE_LIMIT_BYTES)
    if text.lstrip().startswith("{"):
        if dbcs:
            raise InputError(f"{path}: is a saved plan, which takes no DBC")
        return plan_from_bytes(text.encode(), path)

    from firmware_bridge.canbus.compiler import compile_plan

    vehicle = _read_extended(path, [])
    buses = dict(vehicle.buses)
    for name, dbc in (dbcs or {}).items():
        if name not in buses:
            raise InputError(f"{path}: has no bus {name}; {suggest(name, buses)}")
        buses[name] = replace(buses[name], dbc=dbc)
    return compile_plan(replace(vehicle, buses=buses), path)


def _read_extended(path: Path, seen: list[Path]) -> VehicleFile:
    """The file laid over those that it extends, with every bus listed under `buses`."""
    seen.append(path)
    if len(seen) > _MOST_FILES:
        raise InputError(f"{seen[0]}: extends: leads in a circle, or to over {_MOST_FILES} files")
    own = load_settings(VehicleFile, path)
    layers = [_read_extended(find_vehicle(base, path.parent), seen) for base in own.extends]
    buses: dict[str, BusSource] = {}
    signals: dict[Signal, SignalSource] = {}
    for layer in [*layers, own]:
        for name, bus in [*layer.buses.items(), (MAIN_BUS, layer)]:
            buses[name.lower()] = bus.over(buses.get(name.lower(), BusSource()))
        signals |= layer.signals
    kept = {signal: source for signal, source in signals.items() if signal not in own.without}
    return VehicleFile(name=own.name or path.name.split(".")[0], buses=buses, signals=kept)
