"""Sets up the tick for a profile, a policy and a car."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal

from cython_core.controller import Controller
from cython_core.gaze_model import GazeZones
from cython_core.samples import Signal
from cython_core.tables import Tables
from edge.profile import Profile
from edge.tick import TICK_NS, Monitor
from firmware_bridge.errors import InputError, suggest

__all__ = ["TICK_NS", "Installation", "Monitor", "Policy", "build_tables", "create_monitor"]

LONGEST_TIMEOUT_S = 3600.0
# The two seconds of `eor` and `attend`.
TIMER_TICKS = 50


class Policy(Enum):
    """The values are those of `Rule` in policy.pxd."""

    DEFAULT = 0
    AGB = 1
    EOR = 2
    ATTEND = 3


@dataclass(frozen=True)
class PolicySettings:
    """As the struct in policy.pxd."""

    rule: int
    timer_ticks: int
    warning_index: float
    lane_chance: float
    headway_chance: float


def policy_settings(policy: Policy, profile: Profile) -> PolicySettings:
    risk = profile.risk
    return PolicySettings(
        policy.value, TIMER_TICKS, profile.warning.index, risk.lane_chance, risk.headway_chance
    )


@dataclass(frozen=True)
class Installation:
    """What belongs to one car rather than to a profile.

    `zones` are as measured in this car. Without them the profile's apply, mirrored for a driver
    on the right. `display` picks one of the profile's displays for the sensing off the road.
    """

    driver_side: Literal["left", "right"] = "left"
    learn_straight_ahead: bool = True
    timeouts_s: dict[Signal, float] = field(default_factory=dict)
    zones: GazeZones | None = None
    display: str | None = None

    def __post_init__(self) -> None:
        for signal, timeout_s in self.timeouts_s.items():
            if not 0 < timeout_s <= LONGEST_TIMEOUT_S:
                raise ValueError(
                    f"the timeout of {signal.name.lower()} must be above 0 "
                    f"and at most {LONGEST_TIMEOUT_S:g} s"
                )


def build_tables(
    profile: Profile, installation: Installation = Installation(), stored: bytes | None = None
) -> Tables:
    """The solver's tables, built afresh or from the `bytes()` of the same call's earlier result."""
    display = installation.display
    if display is not None:
        if display not in profile.displays:
            known = suggest(display, profile.displays) if profile.displays else "it has none"
            raise InputError(f"display: {display!r} is not in the profile; {known}")
        profile = replace(profile, off_road_variance=profile.displays[display])
    return Tables(profile, profile.warning.index, stored)


def create_monitor(
    profile: Profile,
    policy: Policy = Policy.DEFAULT,
    installation: Installation = Installation(),
    tables: Tables | None = None,
) -> Monitor:
    """Monitors in one thread may share `tables`."""
    zones = installation.zones
    if zones is None:
        zones = profile.gaze.zones
        if installation.driver_side == "right":
            zones = zones.mirrored()
    return Monitor(
        tables or build_tables(profile, installation),
        replace(profile.gaze, zones=zones),
        profile.risk,
        policy_settings(policy, profile),
        installation.timeouts_s,
        installation.learn_straight_ahead,
        Controller(profile.supervisor) if profile.supervisor else None,
    )
