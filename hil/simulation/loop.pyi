from typing import Any, final

from numpy.typing import NDArray

from edge.monitor import Monitor
from hil.simulation.instruments import Instruments

TRUTH_FIELDS: list[tuple[str, str]]
MOST_SAMPLES_PER_TICK: int

@final
class Loop:
    def __init__(self, instruments: Instruments, monitor: Monitor | None, heard: bool) -> None: ...
    def run(
        self, truth: NDArray[Any], decisions: NDArray[Any], samples: NDArray[Any], intervention: int
    ) -> int: ...
