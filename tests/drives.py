"""Made-up drives for tests of the tick."""

from dataclasses import replace
from functools import cache

import numpy as np

from cython_core.gaze_model import GazeModel
from cython_core.samples import SAMPLE_FIELDS, Signal, Zone
from edge.decision import DECISION_FIELDS, Cause
from edge.monitor import TICK_NS, Installation, Policy, build_tables, create_monitor
from edge.profile import load_profile

DIRECTIONS_DEG = {
    Zone.ROAD: (0, 0),
    Zone.MIRROR: (45, -6),
    Zone.WINDOW: (80, 0),
    Zone.CLUSTER: (0, -20),
    Zone.CABIN: (-30, -30),
}

shared_tables = cache(build_tables)


class Drive:
    """Signals over time. `zones` is the true gaze at each of the tracker's `times_s`."""

    def __init__(self, duration_s, speed_kmh=100, glances=(), rate_hz=60, seed=0):
        self.duration_s = duration_s
        self.random = np.random.default_rng(seed)
        self.times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
        self.zones = np.full(len(self.times_s), int(Zone.ROAD))
        for start_s, length_s, *zone in glances:
            self.zones[self.during(start_s, length_s)] = zone[0] if zone else Zone.CABIN
        self.signals = {Signal.GAZE_ZONE: self.zones}
        if speed_kmh is not None:
            self.set(Signal.SPEED, np.asarray(speed_kmh) / 3.6)

    def during(self, start_s, length_s):
        return slice(*np.searchsorted(self.times_s, [start_s - 1e-9, start_s + length_s - 1e-9]))

    def set(self, signal, values):
        self.signals[signal] = np.broadcast_to(values, self.times_s.shape).astype(float)
        return self

    def silence(self, start_s, length_s, *signals):
        for signal in signals:
            self.signals[signal] = np.ma.array(self.signals[signal])
            self.signals[signal][self.during(start_s, length_s)] = np.ma.masked
        return self

    def as_angles(self, askew_deg=(0, 0), eyes=1.0, head=0.6, directions=DIRECTIONS_DEG):
        """Replace the zones by noisy directions, of which eyes and head make these shares."""
        del self.signals[Signal.GAZE_ZONE]
        lookup = np.array([directions.get(zone, (np.nan, np.nan)) for zone in Zone], float)
        for share, yaw, pitch in (
            (eyes, Signal.GAZE_YAW, Signal.GAZE_PITCH),
            (head, Signal.HEAD_YAW, Signal.HEAD_PITCH),
        ):
            if share is not None:
                noise_deg = self.random.normal(0, 1.5, (len(self.zones), 2))
                angles_rad = np.radians(share * lookup[self.zones] + askew_deg + noise_deg)
                self.set(yaw, angles_rad[:, 0]).set(pitch, angles_rad[:, 1])
        return self

    def spoil(self, wrong_share=0.1, blinks_per_s=0.3):
        """Misclassify some frames, and blink for 0.1 to 0.3 s."""
        wrong = self.random.random(len(self.zones)) < wrong_share
        self.zones[wrong] = np.where(self.zones[wrong] == Zone.ROAD, Zone.CABIN, Zone.ROAD)
        start_s = 0
        while (start_s := start_s + 0.5 + self.random.exponential(1 / blinks_per_s - 0.5)) < (
            self.duration_s
        ):
            blink = self.during(start_s, self.random.uniform(0.1, 0.3))
            self.zones[blink] = self.random.choice([Zone.UNKNOWN, Zone.CLOSED])
        return self

    def samples(self):
        return pack_samples({signal: (self.times_s, v) for signal, v in self.signals.items()})

    def decide(self, policy=Policy.DEFAULT, profile="motorway", installation=Installation()):
        self.monitor = monitor_for(policy, profile, installation)
        return run(self.monitor, self.samples(), self.duration_s)

    def warnings(self, *arguments, **options):
        return warnings_of(self.decide(*arguments, **options))

    def starts_s(self, *arguments, **options):
        return [start_s for start_s, _, _ in self.warnings(*arguments, **options)]


def monitor_for(policy=Policy.DEFAULT, profile="motorway", installation=Installation()):
    profile = load_profile(profile) if isinstance(profile, str) else profile
    tables = shared_tables(replace(profile, gaze=GazeModel()))
    return create_monitor(profile, policy, installation, tables)


def pack_samples(series):
    """From {signal: (times in s, values)}. Masked values are left out."""
    parts = []
    for signal, (times_s, values) in series.items():
        part = np.zeros(len(times_s), SAMPLE_FIELDS)
        part["time_ns"] = np.round(np.asarray(times_s) * 1e9)
        part["value"], part["signal"] = np.ma.getdata(values), signal
        parts.append(part[~np.ma.getmaskarray(values)])
    samples = np.concatenate(parts)
    return samples[np.argsort(samples["time_ns"], kind="stable")]


def run(monitor, samples, duration_s):
    decisions = np.zeros(round(duration_s * 25), DECISION_FIELDS)
    monitor.run(samples, 0, decisions)
    return decisions


def spans_s(active):
    edges = np.flatnonzero(np.diff(np.r_[0, active.astype(bool), 0])) * TICK_NS / 1e9
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def warnings_of(decisions):
    return [
        (start_s, end_s, Cause(decisions["cause"][round(start_s * 25)]))
        for start_s, end_s in spans_s(decisions["stage"])
    ]


def fault_spans_s(decisions, fault):
    return spans_s(decisions["faults"] >> int(fault) & 1)


def at(decisions, time_s):
    return decisions[round(time_s * 25)]
