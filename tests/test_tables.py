import math
import random
from dataclasses import replace

import pytest

from cython_core.parameters import Reward, SensorVariance
from cython_core.solver import Solver, SolverError
from edge.monitor import build_tables
from edge.profile import BUILT_IN, load_profile
from edge.workloads import solve_workload
from tests.drives import shared_tables

PROFILES = {name: load_profile(name) for name in BUILT_IN} | {
    "side vision": replace(load_profile(), off_road_variance=SensorVariance(9, 0.5))
}


@pytest.fixture(params=PROFILES)
def tables(request):
    return shared_tables(PROFILES[request.param])


def test_probability_is_within_a_thousandth_over_the_whole_range(tables):
    draw, solver = random.Random(1), tables.solver
    stops = [
        (speed := draw.uniform(0, 20), draw.uniform(-10, -speed / 2), gain, solver.belief(speed, d))
        for gain in (0.005, 0.02, 0.06)
        for d in range(1, 600)
    ]
    corners = [
        (speed, acceleration, gain, solver.belief(speed, 25))
        for speed in (0, 70)
        for acceleration in (-10, 10)
        for gain in (0.005, 0.06)
    ]
    errors = [
        abs(tables.return_probability(*call) - solver.return_probability(*call))
        for call in solve_workload(solver, 20_000) + stops + corners
    ]
    assert 0 < max(errors) < 1e-3
    assert len(bytes(tables)) <= 4_000_000


@pytest.mark.parametrize("gain", [0.005, 0.013, 0.06])
def test_threshold_is_within_a_tick(tables, gain):
    solver = Solver(replace(tables.solver.parameters, steer_gain=gain))
    for speed_mps in [speed_kmh / 3.6 for speed_kmh in range(0, 251, 7)]:
        survival, ticks = 1, 0
        while 1 - survival < 0.96:
            ticks += 1
            belief = solver.belief(speed_mps, ticks)
            survival *= 1 - tables.return_probability(speed_mps, 0, gain, belief)
        exact_s = solver.threshold_s(speed_mps, 0.96)
        assert ticks * 0.04 == pytest.approx(exact_s, abs=0.041)
        assert tables.threshold_s(speed_mps, gain) == pytest.approx(exact_s, abs=0.041)


@pytest.mark.parametrize("situation", [(71, 0, 0.02), (20, -11, 0.02), (20, 0, 0.1)])
def test_outside_the_range_the_solve_is_exact(situation):
    tables = shared_tables(load_profile())
    call = (*situation, tables.solver.belief(situation[0], 20))
    assert tables.return_probability(*call) == tables.solver.return_probability(*call)


def test_tables_too_coarse_for_a_profile_give_way_to_the_exact_solve():
    tables = build_tables(replace(load_profile(), reward=Reward(-5e4, -1e4, -1, -0.1, 2, -1)))
    assert tables.too_coarse
    for call in solve_workload(tables.solver, 50):
        assert tables.return_probability(*call) == tables.solver.return_probability(*call)


def test_stored_tables_answer_alike():
    built = shared_tables(load_profile())
    stored = build_tables(load_profile(), stored=bytes(built))
    for call in solve_workload(built.solver, 50):
        assert stored.return_probability(*call) == built.return_probability(*call)
    with pytest.raises(ValueError, match="bytes"):
        build_tables(load_profile(), stored=bytes(built)[:-1])


def test_a_belief_of_nan_has_a_named_status():
    with pytest.raises(SolverError, match="not finite"):
        shared_tables(load_profile()).return_probability(20, 0, 0.02, (math.nan, 0, 0))


def test_bench_gives_its_three_medians(eyesup):
    figures = eyesup.json("bench")
    assert min(figures["exact_solve_us"], figures["table_solve_us"], figures["tick_us"]) > 0
