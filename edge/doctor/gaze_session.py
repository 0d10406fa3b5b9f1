"""Takes a parked driver through the targets, and keeps what the tracker saw."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cython_core.samples import SampleBuffer, Signal, Zone
from edge.config import Config
from edge.doctor.gaze_fit import MIRRORS, GazeFit, Looks, UnusableLooksError
from edge.doctor.listener import Listener
from firmware_bridge.files import atomic_write
from firmware_bridge.settings import read_toml, to_table, to_toml
from firmware_bridge.streams import SAMPLE, Samples, joined
from firmware_bridge.tables.writer import write_table
from firmware_bridge.trackers.axes import Axes
from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.settings import TrackerSettings

# Target: what the driver is told to look at, and its zone.
TARGETS = {
    "road": ("the road, far ahead", Zone.ROAD),
    **{name: (f"the {name.replace('_', ' ')}", Zone.MIRROR) for name in MIRRORS},
    "cluster": ("the speedometer", Zone.CLUSTER),
    "lap": ("your lap, as at a phone", Zone.CABIN),
    "road_again": ("the road again", Zone.ROAD),
}
_PARKED_MPS = 0.5
# Gaze on CAN is already in the car's axes, as if from a tracker with nothing to adjust.
_AS_GIVEN = TrackerSettings("hatire", serial=Path())

Frames = dict[str, list[tuple[int, TrackerFrame]]]


def collect_frames(
    listener: Listener, config: Config, hold_s: float, prompt: Callable[[str], None]
) -> Frames:
    """Each target gets half of `hold_s` for the gaze to settle, and half to be measured."""
    _listen_parked(listener, 0.5, [])
    if listener.tracker_problem:
        raise UnusableLooksError(f"the tracker is down: {listener.tracker_problem}")
    frames: Frames = {}
    for number, (target, (words, _)) in enumerate(TARGETS.items(), start=1):
        prompt(f"{number}/{len(TARGETS)} Look at {words}, until the next prompt.")
        _listen_parked(listener, hold_s / 2, [])
        frames[target] = []
        samples = _listen_parked(listener, hold_s / 2, frames[target])
        if config.tracker is None:
            frames[target] = _frames_on_can(samples)
    prompt("Done.")
    return frames


def looks_of(frames: Frames) -> Looks:
    width = len(TrackerFrame._fields)
    return {
        target: np.array([frame for _, frame in seen], float).reshape(-1, width)
        for target, seen in frames.items()
    }


def write_labels(path: Path, frames: Frames, config: Config, fit: GazeFit) -> None:
    """A signal table of the gaze in the car's axes, with the zone that each prompt named."""
    settings = replace(config.tracker, **fit.tracker) if config.tracker else _AS_GIVEN
    axes = Axes(settings)
    buffer = SampleBuffer((len(axes.routes) + 1) * sum(map(len, frames.values())))
    for target, seen in frames.items():
        for time_ns, frame in seen:
            axes.add_frames([(time_ns, frame)], buffer)
            buffer.add(time_ns, Signal.GAZE_ZONE, TARGETS[target][1])
    samples = np.frombuffer(bytearray(buffer), SAMPLE)
    samples["time_ns"] -= samples["time_ns"][0]
    signals = [Signal(number) for number in np.unique(samples["signal"]).tolist()]
    with write_table(path, signals, permissions=0o600) as table:
        table.write(samples)


def write_config(source: Path, output: Path, fit: GazeFit) -> None:
    """The config at `source` with the fit in it. Its relative paths stay as they are."""
    table = read_toml(source)
    changes: dict[str, dict[str, Any]] = {
        "installation": {"driver_side": fit.driver_side, "zones": to_table(fit.zones)}
    }
    names = {name.lower(): name for name in table}
    if "tracker" in names:
        changes["tracker"] = fit.tracker
    for name, values in changes.items():
        given = table.pop(names.get(name, name), {})
        table[name] = {key.lower(): value for key, value in given.items()} | values
    with atomic_write(output, source.stat().st_mode & 0o777) as file:
        file.write(
            f"# With the gaze as `eyesup doctor --gaze` measured it.\n{to_toml(table)}".encode()
        )


def _listen_parked(
    listener: Listener, duration_s: float, frames: list[tuple[int, TrackerFrame]]
) -> Samples:
    samples = joined([chunk.samples for chunk in listener.listen(duration_s, frames)])
    if (np.abs(samples["value"][samples["signal"] == Signal.SPEED]) > _PARKED_MPS).any():
        raise UnusableLooksError("the car is moving; park first")
    return samples


def _frames_on_can(samples: Samples) -> list[tuple[int, TrackerFrame]]:
    fields = {signal: TrackerFrame._fields[field] for field, signal, _, _ in Axes(_AS_GIVEN).routes}
    frames: dict[int, dict[str, Any]] = {}
    for time_ns, value, signal in samples.tolist():
        if signal in fields:
            frames.setdefault(time_ns, {})[fields[signal]] = value
    return [(time_ns, TrackerFrame(**values)) for time_ns, values in frames.items()]
