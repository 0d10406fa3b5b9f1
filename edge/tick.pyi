from collections.abc import Mapping
from typing import Any, Self, final

from numpy.typing import NDArray
from typing_extensions import Buffer

from cython_core.controller import Controller
from cython_core.gaze_model import GazeModel
from cython_core.risk_model import RiskModel
from cython_core.samples import Signal
from cython_core.tables import Tables
from edge.decision import Decision
from edge.monitor import PolicySettings

TICK_NS: int

@final
class Monitor:
    def __new__(
        cls,
        tables: Tables,
        gaze_model: GazeModel,
        risk_model: RiskModel,
        policy_settings: PolicySettings,
        timeouts_s: Mapping[Signal, float],
        learn_straight_ahead: bool,
        supervisor: Controller | None,
    ) -> Self: ...
    @property
    def tables(self) -> Tables: ...
    def reset(self) -> None: ...
    def invalid_counts(self) -> dict[Signal, int]: ...
    def tick(self, now_ns: int, samples: Buffer | NDArray[Any]) -> Decision: ...
    def run(
        self, samples: Buffer | NDArray[Any], first_tick_ns: int, decisions: Buffer | NDArray[Any]
    ) -> int: ...
