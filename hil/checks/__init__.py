"""Judges a run. Each check says what was measured, against what, and for a failure why."""

from dataclasses import replace

from edge.profile import BUILT_IN, load_profile
from hil.checks.behaviour import check_behaviour, check_injection
from hil.checks.check import Check, Outcome
from hil.checks.limits import check_deadlines, check_memory, check_pacing, check_timing
from hil.evidence import Evidence, short_digest

__all__ = ["Check", "Outcome", "judge"]


def judge(run: Evidence) -> list[Check]:
    """Where the rig lost time, a failure that may be the rig's own doing is invalid instead."""
    checks = [_kept_running(run)]
    if run.timing is None:
        return checks + [check_injection(each) for each in run.injected]
    checks += [_profile(run), _frames(run)]
    pacing = [] if run.virtual else [check_pacing(run)]
    kept_time = all(check.outcome is Outcome.PASSED for check in pacing)
    if run.timed:
        checks.append(check_deadlines(run, run.timing, kept_time))
    for check in [*(check_timing(run, run.timing) if run.timed else ()), *check_behaviour(run)]:
        excused = check.outcome is Outcome.FAILED and not kept_time
        checks.append(replace(check, outcome=Outcome.INVALID) if excused else check)
    return checks + list(check_memory(run)) + pacing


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
