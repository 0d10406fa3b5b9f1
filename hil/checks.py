"""Judges a run. Each check says what was measured, against what, and for a failure why."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from edge.decision import Cause, Fault, Stage, fault_names
from edge.monitor import TICK_NS
from edge.profile import BUILT_IN, load_profile
from hil.evidence import SETTLE_S, Evidence, short_digest
from hil.faults.schedule import Injected
from hil.offline import INPUT_FAULTS
from hil.scenario import Kind, Trial
from hil.timing import DEADLINE_MS, Timing

# A warning must end this soon after the gaze is back.
_RELEASE_S = 1.0
_PERIOD_TOLERANCE = 0.005
_MOST_REFUSED = 0.01
# Notices rather than failures, and what the timing checks judge better.
_UNJUDGED_FAULTS = (Fault.LEARNING_STRAIGHT_AHEAD, Fault.NOT_REAL_TIME, Fault.DEADLINE_MISSED)


class Outcome(Enum):
    """From worst to best. A run takes the worst outcome of its checks."""

    FAILED = "failed"
    INVALID = "invalid"
    NOT_RUN = "not run"
    PASSED = "passed"

    @classmethod
    def worst(cls, outcomes: Iterable["Outcome"]) -> "Outcome":
        return min(outcomes, key=list(cls).index)


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    detail: str

    @classmethod
    def that(cls, holds: object, name: str, detail: str) -> "Check":
        return cls(name, Outcome.PASSED if holds else Outcome.FAILED, detail)


def judge(run: Evidence) -> list[Check]:
    """Where the rig lost time, a failure that may be the rig's own doing is invalid instead."""
    checks = [_kept_running(run)]
    if run.timing is None:
        return checks + [_injection(each) for each in run.injected]
    checks += [_profile(run), _frames(run)]
    pacing = [] if run.virtual else [_pacing(run)]
    kept_time = all(check.outcome is Outcome.PASSED for check in pacing)
    if run.timed:
        checks.append(_deadlines(run, run.timing, kept_time))
    for check in [*(_timing(run, run.timing) if run.timed else ()), *_behaviour(run)]:
        excused = check.outcome is Outcome.FAILED and not kept_time
        checks.append(replace(check, outcome=Outcome.INVALID) if excused else check)
    return checks + list(_memory(run)) + pacing


def _kept_running(run: Evidence) -> Check:
    name, playback = "service kept running", run.playback
    observer = playback.observer
    if playback.rig_failure:
        return Check(name, Outcome.INVALID, playback.rig_failure)
    if playback.cut_short:
        return Check(name, Outcome.FAILED, playback.cut_short)
    if observer.restarts_ns:
        return Check(name, Outcome.FAILED, f"it restarted at {observer.restarts_ns[0] / 1e9:.1f} s")
    if not observer.count or playback.end_ns - observer.last_ns > (2 + run.rig.slack_s) * 1e9:
        return Check(name, Outcome.FAILED, f"it fell silent at {observer.last_ns / 1e9:.1f} s")
    return Check(name, Outcome.PASSED, f"{observer.count:,} ticks in {run.duration_s:,.1f} s")


def _profile(run: Evidence) -> Check:
    digests = run.playback.observer.digests
    expected = f"{run.rig.profile} ({run.expected_digest.hex()})"
    if not digests:
        return Check("profile", Outcome.NOT_RUN, "the service did not name its profile")
    if others := digests - {run.expected_digest}:
        names = {short_digest(load_profile(name)): name for name in BUILT_IN}
        found = " and ".join(
            f"{names[digest]} ({digest.hex()})" if digest in names else digest.hex()
            for digest in sorted(others)
        )
        return Check("profile", Outcome.FAILED, f"the service runs profile {found}, not {expected}")
    return Check("profile", Outcome.PASSED, expected)


def _frames(run: Evidence) -> Check:
    bad = run.playback.observer.bad_frames
    return Check.that(not bad, "status frames", f"{bad} with a wrong checksum or length")


def _pacing(run: Evidence) -> Check:
    limits, error, slack_ms = run.scenario.limits, run.pacing_ms, 1e3 * run.rig.slack_s
    most_ms, p99_ms = limits.pacing_max_ms + slack_ms, limits.pacing_p99_ms + slack_ms
    if not run.timed:
        most_ms = p99_ms = max(most_ms, 1e3 * limits.replay_tolerance_s)
    detail = (
        f"sent {error.p99:.2f} ms late at p99 (limit {p99_ms:g}), "
        f"{error.max:.2f} ms at worst (limit {most_ms:g})"
    )
    # A flood overfills the bus on purpose, and an unplugged port takes nothing.
    overfilled = any(f.kind in (Kind.BUS_FLOOD, Kind.TRACKER_UNPLUG) for f, _, _ in run.injected)
    if run.rig.buses and not overfilled and run.playback.refused_share > _MOST_REFUSED:
        refused = f"its adapters refused {run.playback.refused_share:.0%} of the frames"
        return Check("rig kept time", Outcome.INVALID, f"{refused}; {detail}")
    if error.p99 <= p99_ms and error.max <= most_ms:
        return Check("rig kept time", Outcome.PASSED, detail)
    advice = _theft(run) if run.playback.real_time else "; the rig has no real-time priority"
    return Check("rig kept time", Outcome.INVALID, detail + advice)


