"""Turns drives into logs, by reading back what the car's own tick observed each second."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from calibration.preparation.files import group_into_drives
from calibration.supervisor.fitting import Log
from edge.decision import Fault
from edge.drives import Reading, read_drives
from edge.monitor import Monitor, Policy
from edge.recording.reader import NOTE_FIELDS, Setup, Ticks, is_recording
from edge.replay import DECISION, Decisions, replay_drive
from edge.sources import read_parts
from edge.supervisor.driving import DRIVING

_SHIFTS = 4 * np.arange(1 + len(DRIVING.variables), dtype=np.uint32)
_UNHEARD = 1 << Fault.MUTED | 1 << Fault.OUTPUT_FAILED


def read_logs(paths: Sequence[Path], reading: Reading, monitor: Monitor) -> list[Log]:
    """A log for each drive. `monitor` replays those that are not a recording alone."""
    logs: list[Log] = []
    for files in group_into_drives(paths, reading):
        if len(files) == 1 and is_recording(files[0]):
            found = list(_recorded_logs(files[0], reading))
        else:
            found = [log_of(replay_drive(monitor, drive)) for drive in read_drives(files, reading)]
        if not any(map(len, found)):
            reading.note(f"{files[0]}: has no second with known gaze and 20 km/h or more")
        logs += [log for log in found if len(log)]
    return logs


def log_of(stretches: Iterable[Decisions]) -> Log:
    """A step for each second in which the car moved and the gaze was known."""
    packed = [part["observation"][part["observation"] != 0] for part in stretches]
    steps = np.concatenate([np.zeros(0, np.uint32), *packed])
    return np.asarray(steps[:, None] >> _SHIFTS & 15, np.int8) - 1


def _recorded_logs(path: Path, reading: Reading) -> Iterator[Log]:
    """What was observed and done live, without the stretches whose warnings nobody could hear."""
    kept: list[Decisions] = []
    heard = False
    for part in read_parts(path, reading):
        if isinstance(part, Setup):
            yield log_of(kept)
            kept, heard = [], part.policy == Policy.DEFAULT and not part.shadow
            if not heard:
                reading.note(f"{path}: left out what ran in shadow or under another policy")
        elif isinstance(part, Ticks) and heard:
            decisions = np.frombuffer(part.decisions, DECISION)
            if not (np.frombuffer(part.notes, NOTE_FIELDS)["service_faults"] & _UNHEARD).any():
                kept.append(decisions[decisions["observation"] != 0])
    yield log_of(kept)
