"""The firefighter robot (after Drougard and others, 2017) and its simulated operator.

Nine trees catch fire at random. The robot needs charge and water, and breaks down when its battery
is flat or it overheats. Alone it is careful and slow. An operator drives faster, but cannot then
fill the ground tank. Every rate here is an assumption. Many missions run at once, as arrays.
"""

import numpy as np
from numpy.typing import NDArray

from cython_core.arrays import Flags, Floats

TREES = np.array([complex(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
CHARGER, TANK = complex(-0.5, -0.5), complex(0.5, 0.5)
LOW_BATTERY, HOT, FULL_SHOTS, LOW_TANK_SHOTS = 0.3, 0.6, 5, 5

_IGNITES = 0.02
_AUTONOMOUS_PACE = 0.3


class Operators:
    """People whose state is continuous, and who differ from each other.

    Fatigue builds at the controls and makes the mind wander. Stress comes of fires and alarms, and
    brings on tunnelling: a brisk chase after fires, blind to every gauge.
    """

    def __init__(self, count: int, random: np.random.Generator) -> None:
        self._random = random
        self._pace = random.uniform(0.6, 1.2, count)
        self._tires = random.lognormal(np.log(0.03), 0.4, count)
        self._nerves = random.lognormal(0, 0.4, count)
        self._fatigue, self._stress = np.zeros((2, count))
        self.wandering, self.tunnelled = np.zeros((2, count), bool)

    def live(self, manual: Flags, alarm: Flags, fires: NDArray[np.intp]) -> None:
        luck = self._random.random((2, len(manual)))
        self._fatigue += np.where(manual, self._tires * (1 - self._fatigue), -0.08 * self._fatigue)
        self._stress += 0.1 * (self._nerves * (0.1 * fires * manual + 0.8 * alarm) - self._stress)
        wakes = np.where(manual, 0.02, 0.1) + 0.1 * alarm
        recovers = np.where(manual, 0.03, 0.15) + 0.25 * alarm
        self.wandering = np.where(
            self.wandering, luck[0] > wakes, luck[0] < 0.12 * self._fatigue**2
        )
        self.tunnelled = ~self.wandering & np.where(
            self.tunnelled, luck[1] > recovers, luck[1] < 0.25 * self._stress**2
        )

    def work(self) -> Floats:
        """How much each gets done in this step, where 1 is a good operator's usual."""
        luck = self._random.random(len(self._pace))
        at_it = luck < np.where(self.wandering, 0.3, 0.8)
        return np.asarray(at_it * self._pace * np.where(self.wandering, 0.5, 1))

    def physiology(self) -> tuple[Flags, Floats]:
        """Whether the gaze stood still, and the heart rate above rest in beats a minute."""
        count = len(self._pace)
        stares = self._random.random(count) < 0.2 + 0.55 * self.tunnelled + 0.3 * self.wandering
        rise_bpm = 8 * self._stress + 5 * self.tunnelled - 5 * self.wandering
        return stares, rise_bpm + self._random.normal(0, 4, count)


class Missions:
    """`keys` is how many key presses and clicks the operator made in the last step."""

    def __init__(self, count: int, random: np.random.Generator) -> None:
        self._random = random
        self.operators = Operators(count, random)
        self.burning = np.zeros((count, len(TREES)), bool)
        self._place = np.full(count, CHARGER)
        self.battery, self.heat = np.ones(count), np.zeros(count)
        self.shots, self.tank_shots = np.full(count, FULL_SHOTS), np.full(count, 10.0)
        self.broken, self._charging = np.zeros((2, count), bool)
        self.keys = np.zeros(count, int)

    def advance(self, manual: Flags, alarm: Flags) -> None:
        random, operators = self._random, self.operators
        operators.live(manual, alarm, self.burning.sum(1))
        work = operators.work()
        self.keys = np.floor(3 * work + 2.5 * random.random(len(work))).astype(int)
        self._move(
            np.where(manual, work, _AUTONOMOUS_PACE) * ~self.broken,
            careful=~(manual & operators.tunnelled),
        )
        self.tank_shots = np.minimum(0.99 * self.tank_shots + 1.2 * work * ~manual, 20)
        self.burning |= random.random(self.burning.shape) < _IGNITES
        self.broken |= (self.battery <= 0) | (self.heat >= 1)

    def _move(self, pace: Floats, careful: Flags) -> None:
        """The careful charge in time, and wait to cool before they go near a fire."""
        distances = np.where(self.burning, np.abs(TREES - self._place[:, None]), np.inf)
        tree, any_fire = distances.argmin(1), self.burning.any(1)
        self._charging = careful & (self.battery < np.where(self._charging, 0.9, LOW_BATTERY))
        thirsty = ~self._charging & (self.shots == 0)
        fighting = ~self._charging & ~thirsty & any_fire & ~(careful & (self.heat > HOT))
        goal = np.select(
            [self._charging, thirsty, fighting], [CHARGER, TANK, TREES[tree]], self._place
        )
        way = goal - self._place
        arrived = (np.abs(way) <= pace + 1e-9) & ~self.broken
        self._place = np.where(arrived, goal, self._place + way * pace / (np.abs(way) + 1e-9))

        shoots = arrived & fighting
        self.burning[shoots, tree[shoots]] = False
        drawn = np.minimum(FULL_SHOTS, self.tank_shots).astype(int) * (arrived & thirsty)
        self.shots += drawn - shoots
        self.tank_shots -= drawn
        self.battery = np.minimum(self.battery - 0.015 + 0.3 * (arrived & self._charging), 1)
        self.heat = 0.9 * self.heat + 0.22 * shoots
