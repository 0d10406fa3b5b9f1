from typing import final

from hil.simulation.driver import Driver
from hil.simulation.noise import Noise
from hil.simulation.settings import Sensors
from hil.simulation.world import World

@final
class Instruments:
    def __init__(self, world: World, driver: Driver, noise: Noise, sensors: Sensors) -> None: ...
