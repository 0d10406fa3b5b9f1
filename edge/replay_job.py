"""One run of `eyesup replay`: files and choices in, stretches of decisions out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from cython_core.samples import Signal
from cython_core.tables import Tables
from edge.drives import Reading, read_drives
from edge.monitor import Installation, Monitor, Policy, build_tables, create_monitor
from edge.profile import Profile, load_profile
from edge.recording.reader import NOTE_FIELDS, Marker, Setup, Ticks, is_recording
from edge.replay import DECISION, Stretch, replay_stretches
from edge.sources import BLOCKS_AT_ONCE, read_parts
from firmware_bridge.background import Job
from firmware_bridge.errors import InputError
from firmware_bridge.streams import SAMPLE

_PATIENCE_S = 600.0


@dataclass(frozen=True)
class Choices:
    """What is None comes from a recording, where there is one, and else is the default."""

    profile: Profile | None = None
    policy: Policy | None = None
    installation: Installation | None = None
    driver_side: Literal["left", "right"] | None = None


class ReplayJob:
    """Iterating gives each stretch with its clip.

    Recordings on their own are ticked at their recorded times, each as a clip. Where nothing is
    chosen anew, `ticks_unlike_live` counts the decisions that differ in any bit from the recorded.
    `profile`, `policy` and `installation` are those of the latest stretch.
    """

    def __init__(
        self, paths: Sequence[Path], choices: Choices, prepare: Callable[[], Reading]
    ) -> None:
        """`prepare` may compile a vehicle file, and meanwhile another core builds the tables."""
        self.paths, self._choices = paths, choices
        self.recordings = [path for path in paths if is_recording(path)]
        self._tables: Job[Tables] | None = None
        if not self.recordings:
            profile = choices.profile or load_profile()
            self._tables = Job(
                lambda: build_tables(profile, choices.installation or Installation())
            )
        self.reading = prepare()
        self.exact = len(self.recordings) == len(paths) and not self.reading.offsets_s
        self.invalid_samples: Counter[Signal] = Counter()
        self.markers: list[tuple[str, Marker]] = []
        self.ticks_unlike_live = 0 if self.exact and choices == Choices() else None

    def __iter__(self) -> Iterator[tuple[str, Stretch]]:
        if not self.exact:
            return self._replay_drives()
        return (item for path in self.paths for item in self._replay_recording(path))

    def _start(self, setup: Setup | None) -> Monitor:
        choices, plan = self._choices, self.reading.plan
        self.profile = choices.profile or (setup.profile if setup else load_profile())
        self.policy = choices.policy or (setup.policy if setup else Policy.DEFAULT)
        installation = choices.installation or (setup.installation if setup else Installation())
        if plan:
            timeouts_s = plan.timeouts_s | installation.timeouts_s
            installation = replace(installation, timeouts_s=timeouts_s)
        if choices.driver_side:
            installation = replace(installation, driver_side=choices.driver_side)
        self.installation = installation
        if not self.reading.displays:
            self.reading.displays.extend(self.profile.displays)
        tables = self._tables.result() if self._tables and self._tables.wait(_PATIENCE_S) else None
        return create_monitor(self.profile, self.policy, installation, tables)

    def _replay_drives(self) -> Iterator[tuple[str, Stretch]]:
        if len(self.recordings) > 1:
            raise InputError(f"{self.recordings[1]}: only one recording merges with other files")
        first = next(read_parts(self.recordings[0], Reading())) if self.recordings else None
        monitor = self._start(first if isinstance(first, Setup) else None)
        for drive in read_drives(self.paths, self.reading):
            for stretch in replay_stretches(monitor, drive):
                yield drive.clip, stretch
            self.invalid_samples.update(monitor.invalid_counts())

    def _replay_recording(self, path: Path) -> Iterator[tuple[str, Stretch]]:
        clip = str(path) if len(self.paths) > 1 else ""
        monitor: Monitor | None = None
        blocks: list[Ticks] = []
        for part in chain(read_parts(path, self.reading), [None]):
            if isinstance(part, Marker):
                self.markers.append((clip, part))
                continue
            continues = isinstance(part, Ticks) and len(blocks) < BLOCKS_AT_ONCE
            if monitor and blocks and not continues:
                yield clip, self._tick_again(monitor, blocks)
                blocks = []
            if isinstance(part, Ticks):
                blocks.append(part)
            elif isinstance(part, Setup) or part is None:
                self.invalid_samples.update(monitor.invalid_counts() if monitor else {})
                monitor = self._start(part) if part else None

    def _tick_again(self, monitor: Monitor, blocks: list[Ticks]) -> Stretch:
        tick = monitor.tick
        again = bytearray().join(
            bytes(tick(now_ns, samples)) for block in blocks for now_ns, samples, _ in block
        )
        if self.ticks_unlike_live is not None:
            live = b"".join(block.decisions for block in blocks)
            whole = np.dtype((np.void, DECISION.itemsize))
            differs = np.frombuffer(again, whole) != np.frombuffer(live, whole)
            self.ticks_unlike_live += int(differs.sum())
        decisions = np.frombuffer(again, DECISION)
        notes = np.frombuffer(b"".join(block.notes for block in blocks), NOTE_FIELDS)
        decisions["faults"] |= notes["service_faults"]
        samples = np.frombuffer(b"".join(block.samples for block in blocks), SAMPLE)
        return Stretch(samples, decisions)
