from typing import final

from cython_core.parameters import ModelParameters
from hil.simulation.driver import Driver
from hil.simulation.noise import Noise
from hil.simulation.world import World

@final
class ModelDriver(Driver):
    def __init__(self, world: World, noise: Noise, parameters: ModelParameters) -> None: ...
