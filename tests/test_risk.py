from dataclasses import replace

import numpy as np
import pytest

from cython_core.risk_model import RiskModel
from cython_core.samples import Indicator, Signal, Zone
from edge.decision import Cause, Stage
from edge.monitor import Policy
from edge.profile import load_profile
from firmware_bridge.streams import in_time_order, joined
from tests.drives import Drive, at, monitor_for, run, warnings_of
from tests.openlka import openlka_samples


def drifting(drift_mps, zone=Zone.CABIN):
    """A glance from 5 s, in which the car starts to drift. A wheel is on the line at 0.85 m."""
    drive = Drive(9, 70, [(5, 2.8, zone)], 25)
    return drive.set(Signal.LANE_OFFSET, drift_mps * np.clip(drive.times_s - 5, 0, 3))


def following(gap_m, closing_mps, glances=((5, 2.8),), zone=Zone.CABIN):
    """`gap_m` is the gap at 5 s."""
    drive = Drive(9, 70, [(*glance, zone) for glance in glances], 10)
    drive.set(Signal.LEAD_DISTANCE, gap_m - closing_mps * (drive.times_s - 5))
    return drive.set(Signal.LEAD_RELATIVE_SPEED, -closing_mps)


@pytest.mark.parametrize("side", [1, -1])
def test_a_drift_warns_a_reaction_time_before_the_line(side):
    ((start_s, _, cause),) = drifting(0.4 * side).warnings()
    assert cause == Cause.LANE_DEPARTURE
    assert 0.7 < 5 + 0.85 / 0.4 - start_s < 1.3
    assert at(drifting(0.4 * side).decide(), start_s)["stage"] == Stage.CHIME


def test_a_steady_lane_position_does_not_shorten_a_glance():
    assert drifting(0).warnings() == []
    assert drifting(0).set(Signal.LANE_OFFSET, 0.95).warnings() == []


def test_a_signalled_lane_change_does_not_shorten_a_glance():
    assert drifting(0.4).set(Signal.INDICATOR, Indicator.LEFT).warnings() == []
    assert len(drifting(0.4).set(Signal.INDICATOR, Indicator.RIGHT).warnings()) == 1


@pytest.mark.parametrize("signal", [Signal.YAW_RATE, Signal.STEERING_ANGLE])
def test_a_bend_that_the_steering_does_not_follow_warns_before_the_offset_shows_it(signal):
    def start_s(with_bend):
        drive = drifting(0)
        since_s = np.clip(drive.times_s - 5.8, 0, 2)
        drive.set(Signal.LANE_OFFSET, -0.5 * 1.5 * since_s**2).set(signal, 0)
        if with_bend:
            drive.set(Signal.LANE_CURVATURE, (since_s > 0) * 1.5 / (70 / 3.6) ** 2)
        return drive.starts_s()[0]

    assert start_s(True) < start_s(False) - 0.15


def test_the_faster_the_gap_closes_the_sooner_the_warning():
    warnings = [following(30, closing_mps).warnings()[0] for closing_mps in (1, 2, 6)]
    assert {cause for _, _, cause in warnings} == {Cause.HEADWAY}
    slow_s, quicker_s, fast_s = (start_s for start_s, _, _ in warnings)
    assert slow_s > quicker_s > fast_s == pytest.approx(5.8)


def test_headway_risk_is_the_chance_that_the_glance_outlasts_the_time_left():
    now = at(following(30, 2).decide(), 6)
    gap_m, closing_mps = now["lead_distance_m"], -now["lead_relative_speed_mps"]
    times_s = np.arange(0, 30, 1e-4)
    spare_m = gap_m - closing_mps * times_s - 0.05 * times_s**2
    left_s = times_s[np.argmax(spare_m < (closing_mps + 0.1 * times_s) ** 2 / 8)]
    assert now["headway_risk"] == pytest.approx((1 / (1 + left_s - 0.7)) ** 3, rel=1e-3)


