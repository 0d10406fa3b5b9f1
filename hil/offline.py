"""Offline replay of the very packets that the rig sent, and its comparison with the live run."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cython_core.samples import SampleBuffer
from edge.decision import Cause, Fault
from edge.monitor import TICK_NS, Monitor, create_monitor
from edge.profile import Profile
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import Plan
from firmware_bridge.trackers.link import TrackerLink
from firmware_bridge.trackers.settings import TrackerSettings
from hil.encoding import TRACKER, Packet
from hil.rig import Rig

# The faults that the inputs alone decide.
INPUT_FAULTS = (Fault.GAZE_UNAVAILABLE, Fault.SPEED_UNAVAILABLE, Fault.TRACKER_FROZEN)

_FORESEEN = np.dtype([("stage", "u1"), ("cause", "u1"), ("faults", "<u4")])


class _Tape:
    """A tracker port that gives back what it was handed."""

    waiting = b""

    def read(self) -> bytes:
        data, self.waiting = self.waiting, b""
        return data

    def write(self, data: bytes) -> bool:
        return True

    def close(self) -> None:
        pass


def expected_monitor(rig: Rig, plan: Plan, profile: Profile) -> Monitor:
    timeouts_s = plan.timeouts_s | rig.installation.timeouts_s
    return create_monitor(profile, rig.policy, replace(rig.installation, timeouts_s=timeouts_s))


def replay_packets(
    packets: Iterable[Packet],
    tick_times_ns: NDArray[np.int64],
    monitor: Monitor,
    plan: Plan,
    tracker: TrackerSettings | None,
) -> NDArray[Any]:
    """Stage, cause and faults of a tick at each of these times."""
    decoder, samples, tape = Decoder(plan), SampleBuffer(), _Tape()
    masks = {bus.name: decoder.bus_mask([bus.name]) for bus in plan.buses}
    link = None
    if tracker:
        plain = replace(tracker, serial=Path("tape"), tcp=None, udp=None, bridge=False)
        link = TrackerLink(plain, lambda _: tape)
        link.wait_until_open(60)
    monitor.reset()
    foreseen = np.zeros(len(tick_times_ns), _FORESEEN)
    upcoming = iter(packets)
    packet = next(upcoming, None)
    first_ns = int(tick_times_ns[0])
    for row, poll_ns in enumerate(map(int, tick_times_ns)):
        # Ticks keep to their grid, however the rig's clock drifts against the device's.
        now_ns = first_ns + row * TICK_NS
        samples.clear()
        while packet is not None and packet.time_ns <= poll_ns:
            if packet.wire == TRACKER:
                tape.waiting += packet.data
            else:
                time_ns = packet.time_ns - poll_ns + now_ns
                decoder.decode(time_ns, packet.key, packet.data, samples, masks[packet.wire])
            packet = next(upcoming, None)
        if link:
            link.poll(now_ns, samples)
        decision = monitor.tick(now_ns, samples)
        foreseen[row] = decision.stage, decision.cause, decision.faults
    return foreseen


def disagreements(
    ticks: NDArray[Any], replays: list[NDArray[Any]], tolerance_ticks: int, supervised: bool = False
) -> NDArray[np.bool_]:
    """For each live tick, whether no replay comes near it.

    A frame that races with a tick can tip a glance at the very threshold either way, so the replays
    poll a little earlier and later. Each change may also come `tolerance_ticks` early or late.

    A supervisor acts on whole seconds of the service's clock, which the rig cannot know. So replays
    have none, and a `supervised` service may warn earlier or harder than they do.
    """
    rows = ticks["number"] - ticks["number"][0]
    mask = sum(1 << fault for fault in INPUT_FAULTS)
    differs = np.zeros(len(ticks), bool)
    for name, bits in (("stage", 0xFF), ("cause", 0xFF), ("faults", mask)):
        matched = np.zeros(len(ticks), bool)
        for replay in replays:
            for shift in range(-tolerance_ticks, tolerance_ticks + 1):
                nearby = replay[name].take(rows + shift, mode="clip")
                matched |= (nearby ^ ticks[name]) & bits == 0
                if supervised and name == "stage":
                    matched |= ticks[name] > nearby
                elif supervised and name == "cause":
                    matched |= (ticks[name] == Cause.SUPERVISOR) & (nearby == Cause.NONE)
        differs |= ~matched
    # A short warning that the live run lacks would hide within the tolerance.
    warned = np.zeros(len(replays[0]), bool)
    for shift in range(-tolerance_ticks, tolerance_ticks + 1):
        warned[(rows[ticks["stage"] > 0] + shift).clip(0, len(warned) - 1)] = True
    lacking = np.logical_and.reduce([replay["stage"] > 0 for replay in replays]) & ~warned
    lacking[len(lacking) - tolerance_ticks :] = False
    return np.asarray(differs | lacking[rows])
