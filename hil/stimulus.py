"""What a scenario puts on the wires: a generated drive or logs, as packets in time order."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile
from operator import itemgetter
from pathlib import Path

import msgpack
import numpy as np

from cython_core.samples import SAMPLE_FIELDS, Signal, Zone
from edge.drives import Drive, Reading, read_drives
from edge.timebase import DISORDER_NS, seconds
from firmware_bridge.canbus.logs import is_can_log, read_frames
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.streams import Samples, in_time_order, joined
from firmware_bridge.trackers.settings import TrackerSettings
from hil.encoding import FrameEncoder, Packet, TrackerEncoder
from hil.rig import Rig
from hil.scenario import LONGEST_S, Scenario
from hil.simulation.drive import Simulation
from hil.simulation.targets import PLACES, Target

ANGLES = {Signal.GAZE_YAW, Signal.HEAD_YAW}
_GAZE = ANGLES | {Signal.GAZE_ZONE}
_CHUNK_S = 10
_SPOOL_MEMORY_BYTES = 64_000_000
_TYPICAL_TARGETS = {
    Zone.MIRROR: Target.LEFT_MIRROR,
    Zone.WINDOW: Target.LEFT_WINDOW,
    Zone.CLUSTER: Target.CLUSTER,
    Zone.CABIN: Target.LAP,
}
_by_time = itemgetter(0)


class Stimulus:
    """Reads the logs as far as they will be played, and refuses a bad one before any is sent."""

    def __init__(self, scenario: Scenario, rig: Rig, plan: Plan) -> None:
        self._scenario, self._rig, self._plan = scenario, rig, plan
        self.notes: list[str] = []
        self._logged: set[Signal] = set()
        self._start_ns = 0
        self.duration_s = scenario.duration_s or LONGEST_S
        if scenario.logs:
            self._survey()
        self.scripts_gaze = not self._logged & _GAZE
        if scenario.logs and self.scripts_gaze:
            self.notes.append("The logs hold no gaze, so the gaze is simulated.")

    def packets(self, tracker: TrackerSettings | None) -> Iterator[Packet]:
        """The same packets at every call, timed from the drive's start."""
        logs = self._scenario.logs
        streams = [self._frames_of(path) for path in logs if is_can_log(path)]
        if tables := [path for path in logs if not is_can_log(path)]:
            streams.append(self._encoded(self._samples_of(tables), tracker))
        if self.scripts_gaze:
            if tracker is None and not _GAZE & set(self._plan.signals):
                raise InputError(f"rig {self._rig.name}: no tracker, and no gaze on the buses")
            streams.append(self._encoded(self._simulated(tracker), tracker))
        return before(self.duration_s, heapq.merge(*streams, key=_by_time))

    def _reading(self) -> Reading:
        return Reading(self._plan if self._rig.vehicle else None, self._scenario.offsets_s)

    def _drive(self, paths: list[Path], reading: Reading) -> Drive:
        clips = []
        for drive in read_drives(paths, reading):
            if self._scenario.clip in (None, drive.clip):
                return drive
            clips.append(drive.clip)
        clip = str(self._scenario.clip)
        raise InputError(f"{paths[0]}: has no clip {clip}; {suggest(clip, clips[:10])}")

    def _survey(self) -> None:
        logs, reading = list(self._scenario.logs), self._reading()
        drive = self._drive(logs, reading)
        end_ns = None
        for chunk in drive.chunks:
            if chunk.after_break and end_ns is not None:
                self.notes.append(
                    f"The logs were played up to their first break, at {seconds(end_ns)}."
                )
                break
            if end_ns is None:
                self._start_ns = chunk.start_ns
            end_ns = chunk.end_ns
            self._logged |= set(map(Signal, np.unique(chunk.samples["signal"]).tolist()))
            if end_ns - self._start_ns >= self.duration_s * 1e9:
                break
        if end_ns is None or not self._logged:
            raise InputError(f"{logs[0]}: holds no signal of {self._plan.name}")
        self.duration_s = min(self.duration_s, (end_ns - self._start_ns) / 1e9)
        if self.duration_s < 2:
            raise InputError(f"{logs[0]}: lasts {self.duration_s:.2f} s; a run needs at least 2 s")
        self.notes += reading.notes
        if drive.clip:
            self.notes.append(f"Clip {drive.clip} was played; --clip chooses another.")
        lacking = self._logged - {*self._plan.signals, Signal.WARNING_ACTIVE}
        if unsent := sorted(s for s in lacking if not Signal.GAZE_YAW <= s <= Signal.GAZE_ZONE):
            names = ", ".join(signal.name.lower() for signal in unsent)
            self.notes.append(f"Not sent, since {self._plan.name} has no such signal: {names}.")

    def _frames_of(self, path: Path) -> Iterator[Packet]:
        """Only the vehicle file's ids: a real log also holds steering and throttle commands."""
        channels = {bus.name: bus.log_channel for bus in self._plan.buses}
        buses: dict[int, list[str]] = {}
        for frame in self._plan.frames:
            buses.setdefault(frame.key, []).append(frame.bus)
        shift_ns = round(self._scenario.offsets_s.get(path, 0) * 1e9) - self._start_ns
        latest_ns = 0
        for time_ns, channel, key, data in read_frames(path):
            if time_ns + shift_ns < latest_ns - DISORDER_NS:
                raise InputError(
                    f"{path}: time jumps back to {seconds(time_ns)}, which cannot be paced; "
                    "play the table that `eyesup replay --ticks` makes of it"
                )
            latest_ns = max(latest_ns, time_ns + shift_ns)
            for bus in buses.get(key, ()):
                if channels[bus] in (None, channel):
                    yield Packet(latest_ns, bus, key, data)

    def _samples_of(self, tables: list[Path]) -> Iterator[Samples]:
        for chunk in self._drive(tables, self._reading()).chunks:
            samples = chunk.samples.copy()
            samples["time_ns"] -= self._start_ns
            yield samples

    def _simulated(self, tracker: TrackerSettings | None) -> Iterator[Samples]:
        scenario, rig = self._scenario, self._rig
        sensors = replace(
            scenario.sensors, tracker_hz=rig.tracker_hz or scenario.sensors.tracker_hz
        )
        if tracker is None and not ANGLES & set(self._plan.signals):
            sensors = replace(sensors, tracker="zone")
        looks = [look for trial in scenario.trials() for look in trial.looks()]
        driver = scenario.driver or looks
        simulation = Simulation(driver, scenario.traffic, sensors, seed=scenario.seed)
        for _ in range(int(self.duration_s // _CHUNK_S) + 1):
            samples = simulation.advance(_CHUNK_S).samples
            signals = samples["signal"]
            if rig.installation.driver_side == "right":
                samples["value"][np.isin(signals, list(ANGLES))] *= -1
            of_driver = (signals >= Signal.GAZE_YAW) & (signals <= Signal.GAZE_ZONE)
            yield samples[of_driver] if scenario.logs else samples

    def _encoded(
        self, chunks: Iterable[Samples], tracker: TrackerSettings | None
    ) -> Iterator[Packet]:
        encoders: list[FrameEncoder | TrackerEncoder] = [FrameEncoder(self._plan)]
        if tracker:
            encoders.append(TrackerEncoder(tracker))
        needs_angles = Signal.GAZE_ZONE not in self._plan.signals and not self._logged & ANGLES
        roaming = np.random.default_rng(self._scenario.seed)
        for chunk in chunks:
            samples = _with_angles(chunk, roaming) if needs_angles else chunk
            yield from sorted(chain(*(each.encode(samples) for each in encoders)), key=_by_time)


def before(end_s: float, packets: Iterable[Packet]) -> Iterator[Packet]:
    end_ns = round(end_s * 1e9)
    return takewhile(lambda packet: packet.time_ns < end_ns, packets)


def _with_angles(samples: Samples, roaming: np.random.Generator) -> Samples:
    """Adds what a tracker would see of each classified gaze: a look near a typical target."""
    zones = samples[samples["signal"] == Signal.GAZE_ZONE]
    if not len(zones):
        return samples
    numbers = np.where(np.isin(zones["value"], list(Zone)), zones["value"], Zone.UNKNOWN).astype(
        int
    )
    places = np.radians([PLACES[_TYPICAL_TARGETS.get(zone, Target.ROAD)][:2] for zone in Zone])
    angles = places[numbers] + roaming.normal(0, np.radians(1.5), (len(zones), 2))
    angles[numbers == Zone.UNKNOWN] = np.nan
    parts = [samples]
    for signal, values in (
        (Signal.GAZE_YAW, angles[:, 0]),
        (Signal.GAZE_PITCH, angles[:, 1]),
        (Signal.EYE_CLOSURE, numbers == Zone.CLOSED),
    ):
        parts.append(np.empty(len(zones), SAMPLE_FIELDS))
        parts[-1]["time_ns"], parts[-1]["value"] = zones["time_ns"], values
        parts[-1]["signal"] = signal
    return in_time_order(joined(parts))


class Spool:
    """Packets made beforehand, so that making them cannot delay sending them."""

    def __init__(self, packets: Iterable[Packet]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        try:
            packed = map(msgpack.Packer().pack, packets)
            while block := b"".join(islice(packed, 4096)):
                self._file.write(block)
        except BaseException:
            self._file.close()
            raise

    def __iter__(self) -> Iterator[Packet]:
        self._file.seek(0)
        return map(Packet._make, msgpack.Unpacker(self._file, read_size=1 << 16))

    def close(self) -> None:
        self._file.close()
