from collections.abc import Iterable
from typing import final

from hil.simulation.driver import Driver
from hil.simulation.noise import Noise
from hil.simulation.settings import Glance, Habits
from hil.simulation.world import World

class TwoPointDriver(Driver):
    def __init__(self, world: World, noise: Noise, reaction_s: float) -> None: ...

@final
class ScriptedDriver(TwoPointDriver):
    def __init__(self, world: World, noise: Noise, glances: Iterable[Glance]) -> None: ...

@final
class IndependentDriver(TwoPointDriver):
    def __init__(
        self, world: World, noise: Noise, body: Noise, habits: Habits, changes_lanes: bool
    ) -> None: ...
