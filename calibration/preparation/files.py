"""Reading a study's files into tracks, each file on its own core."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from calibration.gaze_fit import labelled_frames
from calibration.preparation.runs import true_runs
from calibration.preparation.tracks import Grid, Track, resample, split_at_pauses
from calibration.workers import Workers
from cython_core.arrays import Floats
from cython_core.planner import STEP_S
from cython_core.samples import Signal, Zone
from edge.drives import Chunk, Drive, Reading, read_drives, signals_in
from edge.monitor import Installation, Monitor, create_monitor
from edge.profile import Profile
from edge.replay import Decisions, replay_drive
from firmware_bridge.errors import InputError
from firmware_bridge.streams import Samples

_DIRECTIONS = [Signal.GAZE_YAW, Signal.HEAD_YAW]
_GAZE = {Signal.GAZE_ZONE, *_DIRECTIONS}
_SLOWEST_PERIOD_S = 2.0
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
        groups = group_into_drives(paths, self.reading)
        large = sum(path.stat().st_size for path in paths) > _WORTH_A_PROCESS_BYTES
        whole = Recorded()
        for part in workers.map(self._read_batch, workers.batches(groups, 4), holds_gil=large):
            for name, values in vars(part).items():
                getattr(whole, name).extend(values)
        if not whole.tracks:
            raise InputError(f"nothing can be fitted: {'; '.join(whole.notes[:2])}")
        return whole

    def _read_batch(self, groups: Sequence[list[Path]]) -> Recorded:
        result = Recorded()
        monitor = cache(lambda: create_monitor(self.profile, installation=self.installation))
        for paths in groups:
            reading, source = replace(self.reading, displays=[], notes=[], logs=[]), str(paths[0])
            for name, samples in _parts(paths, reading):
                grid, zones = Grid(samples), None
                if Signal.GAZE_ZONE not in grid and any(signal in grid for signal in _DIRECTIONS):
                    zones = _zones(replay_samples(monitor(), samples))
                track = resample(grid, name, source, reading.displays, self.as_given, zones)
                result.tracks.append(track)
                result.labelled.append(labelled_frames(grid))
                result.samples += [samples] * self.keep_samples
            result.notes += reading.notes
        return result


def _parts(paths: Sequence[Path], reading: Reading) -> Iterator[tuple[str, Samples]]:
    """Each clip between its pauses, with a name."""
    for drive in read_drives(paths, reading):
        name = f"{paths[0]}, clip {drive.clip}" if drive.clip else str(paths[0])
        samples = drive.samples()
        gaps_ns = np.diff(samples["time_ns"])
        if not gaps_ns.any():
            reading.note(f"{name}: left out, as it holds no samples at two different times")
            continue
        if (period_s := np.median(gaps_ns[gaps_ns > 0]) / 1e9) > _SLOWEST_PERIOD_S:
            reading.note(f"{name}: left out, as its samples are {period_s:g} s apart")
            continue
        parts = split_at_pauses(samples)
        for number, part in enumerate(parts, 1):
            yield f"{name}, part {number}" if len(parts) > 1 else name, part


def replay_samples(monitor: Monitor, samples: Samples) -> Decisions:
    first_ns, last_ns = samples["time_ns"][[0, -1]].tolist()
    drive = Drive("", iter([Chunk(samples, first_ns, last_ns)]))
    return np.concatenate(list(replay_drive(monitor, drive)))


def group_into_drives(paths: Sequence[Path], reading: Reading) -> list[list[Path]]:
    """Each file is a drive, but one with no speed joins the file that has the speed and no gaze.

    Where there are several of those, it joins the one whose name starts alike, up to a dot.
    """
    for path, times in Counter(path.resolve() for path in paths).items():
        if times > 1:
            raise InputError(f"{path}: is given twice")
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
