from collections.abc import Sequence
from typing import Self, final

from edge.monitor import Monitor, PolicySettings
from edge.replay import Decisions
from firmware_bridge.streams import Samples

@final
class Panel:
    def __new__(cls, monitor: Monitor, policies: Sequence[PolicySettings]) -> Self: ...
    @property
    def warned(self) -> bytearray: ...
    def reset(self) -> None: ...
    def run(self, samples: Samples, first_tick_ns: int, decisions: Decisions) -> int: ...
