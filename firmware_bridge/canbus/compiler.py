"""Compiles a vehicle file and its DBCs to a plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cython_core.samples import Indicator, Signal
from cython_core.signals import KINDS
from firmware_bridge.canbus.dbc import Dbc, DbcSignal, names_invalid_code
from firmware_bridge.canbus.plan import MAIN_BUS, Bus, Frame, Plan, Rule, Term
from firmware_bridge.canbus.units import unit_size
from firmware_bridge.canbus.vehicle import SHIPPED, Gate, SignalSource, VehicleFile
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.vocabulary import FLAGS, words_of


def compile_plan(vehicle: VehicleFile, path: Path) -> Plan:
    """`vehicle` lists every bus under `buses`. `path` names it in messages."""
    if not vehicle.signals:
        raise InputError(f"{path}: signals: missing; a vehicle file maps at least one signal")
    compiler = _Compiler(vehicle)
    rules = []
    for signal, source in sorted(vehicle.signals.items()):
        with _blaming(f"{path}: signals.{signal.name.lower()}"):
            rules.append(compiler.rule(signal, source))
    buses = []
    for name, bus in sorted(vehicle.buses.items()):
        if name in compiler.dbcs:
            buses.append(Bus(name, None if bus.log_channel is None else str(bus.log_channel)))
            with _blaming(f"{path}: counters"):
                for label in bus.counters:
                    compiler.watch_counter(compiler.dbcs[name].find(label))
    with _blaming(str(path)):
        return Plan(vehicle.name or "", tuple(compiler.frames), tuple(rules), tuple(buses))


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


class _Compiler:
    def __init__(self, vehicle: VehicleFile) -> None:
        self.vehicle = vehicle
        self.dbcs: dict[str, Dbc] = {}
        self.frames: list[Frame] = []

    def rule(self, signal: Signal, source: SignalSource) -> Rule:
        dbc = self.dbc((source.bus or MAIN_BUS).lower())
        if source.left and source.right:
            if signal != Signal.INDICATOR:
                raise ValueError("only `indicator` takes `left` and `right`")
            sides = {Indicator.LEFT: source.left, Indicator.RIGHT: source.right}
            terms = [self.lamp(dbc.find(label), side, source) for side, label in sides.items()]
            size = 1.0
        else:
            found = [dbc.find(label) for label in source.from_]
            terms = [self.term(each, source, _look_up(signal, each, source)) for each in found]
            size = _unit_size(signal, source, found)
        gates = tuple(self.gate(dbc.find(gate.from_), gate) for gate in source.valid)
        if source.above is not None and signal not in FLAGS:
            raise ValueError("`above` is only for signals that are on or off")
        factor, offset = source.scale * size, source.offset * size
        return Rule(signal, tuple(terms), factor, offset, gates, source.above, source.timeout_s)

    def dbc(self, bus: str) -> Dbc:
        if bus not in self.dbcs:
            if bus not in self.vehicle.buses:
                raise ValueError(f"bus {bus} is unknown; {suggest(bus, self.vehicle.buses)}")
            path = self.vehicle.buses[bus].dbc
            if path is None:
                raise ValueError(f"bus {bus} has no `dbc`")
            if path.parent == SHIPPED and not path.exists():
                raise ValueError(
                    f"needs your copy of {path.name}: give it with --dbc, or as `dbc` in a "
                    "vehicle file that `extends` this one"
                )
            self.dbcs[bus] = Dbc(path, bus)
        return self.dbcs[bus]

    def term(self, found: DbcSignal, source: SignalSource, values: dict[int, float]) -> Term:
        invalid = {raw for raw, name in found.names.items() if names_invalid_code(name)}
        invalid -= values.keys()
        invalid |= {raw for word in source.invalid for raw in found.codes(word)}
        otherwise = values.pop(_OTHERWISE, None)
        return Term(
            self.frame_index(found),
            found.field,
            found.factor,
            found.offset,
            tuple(sorted(invalid)),
            tuple(sorted(values.items())),
            otherwise,
        )

    def lamp(self, found: DbcSignal, side: Indicator, source: SignalSource) -> Term:
        """One side's share of the indicator: the two add up to `both`."""
        lit = _look_up(Signal.BRAKE, found, source) or {0: 0.0, 1: 1.0}
        return self.term(found, source, {raw: value * side for raw, value in lit.items()})

    def gate(self, found: DbcSignal, gate: Gate) -> Term:
        passing = sorted({raw for word in gate.values for raw in found.codes(word)})
        if not passing:
            raise ValueError("valid: `values` is empty, so the signal would never be valid")
        return Term(self.frame_index(found), found.field, values=tuple((r, 0.0) for r in passing))

    def frame_index(self, found: DbcSignal) -> int:
        if found.frame not in self.frames:
            self.frames.append(found.frame)
        return self.frames.index(found.frame)

    def watch_counter(self, found: DbcSignal) -> None:
        """A counter of a message that no signal uses has nothing to guard."""
        for index, frame in enumerate(self.frames):
            if replace(frame, counter=None) == found.frame:
                self.frames[index] = replace(frame, counter=found.field)


# The key of a look-up's default. No field is wide enough to hold it.
_OTHERWISE = 1 << 64


def _look_up(signal: Signal, found: DbcSignal, source: SignalSource) -> dict[int, float]:
    """Raw value to meaning, or nothing for a signal that is scaled."""
    words = words_of(signal)
    if source.values:
        if found.field.kind == "float":
            raise ValueError(f"`values` needs whole numbers, and {found.label} is a float")
        pairs = [(raw, value) for word, value in source.values.items() for raw in found.codes(word)]
        if source.otherwise is not None:
            pairs.append((_OTHERWISE, source.otherwise))
        return {raw: _meaning(signal, value) for raw, value in pairs}
    if not words or source.above is not None or (signal in FLAGS and found.field.length == 1):
        return {}
    # Raw numbers never pass as categories: makers number them differently.
    named = {raw: name.strip().lower() for raw, name in found.names.items()}
    strange = [
        name for name in named.values() if name not in words and not names_invalid_code(name)
    ]
    values = {raw: words[name] for raw, name in named.items() if name in words}
    if strange or not values:
        table = ", ".join(f"{raw} {name}" for raw, name in sorted(found.names.items()))
        raise ValueError(
            f"needs `values` to say what the numbers of {found.label} mean"
            + (f" (the DBC has {table:.200})" if table else "")
        )
    return values


def _meaning(signal: Signal, value: bool | float | str) -> float:
    words = words_of(signal)
    word = f"{value:g}" if isinstance(value, float) else str(value).strip().lower()
    if word in words:
        return words[word]
    if words:
        raise ValueError(f"values: {word!r} is unknown; {suggest(word, words)}")
    if isinstance(value, str):
        raise ValueError(f"values: expected a number, not {value!r}")
    return float(value)


def _unit_size(signal: Signal, source: SignalSource, found: list[DbcSignal]) -> float:
    if source.unit is not None:
        return unit_size(signal, source.unit)
    if not KINDS[signal].unit:
        in_percent = found[0].unit.strip() == "%" and source.scale == 1
        return 0.01 if in_percent and not source.values and source.above is None else 1.0
    try:
        (size,) = {unit_size(signal, each.unit) for each in found}
    except ValueError:
        stated = " and ".join(repr(each.unit) for each in found)
        raise ValueError(f"needs a `unit`: the DBC says {stated}") from None
    return size
