"""Runs one scenario on one rig, and judges it."""

import os
import platform
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.decision import Fault
from edge.monitor import TICK_NS
from edge.profile import Profile, load_profile
from edge.service.service import Service
from firmware_bridge.canbus.plan import Plan, plan_digest
from firmware_bridge.errors import InputError
from hil.checks import Check, Outcome, judge
from hil.devices import Bench, Device, LocalDevice
from hil.encoding import Packet
from hil.evidence import DIGEST_BYTES, SETTLE_S, Evidence, short_digest
from hil.faults.schedule import Schedule
from hil.observer import Observer
from hil.offline import disagreements, expected_monitor, replay_packets
from hil.pacer import Pacer, Watcher
from hil.progress import Progress
from hil.rig import Rig
from hil.scenario import Kind, Scenario
from hil.stimulus import Spool, Stimulus, before
from hil.timing import measure_timing

# Offline replay polls as the service did, and also this much earlier and later.
_POLL_SHIFTS_NS = (0, -13_000_000, 13_000_000)
_NOT_REAL_TIME = (
    "The service was not real-time, so other processes could delay it. That takes root, or "
    "`ulimit -r 40 -l unlimited`; --no-timing judges behaviour alone."
)


@dataclass(frozen=True)
class Result:
    evidence: Evidence
    checks: list[Check]

    @property
    def name(self) -> str:
        return self.evidence.scenario.name

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(check.outcome for check in self.checks)

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASSED

    @property
    def causes(self) -> list[str]:
        """Why it did not pass, the worst first."""
        return [
            f"{check.name}: {outcome.value}: {check.detail}"
            for outcome in Outcome
            for check in self.checks
            if check.outcome is outcome is not Outcome.PASSED
        ]


def run_scenario(
    scenario: Scenario,
    rig: Rig | None = None,
    *,
    virtual: bool = False,
    watcher: Watcher | None = None,
    show_progress: bool = False,
) -> Result:
    """Raises InputError for a scenario, log or rig that cannot be used."""
    rig = rig or Rig()
    if virtual and (rig.buses or rig.service.command):
        raise InputError(f"rig {rig.name}: virtual time needs the service of this install")
    plan, profile = rig.plan(), load_profile(rig.profile, rig.supervisor)
    stimulus = Stimulus(scenario, rig, plan)
    with ExitStack() as stack, ExitStack() as wiring:
        stack.enter_context(_tidy_on_sigterm())
        progress = stack.enter_context(Progress(scenario.name, stimulus.duration_s, show_progress))
        device = _connect(rig, plan, scenario, wiring, virtual)
        schedule = Schedule(scenario.faults, device, wiring)
        setup = _setup(device, virtual)

        def packets() -> Iterable[Packet]:
            shaped = schedule.shape(stimulus.packets(device.tracker))
            return before(stimulus.duration_s, shaped)

        def watch(done_s: float, heard: Observer) -> None:
            pid = f", service pid {device.process.pid}" if device.process else ""
            progress.show(done_s, f", {heard.count:,} ticks{pid}")

        pacer = Pacer(device, schedule, stimulus.duration_s, watcher or watch)
        spool = None
        if virtual and isinstance(device, LocalDevice):
            # Nothing can be late, and a day's packets would fill a disk.
            playback = pacer.play_virtually(packets(), wiring.enter_context(Service(device.config)))
        else:
            spool = stack.enter_context(closing(Spool(_tracked(packets(), progress, "prepared"))))
            device.start(stimulus.duration_s + rig.start_timeout_s + 60)
            playback = pacer.play(spool)
        injected = schedule.outcomes()
        wiring.close()

        ticks = playback.observer.ticks()
        if virtual:
            # The service times its work by the real clock, which means nothing here.
            ticks["faults"] &= ~np.uint32(1 << Fault.DEADLINE_MISSED)
        evidence = Evidence(
            scenario=scenario,
            rig=rig,
            virtual=virtual,
            duration_s=stimulus.duration_s,
            expected_digest=short_digest(profile),
            trials=[trial for trial in scenario.trials() if stimulus.scripts_gaze or trial.expects],
            playback=playback,
            injected=injected,
            ticks=ticks,
            timing=measure_timing(ticks, playback.end_ns) if len(ticks) else None,
            compared=np.ones(len(ticks), bool),
            disagrees=np.zeros(len(ticks), bool),
            setup=setup,
            notes=stimulus.notes,
            service_log=list(device.log),
        )
        _compare_with_replay(
            evidence, device, profile, lambda: _tracked(spool or packets(), progress, "replayed")
        )
    if playback.observer.shadow:
        evidence.notes.append("The service is in shadow mode: a driver would not be warned.")
    if evidence.timed and evidence.shows(Fault.NOT_REAL_TIME).any():
        evidence.notes.append(_NOT_REAL_TIME)
    return Result(evidence, judge(evidence))


