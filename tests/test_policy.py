from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cython_core.gaze_model import GazeClassifier, GazeModel, GlanceDynamics
from cython_core.parameters import Reward
from cython_core.samples import Indicator, Signal, Zone
from cython_core.solver import Solver
from edge.decision import Cause, Stage
from edge.monitor import Policy
from edge.profile import load_profile
from tests.drives import Drive, at, spans_s

RATES_HZ = [5, 10, 25, 60, 120]


def near(time_s, within_s=0.041):
    return pytest.approx(time_s, abs=within_s)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("speed_kmh", [10, 20, 60, 130])
@pytest.mark.parametrize("profile", ["test-track", "motorway"])
def test_agb_warns_at_the_models_threshold(profile, speed_kmh, rate_hz):
    threshold_s = Solver(load_profile(profile)).threshold_s(speed_kmh / 3.6, 0.96)
    drive = Drive(25, speed_kmh, [(5, 15)], rate_hz)
    # A slow tracker leaves some doubt whether a glance of ten seconds was really unbroken.
    within_s = 0.21 if rate_hz == 5 and threshold_s > 10 else 0.041
    assert drive.starts_s(Policy.AGB, profile) == [near(5 + threshold_s, within_s)]


def test_a_glance_that_starts_with_the_drive_has_the_same_threshold():
    assert Drive(10, 80, [(0, 5)]).starts_s(Policy.AGB) == [near(2.72)]


def test_agb_carries_the_belief_at_the_speeds_really_driven():
    drive = Drive(20, glances=[(5, 10)])
    braking_kmh = np.clip(100 - 14.4 * (drive.times_s - 4), 60, 100)
    decisions = drive.set(Signal.SPEED, braking_kmh / 3.6).decide(Policy.AGB)
    solver, survival = Solver(load_profile()), 1
    yy, yh, hh = solver.belief(decisions["speed_mps"][125])
    for now, after in pairwise(decisions[125:226]):
        travel_m = 0.04 * float(now["speed_mps"])
        yy, yh, hh = yy + 2 * travel_m * yh + travel_m**2 * hh + 1e-5, yh + travel_m * hh, hh + 1e-7
        situation = now["speed_mps"], now["acceleration_mps2"], 0.02
        survival *= 1 - solver.return_probability(*situation, (yy, yh, hh))
        if after["glance_s"] > 0:
            assert after["warning_index"] == pytest.approx(1 - survival, abs=0.003)
    assert survival < 0.1


@pytest.mark.parametrize("policy", [Policy.EOR, Policy.ATTEND])
def test_the_timers_warn_at_two_seconds(policy):
    assert Drive(30, 100, [(5, 1.9), (15, 2.1)]).starts_s(policy) == [near(17)]


def test_attend_adds_up_glances_and_spares_mirror_checks():
    ((start_s, _, cause),) = Drive(12, 100, [(5, 1.5), (7, 1.5)]).warnings(Policy.ATTEND)
    assert (start_s, cause) == (near(7.9, 0.1), Cause.ACCUMULATED_GLANCES)
    assert Drive(12, 100, [(5, 5, Zone.MIRROR)]).starts_s(Policy.ATTEND) == [near(8)]


@pytest.mark.parametrize(
    ("profile", "speed_kmh", "after_s"),
    [("motorway", 20, 2.96), ("motorway", 110, 2.08), ("test-track", 130, 1.0)],
)
def test_default_keeps_agb_from_one_to_three_seconds(profile, speed_kmh, after_s):
    decisions = Drive(12, speed_kmh, [(5, 5)]).decide(profile=profile)
    assert spans_s(decisions["stage"])[0][0] == near(5 + after_s, 1e-6)
    assert at(decisions, 6)["threshold_s"] == near(after_s, 1e-6)


@pytest.mark.parametrize("speed_kmh", [0, 19.5])
def test_default_is_quiet_below_20_kmh_such_as_at_a_junction(speed_kmh):
    looks = [(start_s, 5, Zone.WINDOW) for start_s in range(2, 50, 6)]
    assert Drive(60, speed_kmh, looks).warnings() == []


def test_the_glance_timer_runs_below_20_kmh_too():
    drive = Drive(15, glances=[(2, 12)])
    assert drive.set(Signal.SPEED, drive.times_s * 2 / 3.6).starts_s() == [near(10, 0.1)]


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("policy", Policy)
def test_a_warning_lasts_until_just_after_the_gaze_comes_back(policy, rate_hz):
    ((_, end_s, cause),) = Drive(20, 100, [(5, 8)], rate_hz).warnings(policy)
    assert 13 < end_s < 13.6
    assert cause == Cause.LONG_GLANCE