def _theft(run: Evidence) -> str:
    stolen_ms = 1e3 * run.playback.stolen_s
    return f"; a hypervisor withheld the cores for {stolen_ms:,.0f} ms in all" if stolen_ms else ""


def _why_late(run: Evidence) -> str:
    if run.shows(Fault.NOT_REAL_TIME).any():
        return "; the service reports that it is not real-time"
    return "" if run.rig.buses else _theft(run)


def _within(name: str, value: float, limit: float, unit: str, advice: str = "") -> Iterator[Check]:
    if math.isinf(limit):
        return
    if math.isnan(value):
        yield Check(name, Outcome.NOT_RUN, "not measured: the run was too short or was cut")
    else:
        detail = f"{value:.2f} {unit} (limit {limit:g})"
        yield Check.that(value <= limit, name, detail if value <= limit else detail + advice)


def _deadlines(run: Evidence, timing: Timing, kept_time: bool) -> Check:
    """Misses are the service's own unless the rig was held up at each of them."""
    limit = run.scenario.limits.deadline_misses
    detail = f"{timing.misses} missed (limit {limit})"
    if not timing.misses:
        return Check("deadlines", Outcome.PASSED, detail)
    shared = np.zeros(len(timing.lapses_ns), bool)
    for start_ns, end_ns in run.playback.stalls_ns:
        shared[slice(*timing.lapses_ns.searchsorted([start_ns - 2 * TICK_NS, end_ns]))] = True
    first_s = timing.lapses_ns[shared.argmin()] / 1e9
    if shared.all():
        cause = "the rig was held up too"
    elif run.shows(Fault.DEADLINE_MISSED).any():
        cause = "the service stalled"
    else:
        cause = "the service stalled or its frames were lost"
    during = [f for f, done, _ in run.injected if done and f.at_s - 0.04 <= first_s < f.end_s]
    detail += f", one at {first_s:.2f} s" + "".join(f", during the {f.label}" for f in during[:1])
    detail += f"; {cause}: no status frame for up to {timing.longest_silence_ms:.0f} ms"
    if not any(fault.kind is Kind.STOP for fault in during):
        detail += _why_late(run)
    if timing.misses > limit and shared.all() and not kept_time:
        return Check("deadlines", Outcome.INVALID, detail)
    return Check.that(timing.misses <= limit, "deadlines", detail)


def _timing(run: Evidence, timing: Timing) -> Iterator[Check]:
    limits, advice = run.scenario.limits, _why_late(run)
    steady = abs(timing.period_ms / DEADLINE_MS - 1) <= _PERIOD_TOLERANCE
    yield Check.that(steady, "tick period", f"{timing.period_ms:.3f} ms (40 within 0.5 %)")
    yield from _within(
        "wake-up lateness, p99", timing.wake_ms.p99, limits.wake_p99_ms, "ms", advice
    )
    yield from _within("latency, p99", timing.latency_ms.p99, limits.latency_p99_ms, "ms", advice)
    yield from _within("CPU", run.cpu_percent, limits.cpu_percent, "% of a core")


def _memory(run: Evidence) -> Iterator[Check]:
    limits = run.scenario.limits
    if not run.virtual:
        yield from _within("memory", run.memory_mb, limits.memory_mb, "MB")
    yield from _within("memory growth", run.memory_growth_mb, limits.memory_growth_mb, "MB")


def _behaviour(run: Evidence) -> Iterator[Check]:
    expected = [trial for trial in run.trials if trial.expects]
    for trial in expected:
        yield _warning(run, trial)
    if not run.scenario.other_warnings:
        yield _no_other_warning(run, expected)
    for each in run.injected:
        yield _injection(each)
        if each.confirmed:
            yield from _reported(run, each)
    yield _no_other_fault(run)
    yield _replay(run)


def _replay(run: Evidence) -> Check:
    if not run.compared.any():
        return Check("offline replay", Outcome.NOT_RUN, "the run was too short to compare")
    detail = f"stage, cause and input faults agree on the {run.compared.sum():,} ticks compared"
    if run.disagrees.any():
        first = run.disagrees.argmax()
        detail = (
            f"{run.disagrees.sum()} ticks differ, the first at {run.times_s[first]:.2f} s, "
            f"where the service said {Stage(run.ticks['stage'][first]).name.lower()}"
        )
    return Check.that(not run.disagrees.any(), "offline replay", detail)


