from typing import final

from numpy.random import SeedSequence

@final
class Noise:
    def __init__(self, seed: SeedSequence) -> None: ...