def test_stages_rise_and_a_warning_soon_after_resumes_its_stage():
    stages = Drive(60, 40, [(5, 6), (12, 3.5), (50, 3.2)]).decide()["stage"]
    changes = np.flatnonzero(np.diff(stages)) + 1
    assert [(round(tick * 0.04, 2), stages[tick]) for tick in changes] == [
        (7.96, Stage.VISUAL),
        (8.28, Stage.CHIME),
        (9.96, Stage.URGENT),
        (11.28, Stage.SILENT),
        (14.96, Stage.URGENT),
        (15.8, Stage.SILENT),
        (52.96, Stage.VISUAL),
        (53.48, Stage.SILENT),
    ]


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("period_s", [2, 4])
def test_ten_seconds_away_within_thirty_warn_despite_looks_back(period_s, rate_hz):
    glances = [(5 + period_s * n, 1.6) for n in range(7)]
    ((start_s, _, cause),) = Drive(40, 60, glances, rate_hz).warnings()
    assert (start_s, cause) == (near(5.4 + 6 * period_s, 0.2), Cause.ACCUMULATED_GLANCES)


def test_less_than_ten_seconds_within_thirty_does_not_warn():
    assert Drive(120, 60, [(start_s, 1.6) for start_s in range(5, 115, 5)]).warnings() == []


def test_the_sum_chimes_at_once_and_starts_afresh():
    decisions = Drive(36, 60, [(5 + 2 * n, 1.6) for n in range(15)]).decide()
    chimes = spans_s(decisions["stage"] == Stage.CHIME)
    assert [start_s for start_s, _ in chimes] == [near(17.4), near(31.4)]


@pytest.mark.parametrize("zone", [Zone.MIRROR, Zone.CLUSTER])
def test_checks_get_a_second_more_and_add_up_slowly(zone):
    assert Drive(12, 130, [(5, 5, zone)]).starts_s(profile="test-track") == [near(7)]
    assert Drive(60, 130, [(start_s, 0.9, zone) for start_s in range(2, 58, 2)]).warnings() == []


@pytest.mark.parametrize(
    ("indicator", "zone", "speed_kmh", "after_s"),
    [
        (Indicator.LEFT, Zone.WINDOW, 25, 4.96),
        (Indicator.RIGHT, Zone.WINDOW, 25, 2.96),
        (Indicator.BOTH, Zone.WINDOW, 25, 2.96),
        (Indicator.LEFT, Zone.CABIN, 25, 2.96),
        (Indicator.LEFT, Zone.WINDOW, 130, 2.96),
    ],
)
def test_only_a_look_into_the_signalled_turn_gets_longer(indicator, zone, speed_kmh, after_s):
    drive = Drive(15, speed_kmh, [(5, 8, zone)]).as_angles().set(Signal.INDICATOR, indicator)
    assert drive.starts_s() == [near(5 + after_s)]


def test_shut_eyes_chime_after_a_second_with_the_head_straight():
    drive = Drive(20, 60).as_angles().set(Signal.EYE_CLOSURE, 0.1)
    for start_s, length_s in ((4, 0.3), (7, 0.8), (12, 3)):
        drive.signals[Signal.EYE_CLOSURE][drive.during(start_s, length_s)] = 0.95
    ((start_s, end_s, cause),) = drive.warnings()
    assert (start_s, cause) == (near(13), Cause.EYES_CLOSED)
    assert 15 < end_s < 16
    assert at(drive.decide(), start_s)["stage"] == Stage.CHIME


rates = st.tuples(*[st.sampled_from([0.001, 4])] * 3, st.sampled_from([0.05, 4]))
slopes = st.sampled_from([0.05, 20])
gaze_models = st.builds(
    GazeModel,
    classifier=st.builds(GazeClassifier, st.sampled_from([-5, 0]), slopes, slopes, slopes),
    dynamics=st.builds(GlanceDynamics, rates, rates, st.sampled_from([0.01, 0.2])),
)


@pytest.mark.parametrize("reward", [Reward(0, 0, 0, -1, 50, -50), Reward(-1e6, -1e6, 0, -1, 0, 0)])
@settings(max_examples=25)
@given(gaze_models, st.sampled_from([5, 10, 60]), st.sampled_from([Zone.CABIN, Zone.CLUSTER]))
def test_the_eu_ceilings_hold_with_any_profile(reward, gaze, rate_hz, zone):
    profile = replace(load_profile(), reward=reward, gaze=gaze)
    for speed_kmh, limit_s in ((20, 6), (50, 3.5), (200, 3.5)):
        drive = Drive(15, speed_kmh, [(5.1, 8, zone)], rate_hz).set(Signal.INDICATOR, 1)
        decisions = drive.as_angles(head=0).decide(profile=profile)
        assert spans_s(decisions["stage"] >= Stage.CHIME)[0][0] <= 5.1 + limit_s


@pytest.mark.parametrize("zone", [Zone.CLUSTER, Zone.WINDOW])
def test_neither_the_cluster_nor_a_forgotten_indicator_excuses_without_end(zone):
    drive = Drive(40, 80, [(start_s, 1.6, zone) for start_s in range(2, 38, 2)])
    assert drive.set(Signal.INDICATOR, Indicator.LEFT).warnings()[0][2] == Cause.ACCUMULATED_GLANCES


def test_a_speed_of_1_hz_keeps_a_standing_car_quiet():
    drive = Drive(20, 0, [(5, 10, Zone.WINDOW)])
    for start_s in range(20):
        drive.silence(start_s + 0.01, 0.99, Signal.SPEED)
    assert drive.warnings() == []