def _warning(run: Evidence, trial: Trial) -> Check:
    rules = trial.rules
    name = f"warning for {trial.target.name.lower().replace('_', ' ')} at {trial.start_s:g} s"
    if trial.end_s > run.playback.end_ns / 1e9:
        return Check(name, Outcome.NOT_RUN, "the run ended first")
    limit_s = (rules.warn_within_s or 0) + run.rig.slack_s
    wanted = " for ".join(each.name.lower() for each in (rules.stage, rules.cause) if each)
    tick = run.first_warning(trial)
    if tick is None:
        return Check(name, Outcome.FAILED, f"no {wanted} warning came (limit {limit_s:g} s)")
    latency_s, heard = run.warning_latency_s(trial), run.ticks[tick]
    detail = (
        f"{Stage(heard['stage']).name.lower()} after {latency_s:.2f} s (limit {limit_s:g}), "
        f"{Cause(heard['cause']).name.lower().replace('_', ' ')}"
    )
    if math.isfinite(heard["speed_mps"]):
        detail += f", at {heard['speed_mps'] * 3.6:.0f} km/h"
    return Check.that(latency_s <= limit_s, name, detail)


def _no_other_warning(run: Evidence, expected: list[Trial]) -> Check:
    other = run.ticks["stage"] > Stage.SILENT
    for trial in expected:
        other[run.between(trial.start_s, trial.end_s + _RELEASE_S + run.rig.slack_s)] = False
    detail = f"none, and each ended within {_RELEASE_S:g} s of the gaze coming back"
    if other.any():
        cause = Cause(run.ticks["cause"][other.argmax()]).name.lower()
        detail = f"a warning for {cause} at {run.times_s[other.argmax()]:.2f} s"
    return Check.that(not other.any(), "no other warning", detail)


def _injection(each: Injected) -> Check:
    outcome = Outcome.PASSED if each.confirmed else Outcome.NOT_RUN
    return Check(f"{each.fault.label} at {each.fault.at_s:g} s: injected", outcome, each.note)


def _reported(run: Evidence, each: Injected) -> Iterator[Check]:
    fault, slack_s = each.fault, run.rig.slack_s
    within_s, recovers_s = fault.within_s + slack_s, fault.recovers_s + slack_s
    for bit in fault.reports:
        name = f"{fault.label} at {fault.at_s:g} s: {bit.name.lower()}"
        shown = run.shows(bit)
        during = run.between(fault.at_s, fault.at_s + within_s)
        if not shown[during].any():
            yield Check(name, Outcome.FAILED, f"not reported within {within_s:g} s")
            continue
        first = during.start + int(shown[during].argmax())
        detail = f"reported after {run.times_s[first] - fault.at_s:.2f} s (limit {within_s:g})"
        after = run.between(fault.end_s, math.inf).start
        if not shown[first : run.between(fault.end_s - slack_s - 0.1, math.inf).start].all():
            yield Check(name, Outcome.FAILED, f"{detail}, but withdrawn while the fault lasted")
        elif math.isinf(recovers_s):
            yield Check(name, Outcome.PASSED, detail)
        elif shown[max(after, first) :].all():
            waited_s = run.playback.end_ns / 1e9 - fault.end_s
            outcome = Outcome.FAILED if waited_s > recovers_s else Outcome.NOT_RUN
            yield Check(name, outcome, f"{detail}, and still so when the run ended")
        else:
            cleared = max(after, first) + int(shown[max(after, first) :].argmin())
            took_s = run.times_s[cleared] - fault.end_s
            detail += f", cleared after {took_s:.2f} s (limit {recovers_s:g})"
            yield Check.that(took_s <= recovers_s, name, detail)


def _no_other_fault(run: Evidence) -> Check:
    """A log may have gaps of its own: there, offline replay judges the faults of the inputs."""
    unjudged = _UNJUDGED_FAULTS + (INPUT_FAULTS if run.scenario.logs else ())
    other = run.ticks["faults"].astype(np.int64) & ~sum(1 << bit for bit in unjudged)
    other[run.between(-math.inf, SETTLE_S + run.rig.slack_s)] = 0
    for fault, _, _ in run.injected:
        window = run.between(fault.at_s, fault.end_s + fault.recovers_s + run.rig.slack_s)
        other[window] &= ~sum(1 << bit for bit in {*fault.reports, *fault.tolerates})
    detail = "none"
    if other.any():
        first = np.flatnonzero(other)[0]
        detail = f"{', '.join(fault_names(int(other[first])))} at {run.times_s[first]:.2f} s"
    return Check.that(not other.any(), "no other fault", detail)