@contextmanager
def _tidy_on_sigterm() -> Iterator[None]:
    """A CI job that is cancelled must not leave a service running, or a bench with its fault."""
    in_charge = threading.current_thread() is threading.main_thread()
    if not in_charge or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _connect(rig: Rig, plan: Plan, scenario: Scenario, stack: ExitStack, virtual: bool) -> Device:
    if rig.buses:
        return Bench(rig, plan, stack)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eyesup-")))
    return LocalDevice(rig, plan, scenario.local, folder, stack, virtual)


def _tracked(packets: Iterable[Packet], progress: Progress, verb: str) -> Iterator[Packet]:
    remaining = iter(packets)
    while batch := list(islice(remaining, 4096)):
        progress.show(batch[0].time_ns / 1e9, f" {verb}")
        yield from batch


def _compare_with_replay(
    run: Evidence, device: Device, profile: Profile, packets: Callable[[], Iterable[Packet]]
) -> None:
    if run.timing is None:
        return
    ticks, rig = run.ticks, run.rig
    run.compared[run.between(-np.inf, SETTLE_S + rig.slack_s)] = False
    for fault, _, _ in run.injected:
        # Replay cannot know how long the service takes to reopen a port.
        if fault.kind is Kind.TRACKER_UNPLUG:
            reopened_s = fault.end_s + min(fault.recovers_s, 10) + rig.slack_s
            run.compared[run.between(fault.end_s, reopened_s)] = False
    rows = ticks["number"] - ticks["number"][0]
    woke_ns = run.timing.due_ns + 1e3 * np.nan_to_num(ticks["lateness_us"].astype(float))
    polled_ns = ticks["time_ns"] if run.virtual else woke_ns
    polls_ns = np.interp(np.arange(rows[-1] + 1), rows, polled_ns).round().astype(np.int64)
    # A board that has run for a while already knows where straight ahead is.
    if rig.buses and not run.shows(Fault.LEARNING_STRAIGHT_AHEAD).any():
        rig = replace(rig, installation=replace(rig.installation, learn_straight_ahead=False))
    monitor = expected_monitor(rig, device.plan, replace(profile, supervisor=None))
    tolerance_ticks = round((run.scenario.limits.replay_tolerance_s + rig.slack_s) * 1e9 / TICK_NS)
    replays: list[NDArray[Any]] = []
    for shift_ns in _POLL_SHIFTS_NS:
        shifted_ns = polls_ns + shift_ns
        replays.append(replay_packets(packets(), shifted_ns, monitor, device.plan, device.tracker))
        differs = disagreements(ticks, replays, tolerance_ticks, profile.supervisor is not None)
        run.disagrees = differs & run.compared
        if run.virtual or not run.disagrees.any():
            break


def _setup(device: Device, virtual: bool) -> dict[str, str]:
    rig, plan = device.rig, device.plan
    if rig.buses:
        wires = ", ".join(f"{bus.interface} {bus.channel}" for bus in rig.buses.values())
        kind = f"a bench on {wires}"
    elif virtual:
        kind = "the service in the rig's own process, in virtual time"
    else:
        kind = "a local process on emulated wires"
    return {
        "Started": time.strftime("%Y-%m-%d %H:%M:%S %z"),
        "Rig": kind if rig.name == Rig.name else f"{rig.name}, {kind}",
        "Vehicle": f"{plan.name} ({plan_digest(plan)[:DIGEST_BYTES].hex()})",
        "Tracker": device.tracker.protocol if device.tracker else "none",
        "Policy": rig.policy.name.lower(),
        "Service's software": "not known: status frames name only the profile"
        if rig.buses
        else " ".join(rig.service.command) or "the same install as the rig's",
        "Rig's software": ", ".join(
            [f"{name} {version(name)}" for name in ("eyesup", "python-can", "pyserial")]
            + [f"Python {platform.python_version()}"]
        ),
        "Rig's machine": f"{platform.system()} {platform.release()}, {platform.machine()}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start",
    }
