from collections.abc import Sequence
from typing import Self, final

from cython_core.samples import SampleBuffer
from firmware_bridge.canbus.plan import Plan

ALL_BUSES: int
COUNT_NAMES: tuple[str, ...]

@final
class Decoder:
    def __new__(cls, plan: Plan) -> Self: ...
    @property
    def plan(self) -> Plan: ...
    @property
    def other_frames(self) -> int: ...
    def bus_mask(self, names: Sequence[str]) -> int: ...
    def decode(
        self,
        time_ns: int,
        key: int,
        data: bytes | bytearray,
        samples: SampleBuffer,
        buses: int = ...,
    ) -> None: ...
    def frame_counts(self) -> list[dict[str, int]]: ...
    def counts(self) -> dict[str, int]: ...
