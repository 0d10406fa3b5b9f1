"""Reading a study's files into tracks, each file on its own core."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from calibration.gaze_fit import labelled_frames
from calibration.preparation.runs import true_runs
from calibration.preparation.tracks import Samples, Track, resample, split_at_pauses
from calibration.workers import Workers
from cython_core.arrays import Floats
from cython_core.planner import STEP_S
from cython_core.samples import Signal, Zone
from edge.drives import Chunk, Drive, Reading, read_drives, signals_in
from edge.monitor import Installation, Monitor, create_monitor
from edge.profile import Profile
from edge.replay import Decisions, replay_drive
from firmware_bridge.errors import InputError

_DIRECTIONS = [Signal.GAZE_YAW, Signal.HEAD_YAW]
_GAZE = {Signal.GAZE_ZONE, *_DIRECTIONS}
# Starting a process takes as long as reading this much.
_WORTH_A_PROCESS_BYTES = 20_000_000


@dataclass
class Recorded:
    tracks: list[Track] = field(default_factory=list)
    labelled: list[Floats] = field(default_factory=list)
    """For each track, the tracker's frames that also have a zone."""
    samples: list[Samples] = field(default_factory=list)
    """Each track's, where asked for."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reader:
    """`profile` and `installation` classify the gaze of drives that have no zones."""

    reading: Reading
    profile: Profile
    installation: Installation
    as_given: bool = False
    keep_samples: bool = False

    def read(self, paths: Sequence[Path], workers: Workers) -> Recorded:
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("a file is given twice")
        groups = group_into_drives(paths, self.reading)
        count = min(len(groups), 4 * workers.count)
        batches = [
            groups[i * len(groups) // count : (i + 1) * len(groups) // count] for i in range(count)
        ]
        large = sum(path.stat().st_size for path in paths) > _WORTH_A_PROCESS_BYTES
        whole = Recorded()
        for part in workers.map(self._read_batch, batches, holds_gil=large):
            for name, values in vars(part).items():
                getattr(whole, name).extend(values)
        if not whole.tracks:
            raise InputError(f"{paths[0]}: holds no samples")
        return whole

    def _read_batch(self, groups: list[list[Path]]) -> Recorded:
        result, monitor = Recorded(), None
        for paths in groups:
            reading = replace(self.reading, displays=[], notes=[], logs=[])
            for drive in read_drives(paths, reading):
                parts = list(split_at_pauses(drive.samples()))
                for number, samples in enumerate(parts, 1):
                    classified = None
                    if _needs_classifying(samples):
                        monitor = monitor or create_monitor(
                            self.profile, installation=self.installation
                        )
                        classified = _zones(replay_samples(monitor, samples))
                    name = ", ".join(
                        [str(paths[0])]
                        + [f"clip {drive.clip}"] * bool(drive.clip)
                        + [f"part {number}"] * (len(parts) > 1)
                    )
                    result.tracks.append(
                        resample(
                            samples,
                            name,
                            str(paths[0]),
                            reading.displays,
                            self.as_given,
                            classified,
                        )
                    )
                    result.labelled.append(labelled_frames(samples))
                    result.samples += [samples] * self.keep_samples
            result.notes += reading.notes
        return result


def replay_samples(monitor: Monitor, samples: Samples) -> Decisions:
    first_ns, last_ns = samples["time_ns"][[0, -1]].tolist()
    drive = Drive("", iter([Chunk(samples, first_ns, last_ns)]))
    return np.concatenate(list(replay_drive(monitor, drive)))


def group_into_drives(paths: Sequence[Path], reading: Reading) -> list[list[Path]]:
    """Each file is a drive, but one with no speed joins the file that has the speed and no gaze.

    Where there are several of those, it joins the one whose name starts alike, up to a dot.
    """
    signals = {path: set(signals_in(path, reading)) for path in paths}
    cars = [path for path in paths if Signal.SPEED in signals[path] and not signals[path] & _GAZE]
    by_stem = {_stem(path): path for path in cars}
    groups: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(paths, key=lambda path: Signal.SPEED not in signals[path]):
        car = cars[0] if len(cars) == 1 else by_stem.get(_stem(path), path)
        groups[path if Signal.SPEED in signals[path] else car].append(path)
    return list(groups.values())


def _stem(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] or path.name)


def _needs_classifying(samples: Samples) -> bool:
    signals = samples["signal"]
    return not (signals == Signal.GAZE_ZONE).any() and bool(np.isin(signals, _DIRECTIONS).any())


def _zones(decisions: Decisions) -> Floats:
    """The tick's zones, with each glance dated back to when the tick then judged it to begin."""
    zones = decisions["zone"].astype(float)
    for glance in true_runs(decisions["glance_s"] > 0):
        late = round(float(decisions["glance_s"][glance.start]) / STEP_S) - 1
        first = max(glance.start - late, 1)
        while first < glance.start and (zones[first - 1 : glance.start] != Zone.ROAD).any():
            first += 1
        zones[first : glance.start] = zones[glance.start]
    return zones
