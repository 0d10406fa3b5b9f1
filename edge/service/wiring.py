"""Which wire carries which of the vehicle's buses, and what must hold before a service starts."""

from dataclasses import replace

from cython_core.samples import Signal
from edge.config import Config
from edge.monitor import Installation
from firmware_bridge.canbus.plan import EXTENDED, Plan
from firmware_bridge.errors import suggest

_WAYS_TO_SEE = (
    {Signal.GAZE_ZONE},
    {Signal.GAZE_YAW, Signal.GAZE_PITCH},
    {Signal.HEAD_YAW, Signal.HEAD_PITCH},
)


def carried_buses(config: Config, plan: Plan) -> dict[str, tuple[str, ...]]:
    """For each wire of the config, the plan's buses on it. Raises ValueError if they do not fit.

    A wire carries the buses that it lists, or else the one of its own name. Where there is only
    one of each, names do not matter.
    """
    known = [bus.name for bus in plan.buses]
    carried = {}
    for name, wire in config.buses.items():
        listed = tuple(bus.lower() for bus in wire.buses)
        if not listed and len(known) == len(config.buses) == 1:
            listed = (known[0],)
        elif not listed and (name in known or name not in config.sending_buses):
            listed = (name,)
        for bus in listed:
            if bus not in known:
                raise ValueError(f"buses.{name}: {plan.name} has no {bus}; {suggest(bus, known)}")
        carried[name] = listed
    for frame in plan.frames:
        if not any(frame.bus in listed for listed in carried.values()):
            raise ValueError(f"buses: no wire carries {frame.bus}; add [buses.{frame.bus}]")
    return carried


def check_wiring(config: Config, plan: Plan) -> None:
    """Raises ValueError for a service that could not warn, or that could disturb the car."""
    if not (config.outputs.can_warn or config.shadow):
        raise ValueError(
            "outputs: there are none, so nobody would be warned; "
            "add one, or set shadow = true to run unheard"
        )
    sees = any(needed.issubset(plan.signals) for needed in _WAYS_TO_SEE)
    if config.tracker is None and plan.rules and not sees:
        raise ValueError(
            f"tracker: missing, and {plan.name} has no gaze on CAN either: a zone, or yaw and pitch"
        )
    carried = carried_buses(config, plan)
    for key, sender in config.senders.items():
        for frame in plan.frames:
            same_id = frame.id in sender.ids and frame.extended == sender.extended
            if same_id and frame.bus in carried[config.bus_of(sender)]:
                raise ValueError(f"{key}: id {frame.id:#x} is the car's {frame.name}")


def installation_for(config: Config, plan: Plan) -> Installation:
    """With the vehicle's timeouts, where the config states none."""
    timeouts_s = plan.timeouts_s | config.installation.timeouts_s
    return replace(config.installation, timeouts_s=timeouts_s)


def first_status_key(config: Config) -> int:
    status = config.outputs.status
    assert status is not None
    return status.id | (EXTENDED if status.extended else 0)
