import numpy as np
import pytest

from cython_core.gaze_model import DWELL_KNOTS_S, GlanceDynamics
from cython_core.samples import Signal, Zone
from edge.decision import Cause, Fault
from edge.monitor import Installation, Policy
from tests.drives import DIRECTIONS_DEG, Drive, at, fault_spans_s
from tests.noisy_gaze import attentive_hour, on_time_shares

AWAY_ZONES = [Zone.MIRROR, Zone.WINDOW, Zone.CLUSTER, Zone.CABIN]
EYES = Signal.GAZE_YAW, Signal.GAZE_PITCH
HEAD = Signal.HEAD_YAW, Signal.HEAD_PITCH


def plain_forward_filter(seen_away):
    """P(away) and the median age at 25 Hz, with a hypothesis for every age."""
    dynamics, ages = GlanceDynamics(), np.arange(len(seen_away) + 16)
    leave = 0.04 * np.interp(ages * 0.04, DWELL_KNOTS_S, dynamics.leave_rate_per_s)
    back = 0.04 * np.interp(ages * 0.04, DWELL_KNOTS_S, dynamics.return_rate_per_s)
    road, away = 0.5 * (ages == 15), 0.5 * (ages == 0)
    for seen in seen_away:
        leaving, returning = road @ leave, away @ back
        road = road * (1 - leave) + returning * (ages == 0)
        away = (away * (1 - back) + leaving * (ages == 0)) * (9 if seen else 1 / 9)
        road, away = np.array([road, away]) / (road.sum() + away.sum())
        yield away.sum(), np.searchsorted(np.cumsum(away), away.sum() / 2)
        road, away = np.roll(road, 1), np.roll(away, 1)


def test_the_filter_agrees_with_a_plain_forward_filter():
    drive = Drive(40, 100, [(3, 1), (4.3, 4), (12, 0.3), (20, 2.5), (30, 4.9)], 25)
    drive.spoil(0.15, blinks_per_s=1e-9)
    probability, age = np.array(list(plain_forward_filter(drive.zones != Zone.ROAD))).T
    decisions = drive.decide()
    away = decisions["zone"] != Zone.ROAD
    assert away.sum() > 250
    assert decisions["away_probability"] == pytest.approx(probability, abs=1e-6)
    assert decisions["glance_s"][away] == pytest.approx(age[away] * 0.04, abs=1e-6)


@pytest.mark.parametrize("rate_hz", [5, 10, 30, 60, 120])
@pytest.mark.parametrize(
    ("zone", "length_s"), [(Zone.ROAD, 0.06), (Zone.UNKNOWN, 0.3), (Zone.CLOSED, 0.3), (None, 0.45)]
)
def test_a_stray_frame_blink_or_dropout_does_not_reset_a_glance(zone, length_s, rate_hz):
    drive = Drive(12, 100, [(5, 5)], rate_hz)
    if zone is None:
        drive.silence(6, length_s, Signal.GAZE_ZONE)
    else:
        drive.zones[drive.during(6, length_s)] = zone
    assert drive.starts_s(Policy.EOR) == [pytest.approx(7)]


@pytest.mark.parametrize("rate_hz", [10, 30, 120])
def test_a_real_look_back_does_reset_it(rate_hz):
    assert Drive(12, 100, [(5, 1.5), (6.9, 1.5)], rate_hz).warnings(Policy.EOR) == []


@pytest.mark.parametrize("rate_hz", [25, 60, 120])
def test_warnings_stay_on_time_under_noise_where_a_plain_timer_fails(rate_hz):
    filtered, plain = on_time_shares(rate_hz)
    assert filtered >= 0.95
    assert plain < 0.05


