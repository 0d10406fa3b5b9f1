"""A drive as it happens, in the terminal."""

import math
import os
import shutil
from typing import Any, TextIO

from cython_core.samples import Zone
from edge.decision import Cause, Stage, fault_names
from hil.observer import Observer

_BAR_CELLS, _CELL_S = 20, 0.2
_COLOURS = {Stage.VISUAL: "\x1b[33m", Stage.CHIME: "\x1b[1;33m", Stage.URGENT: "\x1b[1;31m"}
_PLAIN, _CLEAR_LINE = "\x1b[0m", "\r\x1b[K"
_HEADER = f"{'time':>6}{'km/h':>6}  {'gaze':<8}{'glance':>7}{'threshold':>10}  {'':<20}  warning"
_PIPED_EVERY_S = 1.0


class Dashboard:
    """Keeps a line for each change. A terminal gets a live line too; a pipe, one line a second."""

    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._live = out.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = self._live and not os.environ.get("NO_COLOR")
        self._shown = 0
        self._state: tuple[int, ...] = ()
        self._faults = 0
        self._kept_s = -math.inf
        out.write(_HEADER + "\n")

    def show(self, now_s: float, observer: Observer) -> None:
        # The newest tick may still lack some of its frames.
        ticks = observer.ticks(self._shown)[:-1]
        self._shown += len(ticks)
        # Until the first samples reach it, the service rightly says that it has none.
        ticks = ticks[ticks["time_ns"] > 200_000_000]
        if not len(ticks):
            return
        text = _CLEAR_LINE * self._live
        for tick in ticks:
            time_s, faults = tick["time_ns"] / 1e9, int(tick["faults"])
            for name in fault_names(faults & ~self._faults):
                text += f"{time_s:6.1f}  the service notes: {name.replace('_', ' ')}\n"
            state = (tick["stage"], tick["zone"] == Zone.ROAD)
            if state != self._state or (not self._live and time_s >= self._kept_s + _PIPED_EVERY_S):
                text += self._line(tick) + "\n"
                self._kept_s = time_s
            self._state, self._faults = state, faults
        self._out.write(text + (self._line(ticks[-1]) if self._live else ""))
        self._out.flush()

    def _line(self, tick: Any) -> str:
        stage, glance_s, threshold_s = Stage(tick["stage"]), tick["glance_s"], tick["threshold_s"]
        bar = ["#" if (cell + 0.5) * _CELL_S < glance_s else "." for cell in range(_BAR_CELLS)]
        if threshold_s < (_BAR_CELLS - 0.5) * _CELL_S:
            bar[round(threshold_s / _CELL_S)] = "|"
        line = (
            f"{tick['time_ns'] / 1e9:6.1f}{_number(tick['speed_mps'] * 3.6, '.0f'):>6}  "
            f"{Zone(tick['zone']).name.lower():<8}{_number(glance_s, '.2f'):>7}"
            f"{_number(threshold_s, '.2f'):>10}  {''.join(bar)}"
        )
        if stage != Stage.SILENT:
            line += f"  {stage.name} {Cause(tick['cause']).name.lower().replace('_', ' ')}"
        if self._live:
            # A line that wraps cannot be rewritten.
            line = line[: shutil.get_terminal_size().columns - 1]
        return _COLOURS[stage] + line + _PLAIN if stage and self._coloured else line


def _number(value: float, style: str) -> str:
    return format(value, style) if math.isfinite(value) else "-"
