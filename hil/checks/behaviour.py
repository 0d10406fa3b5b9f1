"""Judges the warnings and faults that the service reported."""

import math
from collections.abc import Iterator

import numpy as np

from edge.decision import Cause, Fault, Stage, fault_names
from hil.checks.check import Check, Outcome
from hil.evidence import SETTLE_S, Evidence
from hil.faults.schedule import Injected
from hil.offline import INPUT_FAULTS
from hil.scenario import Trial

# A warning must end this soon after the gaze is back.
_RELEASE_S = 1.0
# Notices rather than failures, and what the timing checks judge better.
_UNJUDGED_FAULTS = (Fault.LEARNING_STRAIGHT_AHEAD, Fault.NOT_REAL_TIME, Fault.DEADLINE_MISSED)


def check_behaviour(run: Evidence) -> Iterator[Check]:
    expected = [trial for trial in run.trials if trial.expects]
    played = [trial for trial in expected if trial.end_s <= run.playback.end_ns / 1e9]
    for trial in played:
        yield _warning(run, trial)
    if unplayed := len(expected) - len(played):
        detail = f"the run ended before {unplayed:,} of {len(expected):,} trials did"
        yield Check("expected warnings", Outcome.NOT_RUN, detail)
    if not run.scenario.other_warnings:
        yield _no_other_warning(run, expected)
    for each in run.injected:
        yield check_injection(each)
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


def check_injection(each: Injected) -> Check:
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
