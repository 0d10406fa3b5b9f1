"""What a config with a store says by itself, for while no bundle can run."""

from edge.config import Config
from firmware_bridge.canbus.plan import Bus, Plan


def fallback_plan(config: Config) -> Plan:
    """The config's own vehicle, or else a plan that decodes nothing."""
    if config.vehicle is not None or config.plan is not None:
        return config.load_plan()
    names = {bus.lower() for name, wire in config.buses.items() for bus in wire.buses or [name]}
    return Plan("no vehicle", (), (), tuple(map(Bus, sorted(names))))
