"""What can be chosen of a simulated drive: road, driver, sensors and script."""

import random
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from statistics import NormalDist
from typing import Literal

from cython_core.limits import require_within
from cython_core.samples import Signal
from hil.simulation.targets import Target

LONGEST_DRIVE_S = 1000 * 3600
FASTEST_KMH = 250
# Drowsiness is an S-curve of a normal variable: under 0.2 a third of the time, and over 0.8.
DROWSINESS_STEEPNESS = 2.0


class Road(Enum):
    """Cruising speeds in km/h, from lowest to highest."""

    TOWN = (30, 55)
    RURAL = (60, 100)
    MOTORWAY = (100, 130)
    MIXED = (30, 130)


@dataclass(frozen=True)
class Traffic:
    """The road and what is on it. `speeds_kmh` holds (time in s, speed) points to follow."""

    road: Road = Road.MIXED
    speeds_kmh: tuple[tuple[float, float], ...] = ()
    curves: bool = True
    lead_vehicle: bool = True
    lane_changes: bool = True

    def __post_init__(self) -> None:
        for at_s, speed_kmh in self.speeds_kmh:
            if not (0 <= at_s <= LONGEST_DRIVE_S and 0 <= speed_kmh <= FASTEST_KMH):
                raise ValueError(f"speeds_kmh needs times from 0 s, and 0 to {FASTEST_KMH} km/h")
        if any(later <= earlier for (earlier, _), (later, _) in pairwise(self.speeds_kmh)):
            raise ValueError("the times in speeds_kmh must rise")


@dataclass(frozen=True)
class Habits:
    """The independent driver. `heed` scales the chance of responding to a warning.

    With `drowsiness`, from 0 (wide awake) to 1, the driver starts so and drifts over minutes.
    """

    tasks_per_hour: float = 20
    glance_median_s: float = 0.8
    reaction_s: float = 0.28
    heed: float = 1
    drowsiness: float | None = None

    def __post_init__(self) -> None:
        require_within(self, 0, 3600, "tasks_per_hour")
        require_within(self, 0.1, 10, "glance_median_s")
        require_within(self, 0.04, 0.5, "reaction_s")
        require_within(self, 0, 1, "heed")
        if self.drowsiness is not None:
            require_within(self, 0, 1, "drowsiness")


def draw_habits(seed: int, stratum: int = 0, strata: int = 1) -> Habits:
    """One of an assumed population of drivers who are busy with side tasks half of the time.

    `strata` cuts the population into equal parts by length of glances, the shortest first.
    """
    chance = random.Random(seed)
    return Habits(
        tasks_per_hour=chance.uniform(100, 140),
        glance_median_s=0.4 * 4 ** ((stratum + chance.random()) / strata),
        reaction_s=chance.uniform(0.2, 0.36),
        heed=chance.uniform(0.7, 1),
        drowsiness=NormalDist().cdf(chance.gauss(0, DROWSINESS_STEEPNESS)),
    )


@dataclass(frozen=True)
class Glance:
    """A scripted look. An owl turns the head; a lizard moves only the eyes."""

    at_s: float
    for_s: float
    target: Target = Target.LAP
    mover: Literal["owl", "lizard"] = "owl"

    def __post_init__(self) -> None:
        require_within(self, 0, LONGEST_DRIVE_S, "at_s")
        require_within(self, 0.04, 3600, "for_s")


@dataclass(frozen=True)
class Sensors:
    """What the car measures. `noise` scales all measurement noise; 0 also stops the blinks.

    An `eye` tracker gives gaze, head and eyelids; `head` only the head; `zone` classified gaze.
    In a share `interventions` of the seconds, the tick is told to arm a stage drawn at random.
    """

    tracker: Literal["eye", "head", "zone"] = "eye"
    tracker_hz: float = 60
    lane_camera: bool = True
    heart_rate: bool = False
    display: int | None = None
    noise: float = 1
    interventions: float = 0

    def __post_init__(self) -> None:
        require_within(self, 5, 120, "tracker_hz")
        require_within(self, 0, 10, "noise")
        require_within(self, 0, 1, "interventions")
        if self.display is not None:
            require_within(self, 0, 255, "display")

    def signals(self) -> list[Signal]:
        """The columns that a table of such a drive needs."""
        groups = [
            (True, "SPEED ACCELERATION YAW_RATE STEERING_ANGLE STEERING_RATE INDICATOR BRAKE"),
            (self.lane_camera, "LANE_OFFSET LATERAL_SPEED LANE_HEADING LANE_CURVATURE LANE_WIDTH"),
            (True, "LEAD_DISTANCE LEAD_RELATIVE_SPEED"),
            (self.tracker == "eye", "GAZE_YAW GAZE_PITCH GAZE_QUALITY EYE_CLOSURE"),
            (self.tracker != "zone", "HEAD_YAW HEAD_PITCH"),
            (self.tracker == "zone", "GAZE_ZONE"),
            (self.display is not None, "DISPLAY"),
            (self.heart_rate, "HEART_RATE HEART_RATE_VARIABILITY"),
            (True, "WARNING_ACTIVE"),
            (self.interventions > 0, "INTERVENTION"),
        ]
        return [Signal[name] for fitted, names in groups if fitted for name in names.split()]
