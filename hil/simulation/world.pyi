from typing import final

from hil.simulation.noise import Noise
from hil.simulation.settings import Traffic

@final
class World:
    def __init__(
        self,
        traffic: Traffic,
        steer_gain: float,
        understeers: bool,
        road_noise: Noise,
        traffic_noise: Noise,
    ) -> None: ...
