"""Results as text, JSON and JUnit XML."""

import math
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from firmware_bridge.errors import printable
from hil.checks import Outcome
from hil.harness import Result
from hil.timing import Spread

FORMAT_VERSION = 1
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def timing_caveat(result: Result) -> str:
    """Why the run gives no timing verdict; empty if it gives one."""
    run = result.evidence
    if run.virtual:
        return "virtual time: no timing verdict"
    return "" if run.timed else "timing was not judged"


def all_causes(results: Sequence[Result]) -> list[str]:
    """Those of the worst runs first."""
    in_order = sorted(results, key=lambda result: list(Outcome).index(result.outcome))
    return [f"{result.name}: {cause}" for result in in_order for cause in result.causes]


def figures(result: Result) -> dict[str, str]:
    """The headline figures that were measured, for people."""
    run, timing = result.evidence, result.evidence.timing
    shown = {"Ticks": f"{len(run.ticks):,}", "Warnings": f"{run.warning_count:,}"}
    if timing is not None and not run.virtual:
        shown["Missed deadlines"] = f"{timing.misses:,}"
        for label, value, text in (
            ("Latency p99", timing.latency_ms.p99, "{:.2f} ms"),
            ("Wake-up p99", timing.wake_ms.p99, "{:.2f} ms"),
            ("Compute p50", timing.compute_us.p50, "{:.0f} µs"),
            ("CPU", run.cpu_percent, "{:.2f} %"),
            ("Memory", run.memory_mb, "{:.1f} MB"),
            ("Rig's error p99", run.pacing_ms.p99, "{:.2f} ms"),
        ):
            if math.isfinite(value):
                shown[label] = text.format(value)
    return shown


def as_text(result: Result, every_check: bool) -> str:
    caveat = timing_caveat(result)
    lines = [f"{result.name}: {result.outcome.value.upper()}" + (f" ({caveat})" if caveat else "")]
    lines.append("  " + ", ".join(f"{label}: {value}" for label, value in figures(result).items()))
    lines += [
        f"  {check.outcome.value:<8}{check.name}: {check.detail}"
        for check in result.checks
        if every_check or check.outcome is not Outcome.PASSED
    ]
    lines += [f"  {note}" for note in result.evidence.notes]
    return "\n".join(map(printable, lines))


def as_json(results: Sequence[Result]) -> dict[str, Any]:
    """The totals, and under `scenarios` each run. What was not measured is null."""
    scenarios = [_totals([result]) | _details(result) for result in results]
    return {"format": FORMAT_VERSION, **_totals(results), "scenarios": scenarios}


def as_junit(results: Sequence[Result]) -> bytes:
    """A suite for each scenario, and a case for each check. What was not run is an error.

    A skipped case would leave most CI systems green.
    """
    root = ElementTree.Element("testsuites", name="eyesup hil")
    for result in results:
        name = _clean(result.name)
        outcomes = [check.outcome for check in result.checks]
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=name,
            tests=str(len(outcomes)),
            failures=str(outcomes.count(Outcome.FAILED)),
            errors=str(outcomes.count(Outcome.INVALID) + outcomes.count(Outcome.NOT_RUN)),
            skipped="0",
            time=f"{result.evidence.playback.end_ns / 1e9:.3f}",
        )
        properties = ElementTree.SubElement(suite, "properties")
        timing = {"Timing": timing_caveat(result) or "judged"}
        for key, value in (result.evidence.setup | timing | figures(result)).items():
            ElementTree.SubElement(properties, "property", name=key, value=_clean(value))
        for check in result.checks:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=check.name)
            detail = _clean(check.detail)
            if check.outcome is Outcome.PASSED:
                ElementTree.SubElement(case, "system-out").text = detail
            else:
                tag = "failure" if check.outcome is Outcome.FAILED else "error"
                ElementTree.SubElement(case, tag, type=check.outcome.value, message=detail)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _totals(results: Sequence[Result]) -> dict[str, Any]:
    runs = [result.evidence for result in results]
    timings = [run.timing for run in runs if run.timing is not None and not run.virtual]
    latencies_ms = np.concatenate([[], *(timing.latencies_ms for timing in timings)])
    return {
        "passed": all(result.passed for result in results),
        "verdict": Outcome.worst(result.outcome for result in results).value,
        "causes": all_causes(results),
        "timing_judged": all(run.timed for run in runs),
        "ticks": sum(len(run.ticks) for run in runs),
        "deadline_misses": sum(timing.misses for timing in timings) if timings else None,
        "latency_ms": _spread(Spread.of(latencies_ms)),
    }


def _details(result: Result) -> dict[str, Any]:
    run = result.evidence
    timing = None if run.virtual else run.timing
    return {
        "name": result.name,
        "virtual_time": run.virtual,
        "duration_s": run.duration_s,
        "warnings": run.warning_count,
        "period_ms": timing and _number(timing.period_ms),
        "jitter_ms": timing and _spread(timing.jitter_ms),
        "wake_lateness_ms": timing and _spread(timing.wake_ms),
        "compute_us": timing and _spread(timing.compute_us),
        "pacing_error_ms": _spread(run.pacing_ms),
        "warning_latency_s": _spread(Spread.of(warning_latencies_s(result))),
        "stolen_ms": timing and round(1e3 * run.playback.stolen_s),
        "cpu_percent": _number(run.cpu_percent),
        "memory_mb": _number(run.memory_mb),
        "memory_growth_mb": _number(run.memory_growth_mb),
        "profile_digests": sorted(digest.hex() for digest in run.playback.observer.digests),
        "checks": [
            {"name": check.name, "outcome": check.outcome.value, "detail": check.detail}
            for check in result.checks
        ],
        "setup": run.setup,
        "notes": run.notes,
    }


def warning_latencies_s(result: Result) -> list[float]:
    run = result.evidence
    played = [trial for trial in run.trials if trial.start_s < run.duration_s]
    return [run.warning_latency_s(trial) for trial in played]


def _spread(spread: Spread) -> dict[str, float | None]:
    return {name: _number(value) for name, value in spread._asdict().items()}


def _number(value: float) -> float | None:
    return round(value, 4) if math.isfinite(value) else None


def _clean(text: str) -> str:
    return _NOT_XML.sub("?", text)
