"""Whether the tick can use the gaze that arrives, found by running it."""

from collections.abc import Iterator, Mapping

import numpy as np

from cython_core.samples import Signal, Zone
from edge.doctor.findings import Finding
from edge.drives import Chunk, Drive
from edge.monitor import Installation, create_monitor
from edge.profile import load_profile
from edge.replay import replay_drive

_LEAST_TICKS = 125
_DRIVING_MPS = 20 / 3.6
# A busy side task takes the gaze for up to three quarters of the time.
_MOST_AWAY_SHARE = 0.8


class SightCheck:
    def __init__(self, timeouts_s: Mapping[Signal, float]) -> None:
        installation = Installation(timeouts_s=dict(timeouts_s))
        self._monitor = create_monitor(load_profile(), installation=installation)
        self._ticks = self._unknown_ticks = self._driving_ticks = self._away_ticks = 0

    def add_drive(self, chunks: Iterator[Chunk]) -> None:
        for decisions in replay_drive(self._monitor, Drive("", chunks)):
            known = decisions["zone"] != Zone.UNKNOWN
            driving = known & (decisions["speed_mps"] >= _DRIVING_MPS)
            self._ticks += len(decisions)
            self._unknown_ticks += int(np.count_nonzero(~known))
            self._driving_ticks += int(np.count_nonzero(driving))
            self._away_ticks += int(np.count_nonzero(driving & (decisions["zone"] != Zone.ROAD)))

    def findings(self) -> Iterator[Finding]:
        if self._ticks >= _LEAST_TICKS and (share := self._unknown_ticks / self._ticks) > 0.5:
            text = (
                f"the gaze is unusable for {share:.0%} of the time; it needs a known zone, or yaw "
                "and pitch that move and have a quality above 0.1"
            )
            yield Finding("problem", "gaze", (), text)
        share = self._away_ticks / max(self._driving_ticks, 1)
        if self._driving_ticks >= 4 * _LEAST_TICKS and share > _MOST_AWAY_SHARE:
            text = (
                f"the gaze is off the road for {share:.0%} of the driving; are degrees taken for "
                "radians, or is the tracker's zero far from straight ahead? See doctor --gaze"
            )
            yield Finding("problem", "gaze", (), text)