@pytest.mark.parametrize(
    "drive",
    [
        following(25, 0),
        following(25, -2),
        following(30, 6, glances=[]),
        following(30, 6, glances=[(5, 0.7)]),
        following(30, 6, glances=[(5, 0.9)], zone=Zone.MIRROR),
        following(150, 36),
    ],
    ids=["steady", "pulling away", "watching", "short glance", "mirror check", "oncoming"],
)
def test_what_is_no_risk_does_not_warn(drive):
    assert drive.warnings() == []


def test_targets_that_jump_are_no_lead_vehicle_and_do_not_unseat_one():
    drive = following(30, 0)
    clutter_m = drive.random.uniform(3, 90, 90)
    drive.set(Signal.LEAD_DISTANCE, clutter_m).set(Signal.LEAD_RELATIVE_SPEED, -8)
    assert np.isnan(drive.decide()["lead_distance_m"]).all()
    stray = (np.arange(90) % 10 >= 8) & (drive.times_s > 1)
    drive.set(Signal.LEAD_DISTANCE, np.where(stray, clutter_m / 5, 30))
    decisions = drive.set(Signal.LEAD_RELATIVE_SPEED, -8.0 * stray).decide()
    assert decisions["lead_distance_m"][25:] == pytest.approx(30, abs=0.1)


def test_a_standing_car_and_a_radar_without_speeds_are_tracked():
    assert following(70, 70 / 3.6).warnings()[0][2] == Cause.HEADWAY
    assert following(30, 5).silence(0, 9, Signal.LEAD_RELATIVE_SPEED).starts_s() == [5.8]


def test_each_part_drops_out_with_its_signal():
    drive = following(30, 6).silence(4, 5, Signal.LEAD_DISTANCE)
    assert np.isnan(at(drive.decide(), 6)[["lane_risk", "headway_risk"]].tolist()).all()
    assert drive.warnings() == []


@pytest.mark.parametrize("drive", [drifting(0.4), following(30, 6)])
def test_plain_agb_and_a_profile_that_turns_them_off_ignore_both(drive):
    assert drive.warnings(Policy.AGB) == []
    assert drive.warnings(profile=replace(load_profile(), risk=RiskModel(1, 1))) == []


def test_real_lanes_from_a_slow_camera_give_a_sound_state_and_hardly_a_warning(shared):
    checks = Drive(60, None, [(start_s, 0.9) for start_s in range(3, 58, 6)], 25).samples()
    warnings = glances = 0
    for path in (shared / "data" / "openlka-lane").glob("*.csv.gz"):
        decisions = run(monitor_for(), in_time_order(joined([openlka_samples(path), checks])), 60)
        assert not (np.abs(decisions["lane_offset_m"]) > 2.5).any()
        assert not (np.abs(decisions["lane_heading_rad"] * decisions["speed_mps"]) > 2).any()
        warnings, glances = warnings + len(warnings_of(decisions)), glances + 10
    # The clips were chosen for failures of lane keeping.
    assert warnings < 0.02 * glances


def test_a_one_touch_indicator_covers_the_lane_change_that_follows():
    drive = drifting(0.4)
    assert drive.set(Signal.INDICATOR, Indicator.LEFT * (drive.times_s < 5.2)).warnings() == []


def test_a_mirror_check_before_overtaking_does_not_warn():
    drive = following(40, 5, [(5, 1.4)], Zone.MIRROR)
    assert len(drive.warnings()) == 1
    assert drive.set(Signal.INDICATOR, Indicator.LEFT).warnings() == []


def test_a_driver_who_is_braking_enough_may_check_a_mirror():
    drive = Drive(12, None, [(6, 1.2, Zone.MIRROR)], 25)
    speed_mps = 1.5 * (17 - drive.times_s)
    drive.set(Signal.SPEED, speed_mps).set(Signal.LEAD_RELATIVE_SPEED, -speed_mps)
    assert drive.set(Signal.LEAD_DISTANCE, 5 + speed_mps**2 / 3).warnings() == []
    assert len(drive.set(Signal.SPEED, 16.5).warnings()) == 1
