"""Whether the car is known to stand still."""

import math
import struct

from cython_core.samples import SampleBuffer, Signal
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError

STILL_MPS = 0.5 / 3.6
SETTLING_NS = 500_000_000
# Whatever timeout a vehicle file gives the speed.
FRESH_NS = 1_500_000_000

_PLAINLY_MOVING_MPS = 2.0
_SAMPLE = struct.Struct("<qdq")
_SPEED = int(Signal.SPEED)


class Standstill:
    """Judges by the samples. The tick's estimate lags, and on a slope its accelerometer moves it.

    `now_mps` is this tick's highest speed, or NaN if it brought none.
    """

    def __init__(self) -> None:
        self.now_mps = math.nan
        self.known = self.moving = False
        self._fresh_until_ns = self._moving_until_ns = -math.inf

    def update(self, now_ns: int, samples: SampleBuffer, estimate_mps: float) -> None:
        if estimate_mps > _PLAINLY_MOVING_MPS:
            speeds = [estimate_mps]
        else:
            records = _SAMPLE.iter_unpack(samples)
            speeds = [abs(value) for _, value, signal in records if signal == _SPEED]
        self.now_mps = max((speed for speed in speeds if not math.isnan(speed)), default=math.nan)
        if speeds:
            self._fresh_until_ns = -math.inf if math.isnan(speeds[-1]) else now_ns + FRESH_NS
        if self.now_mps > STILL_MPS:
            self._moving_until_ns = math.inf
        elif self.now_mps <= STILL_MPS and self._moving_until_ns == math.inf:
            self._moving_until_ns = now_ns + SETTLING_NS
        self.known = now_ns < self._fresh_until_ns and not math.isnan(estimate_mps)
        self.moving = self.known and now_ns < self._moving_until_ns

    @property
    def standing(self) -> bool:
        return self.known and not self.moving

    def require(self) -> None:
        if self.moving:
            raise RefusedError(Refusal.CAR_MOVING, "the car is moving")
        if not self.known:
            reason = "the board has no speed, so the car is not known to stand still"
            raise RefusedError(Refusal.SPEED_UNKNOWN, reason)
