"""Holds timing, CPU and memory, and the rig's own pacing, against the scenario's limits."""

import math
from collections.abc import Iterator

import numpy as np

from edge.decision import Fault
from edge.monitor import TICK_NS
from hil.checks.check import Check, Outcome
from hil.evidence import Evidence
from hil.scenario import Kind
from hil.timing import DEADLINE_MS, Timing

_PERIOD_TOLERANCE = 0.005
_MOST_REFUSED = 0.01


def check_pacing(run: Evidence) -> Check:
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


def check_deadlines(run: Evidence, timing: Timing, kept_time: bool) -> Check:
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
        inside = timing.compute_us.max > 1e3 * DEADLINE_MS
        cause = "the service stalled" + " inside a tick" * inside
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


def check_timing(run: Evidence, timing: Timing) -> Iterator[Check]:
    limits, advice = run.scenario.limits, _why_late(run)
    steady = abs(timing.period_ms / DEADLINE_MS - 1) <= _PERIOD_TOLERANCE
    yield Check.that(steady, "tick period", f"{timing.period_ms:.3f} ms (40 within 0.5 %)")
    yield from _within(
        "wake-up lateness, p99", timing.wake_ms.p99, limits.wake_p99_ms, "ms", advice
    )
    yield from _within("latency, p99", timing.latency_ms.p99, limits.latency_p99_ms, "ms", advice)
    yield from _within("CPU", run.cpu_percent, limits.cpu_percent, "% of a core")


def check_memory(run: Evidence) -> Iterator[Check]:
    limits = run.scenario.limits
    if not run.virtual:
        yield from _within("memory", run.memory_mb, limits.memory_mb, "MB")
    yield from _within("memory growth", run.memory_growth_mb, limits.memory_growth_mb, "MB")