@pytest.mark.parametrize("rate_hz", [25, 60])
def test_no_warning_in_a_noisy_hour_of_attentive_driving(rate_hz):
    assert attentive_hour(rate_hz).warnings() == []


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("eyes", "head"), [(1, 0.6), (1, 0), (1, None), (None, 0.75)])
def test_zones_from_eyes_head_or_both_on_either_side(eyes, head, side):
    sign = 1 if side == "left" else -1
    directions = {zone: (sign * yaw, pitch) for zone, (yaw, pitch) in DIRECTIONS_DEG.items()}
    glances = [(30 + 3 * n, 1, zone) for n, zone in enumerate(AWAY_ZONES)]
    drive = Drive(45, 100, glances).as_angles(eyes=eyes, head=head, directions=directions)
    decisions = drive.decide(installation=Installation(driver_side=side))
    assert [at(decisions, start_s + 0.8)["zone"] for start_s, _, _ in glances] == AWAY_ZONES
    assert at(decisions, 44)["zone"] == Zone.ROAD


def test_gaze_of_no_quality_gives_way_to_the_head():
    drive = Drive(12, 100, [(5, 5)]).as_angles(eyes=0, head=0.75)
    assert drive.set(Signal.GAZE_QUALITY, 0.9).warnings() == []
    assert drive.set(Signal.GAZE_QUALITY, 0.05).starts_s(Policy.EOR) == [pytest.approx(7)]


def test_a_head_that_stays_ahead_does_not_end_a_glance_of_hidden_eyes():
    drive = Drive(20, 100, [(5, 4)]).as_angles(head=0).set(Signal.GAZE_QUALITY, 1)
    drive.signals[Signal.GAZE_QUALITY][drive.during(5.5, 20)] = 0
    ((start_s, end_s, _),) = drive.warnings(Policy.EOR)
    assert start_s == pytest.approx(7, abs=0.05)
    assert end_s < 10


@pytest.mark.parametrize(
    ("signal", "value"),
    [(Signal.YAW_RATE, 0.25), (Signal.LANE_CURVATURE, 0.022), (Signal.STEERING_ANGLE, 1.1)],
)
def test_a_look_into_a_bend_is_on_the_road(signal, value):
    drive = Drive(40, 40, [(30, 6)]).as_angles(directions={Zone.ROAD: (0, 0), Zone.CABIN: (28, 0)})
    assert len(drive.warnings()) == 1
    assert drive.set(signal, value * (drive.zones != Zone.ROAD)).warnings() == []


@pytest.mark.parametrize("eyes", [1, None])
@pytest.mark.parametrize("askew_deg", [(0, 0), (30, 0), (-25, -20), (10, 22)])
def test_an_askew_tracker_is_learnt_without_false_warnings(askew_deg, eyes):
    checks = [(start_s, 0.8, Zone.MIRROR) for start_s in range(1, 60, 7)]
    drive = Drive(75, glances=[*checks, (65, 4)]).as_angles(askew_deg, eyes, head=0.75)
    drive.set(Signal.SPEED, np.clip(2 * (drive.times_s - 8), 0, 28))
    ((start_s, end_s),) = fault_spans_s(drive.decide(), Fault.LEARNING_STRAIGHT_AHEAD)
    assert (start_s, end_s) == (0, pytest.approx(30, abs=4))
    assert drive.starts_s(Policy.EOR) == [pytest.approx(67, abs=0.1)]


@pytest.mark.parametrize("phone_deg", [(-25, -22), (0, -25), (-35, -5)])
def test_a_phone_watched_most_of_the_time_is_not_learnt_as_the_road(phone_deg):
    glances = [(start_s, 2.2) for start_s in range(0, 600, 3)]
    drive = Drive(620, 100, [*glances, (612, 4)], 30)
    drive.as_angles((5, 3), directions={Zone.ROAD: (0, 0), Zone.CABIN: phone_deg})
    decisions = drive.decide()
    assert fault_spans_s(decisions, Fault.LEARNING_STRAIGHT_AHEAD)[0][1] < 60
    assert all(at(decisions, time_s + 2.8)["zone"] == Zone.ROAD for time_s, _ in glances)
    assert all(at(decisions, time_s + 1)["zone"] != Zone.ROAD for time_s, _ in glances[1:])


