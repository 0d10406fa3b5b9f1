"""The solver and the tick beside the thesis's dense method in C, built for this very CPU."""

import statistics
import subprocess

import pytest

from edge.monitor import build_tables, create_monitor
from edge.profile import load_profile
from edge.workloads import GLANCE_S, LEAD_IN_S, solve_workload, tick_workload

CALLS = 5000


@pytest.fixture(scope="module")
def dense_peer(shared, tmp_path_factory):
    program = tmp_path_factory.mktemp("peer") / "srmce_dense"
    source = shared / "reference" / "srmce_dense.c"
    subprocess.run(["cc", "-O3", "-march=native", source, "-lm", "-o", program], check=True)
    return program


@pytest.fixture
def compare(benchmark, dense_peer, capsys):
    def compare(function, calls, setup=None):
        """Each round is one call, with new arguments."""
        remaining = iter(calls)
        result = benchmark.pedantic(
            function, setup=setup or (lambda: (next(remaining), {})), rounds=len(calls)
        )
        if not benchmark.disabled:
            runs = [subprocess.check_output([dense_peer]).split()[-1] for _ in range(3)]
            peer_us, ours_us = statistics.median(map(float, runs)), benchmark.stats["median"] * 1e6
            benchmark.extra_info.update(peer_us=peer_us, speed_up=peer_us / ours_us)
            with capsys.disabled():
                print(f"\n{ours_us:.2f} us; dense C {peer_us:.1f} us; {peer_us / ours_us:.0f}x")
        return result

    return compare


@pytest.fixture(scope="module")
def tables():
    return build_tables(load_profile("thesis"))


def test_exact_solve(compare, tables):
    assert 0 < compare(tables.solver.return_probability, solve_workload(tables.solver, CALLS)) < 1


def test_table_solve(compare, tables):
    assert 0 < compare(tables.return_probability, solve_workload(tables.solver, CALLS)) < 1


def test_mid_glance_tick(compare):
    monitor, ticks = create_monitor(load_profile()), tick_workload(CALLS)
    mid_glance = [monitor.tick(*tick).glance_s > 0 for tick in ticks]
    monitor.reset()
    remaining = zip(ticks, mid_glance, strict=True)

    def drive_on_to_the_next():
        for tick, timed in remaining:
            if timed:
                return tick, {}
            monitor.tick(*tick)
        raise AssertionError("the drive ran out")

    decision = compare(monitor.tick, range(sum(mid_glance)), drive_on_to_the_next)
    assert decision.time_ns > LEAD_IN_S * 1e9
    assert decision.glance_s < GLANCE_S + 0.2


def test_table_build(benchmark):
    assert not benchmark(build_tables, load_profile()).too_coarse
