"""Time the solver and the tick on this machine.

Each call is made from Python, on inputs that change every call, and timed alone. The tick is in
mid-glance under the default policy, with every signal present and gaze at 60 Hz.

example:
  eyesup bench --json
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

from edge.cli import SUCCESS, add_json_option, print_json
from edge.monitor import build_tables, create_monitor
from edge.profile import BUILT_IN, load_profile
from edge.workloads import solve_workload, tick_workload

CALLS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="P", help=f"a TOML file, or {', '.join(BUILT_IN)}")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    profile = load_profile(arguments.profile)
    started_s = time.perf_counter()
    tables = build_tables(profile)
    build_s = time.perf_counter() - started_s
    solves = solve_workload(tables.solver, CALLS)
    monitor = create_monitor(profile, tables=tables)
    ticks = _time_each(monitor.tick, tick_workload(CALLS))
    durations_us = {
        "exact_solve": [us for us, _ in _time_each(tables.solver.return_probability, solves)],
        "table_solve": [us for us, _ in _time_each(tables.return_probability, solves)],
        "tick": [us for us, decision in ticks if decision.glance_s > 0],
    }
    if arguments.json:
        medians = {f"{name}_us": statistics.median(us) for name, us in durations_us.items()}
        print_json({**medians, "table_build_s": build_s, "tables_used": not tables.too_coarse})
        return SUCCESS
    print(f"{'':12} {'median':>9} {'p99':>9}")
    for name, us in durations_us.items():
        median_us, p99_us = statistics.median(us), statistics.quantiles(us, n=100)[-1]
        print(f"{name.replace('_', ' '):12} {median_us:6.2f} us {p99_us:6.2f} us")
    verdict = "too coarse, so every solve is exact" if tables.too_coarse else "in use"
    print(
        f"tables: {len(bytes(tables)) / 1e6:.1f} MB, built in {build_s:.2f} s, "
        f"worst error {tables.worst_error:.1e}: {verdict}"
    )
    return SUCCESS


def _time_each(
    function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]
) -> list[tuple[float, Any]]:
    """Each call's duration in microseconds, one reading of the clock included, and its result."""
    clock_ns = time.perf_counter_ns
    timed = []
    for call in calls:
        started_ns = clock_ns()
        result = function(*call)
        ended_ns = clock_ns()
        timed.append(((ended_ns - started_ns) / 1e3, result))
    return timed