def test_tracking_lost_in_mid_glance_continues_the_glance_for_ten_seconds():
    drive = Drive(30, 100, [(5, 20)]).as_angles().silence(5.3, 25, *EYES, *HEAD)
    ((start_s, end_s, cause),) = drive.warnings(Policy.EOR)
    assert (start_s, cause) == (pytest.approx(7), Cause.LONG_GLANCE)
    assert end_s == pytest.approx(15.5, abs=0.1)
    assert fault_spans_s(drive.decide(), Fault.GAZE_UNAVAILABLE) == [(pytest.approx(6), 30)]


@pytest.mark.parametrize("askew_deg", [(30, 0), (40, 0), (30, -15)])
def test_a_mirror_near_an_askew_trackers_zero_is_not_learnt_as_the_road(askew_deg):
    checks = [(start_s, 0.8, Zone.MIRROR) for start_s in range(9, 200, 10)]
    directions = {Zone.ROAD: (0, 0), Zone.MIRROR: (-32, 14)}
    drive = Drive(200, 90, checks, 30).as_angles(askew_deg, head=None, directions=directions)
    assert drive.warnings() == []


def test_nor_is_a_phone_near_that_zero():
    drive = Drive(200, 90, [(start_s, 3) for start_s in range(1, 180, 4)] + [(190, 6)], 30)
    drive.as_angles((20, 0), directions={Zone.ROAD: (0, 0), Zone.CABIN: (-25, -20)})
    assert [start_s for start_s in drive.starts_s() if start_s > 181] == [
        pytest.approx(192.5, abs=0.1)
    ]


def test_a_tracker_that_was_stuck_at_the_start_is_learnt_afresh():
    drive = Drive(120, rate_hz=30).as_angles(eyes=None)
    drive.signals[Signal.HEAD_YAW][:1800], drive.signals[Signal.HEAD_PITCH][:1800] = 0.1, 0.3
    assert drive.warnings() == []


def test_frozen_eyes_are_reported_and_give_way_to_the_head():
    drive = Drive(50, 100, [(40, 5)]).as_angles()
    for signal in EYES:
        drive.signals[signal][drive.during(30, 20)] = 0.01
    drive.set(Signal.EYE_CLOSURE, drive.times_s % 3 > 2.85)
    assert drive.starts_s(Policy.EOR) == [pytest.approx(42, abs=0.1)]
    assert fault_spans_s(drive.decide(), Fault.TRACKER_FROZEN) == [
        (pytest.approx(30.8, abs=0.1), 50)
    ]


def test_eyes_shut_behind_a_held_direction_warn():
    drive = Drive(40).as_angles(head=None)
    for signal in EYES:
        drive.signals[signal][drive.during(30, 8)] = 0.01
    drive.set(Signal.EYE_CLOSURE, (drive.times_s >= 30.5) & (drive.times_s < 38))
    ((start_s, _, cause),) = drive.warnings()
    assert (start_s, cause) == (pytest.approx(31.5, abs=0.1), Cause.EYES_CLOSED)


def test_zeros_for_a_lost_face_do_not_end_a_glance():
    drive = Drive(40, 100, [(30, 8)]).as_angles(head=None)
    for signal in EYES:
        drive.signals[signal][drive.during(30.6, 7)] = 0
    assert drive.starts_s(Policy.EOR) == [pytest.approx(32, abs=0.1)]


@pytest.mark.parametrize(("frames", "warnings"), [(1, 0), (3, 1)])
def test_one_stray_frame_before_a_dropout_starts_no_glance(frames, warnings):
    drive = Drive(20, 60, [(10, 8, Zone.UNKNOWN), (10, frames / 60)])
    assert len(drive.warnings()) == warnings
