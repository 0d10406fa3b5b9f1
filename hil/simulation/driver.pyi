from hil.simulation.noise import Noise
from hil.simulation.world import World

class Driver:
    def __init__(self, world: World, noise: Noise) -> None: ...
