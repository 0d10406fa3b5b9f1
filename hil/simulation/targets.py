"""Where a simulated driver can look, from the left-hand seat of a mid-size car."""

from enum import IntEnum
from typing import NamedTuple

from cython_core.samples import Zone


class Target(IntEnum):
    """Those from CLUSTER on are the 14 points of the EU 2023/2590 spot check."""

    ROAD = 0
    EYES_SHUT = 1
    LEFT_MIRROR = 2
    REAR_MIRROR = 3
    RIGHT_MIRROR = 4
    LEFT_WINDOW = 5
    RIGHT_WINDOW = 6
    CLUSTER = 7
    LEFT_KNEE = 8
    RIGHT_KNEE = 9
    LAP = 10
    PASSENGER_FOOTWELL = 11
    PASSENGER_SEAT = 12
    GLOVE_BOX = 13
    LEFT_VENT = 14
    RIGHT_VENT = 15
    WHEEL_BUTTONS = 16
    GEAR_LEVER = 17
    CLIMATE_CONTROLS = 18
    INFOTAINMENT = 19
    CENTRE_CONSOLE = 20


class Place(NamedTuple):
    """Left and up are positive."""

    yaw_deg: float
    pitch_deg: float
    zone: Zone


PLACES = {
    Target.ROAD: Place(0, 0, Zone.ROAD),
    Target.EYES_SHUT: Place(0, 0, Zone.CLOSED),
    Target.LEFT_MIRROR: Place(45, -8, Zone.MIRROR),
    Target.REAR_MIRROR: Place(-35, 12, Zone.MIRROR),
    Target.RIGHT_MIRROR: Place(-62, -6, Zone.MIRROR),
    Target.LEFT_WINDOW: Place(80, 0, Zone.WINDOW),
    Target.RIGHT_WINDOW: Place(-85, 0, Zone.WINDOW),
    Target.CLUSTER: Place(0, -22, Zone.CLUSTER),
    Target.LEFT_KNEE: Place(14, -50, Zone.CABIN),
    Target.RIGHT_KNEE: Place(-14, -50, Zone.CABIN),
    Target.LAP: Place(0, -62, Zone.CABIN),
    Target.PASSENGER_FOOTWELL: Place(-42, -46, Zone.CABIN),
    Target.PASSENGER_SEAT: Place(-54, -52, Zone.CABIN),
    Target.GLOVE_BOX: Place(-48, -34, Zone.CABIN),
    Target.LEFT_VENT: Place(27, -31, Zone.CABIN),
    Target.RIGHT_VENT: Place(-24, -31, Zone.CABIN),
    Target.WHEEL_BUTTONS: Place(-10, -36, Zone.CABIN),
    Target.GEAR_LEVER: Place(-38, -55, Zone.CABIN),
    Target.CLIMATE_CONTROLS: Place(-33, -42, Zone.CABIN),
    Target.INFOTAINMENT: Place(-33, -31, Zone.CABIN),
    Target.CENTRE_CONSOLE: Place(-50, -62, Zone.CABIN),
}
