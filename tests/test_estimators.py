import csv

import numpy as np
import pytest

from cython_core.samples import Signal
from edge.drives import Reading, read_drives
from firmware_bridge.canbus.vehicle import load_plan
from tests.drives import Drive, at, monitor_for, run
from tests.openlka import openlka_samples


def steered_drive(speed_mps, gain_per_m=0.012, offset_rad=0.1, duration_s=120):
    """`gain_per_m` is at a crawl, and halves by 30 m/s."""
    drive = Drive(duration_s, rate_hz=50)
    speed_mps = speed_mps(drive.times_s) if callable(speed_mps) else speed_mps
    angle_rad = 0.08 * np.sin(drive.times_s)
    yaw_rate = gain_per_m / (1 + (speed_mps / 30) ** 2) * speed_mps * angle_rad
    drive.set(Signal.SPEED, speed_mps).set(Signal.STEERING_ANGLE, angle_rad + offset_rad)
    return drive.set(Signal.YAW_RATE, yaw_rate + drive.random.normal(0, 0.003, len(angle_rad)))


def test_steer_gain_follows_speed_and_finds_the_steering_offset():
    drive = steered_drive(lambda time_s: 22 + 12 * np.sin(time_s / 10), 0.025, duration_s=300)
    late = drive.decide()[-2000:]
    expected_per_m = 0.025 / (1 + (late["speed_mps"] / 30) ** 2)
    assert late["steer_gain_per_m"] == pytest.approx(expected_per_m, rel=0.06)
    assert late["steering_offset_rad"] == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    "drive",
    [
        steered_drive(2),
        steered_drive(8).set(Signal.REVERSE, 1),
        steered_drive(-8),
        steered_drive(20, gain_per_m=-0.02),
        steered_drive(20).set(Signal.YAW_RATE, np.nan),
    ],
    ids=["parking", "reverse gear", "backwards", "wrong sign", "no yaw rate"],
)
def test_the_profiles_steer_gain_stays_where_nothing_sound_can_be_learnt(drive):
    decisions = drive.decide()
    assert decisions["steer_gain_per_m"] == pytest.approx(0.02)
    assert np.isnan(decisions["steering_offset_rad"]).all()


@pytest.mark.parametrize(
    ("folder", "vehicle", "gain_per_m"),
    [
        ("comma2k19-rav4", "toyota-rav4", 0.014),
        ("ford-mustang-s550", "ford-mustang-s550", 0.019),
    ],
)
def test_steer_gain_of_real_cars_from_their_bus(shared, folder, vehicle, gain_per_m):
    folder = shared / "data" / folder
    plan = load_plan(vehicle, dbcs={"main": next(folder.glob("*.dbc"))})
    drive = next(read_drives([folder / "drive.log.gz"], Reading(plan)))
    late = run(monitor_for(), drive.samples(), 60)[-250:]
    assert np.median(late["steer_gain_per_m"]) == pytest.approx(gain_per_m, rel=0.2)
    assert np.degrees(late["steering_offset_rad"][-1]) == pytest.approx(0, abs=2)


@pytest.mark.parametrize(
    ("car", "gain_per_m"), [("silverado", 0.013), ("g70", 0.020), ("equinox", 0.019)]
)
def test_steer_gain_of_the_openlka_cars(shared, car, gain_per_m):
    folder = shared / "data" / "openlka-lane"
    gains_per_m = []
    for segment in csv.DictReader((folder / "segments.csv").read_text().splitlines()):
        if segment["file"].startswith(car) and abs(float(segment["c_corr"])) > 0.9:
            late = run(monitor_for(), openlka_samples(folder / segment["file"]), 60)[750:]
            gains_per_m.append(np.median(late["steer_gain_per_m"]))
    assert np.median(gains_per_m) == pytest.approx(gain_per_m, rel=0.12)


def test_acceleration_is_estimated_from_speed_alone():
    drive = Drive(10)
    decisions = drive.set(Signal.SPEED, np.clip(40 - 4 * drive.times_s, 0, 32)).decide()
    assert at(decisions, 4)["acceleration_mps2"] == pytest.approx(-4, abs=0.3)
    assert at(decisions, 4)["speed_mps"] == pytest.approx(24, abs=0.1)


def with_lines(drive, offset_m, width_m=3.6):
    drive.set(Signal.LEFT_LINE, width_m / 2 - offset_m)
    return drive.set(Signal.RIGHT_LINE, -width_m / 2 - offset_m)


@pytest.mark.parametrize("lines", [False, True])
def test_the_lane_state_survives_a_lane_change(lines):
    drive = Drive(10, 90, rate_hz=25)
    offset_m = (0.5 * drive.times_s + 1.8) % 3.6 - 1.8
    if lines:
        with_lines(drive, offset_m)
    else:
        drive.set(Signal.LANE_OFFSET, offset_m).set(Signal.LANE_WIDTH, 3.6)
    decisions = drive.decide()[40:]
    assert decisions["lane_offset_m"] == pytest.approx(offset_m[40:], abs=0.05)
    assert decisions["lane_heading_rad"] == pytest.approx(0.5 / 25, rel=0.15)


def test_the_quality_gate_falls_back_on_one_line_and_then_on_none():
    drive = with_lines(Drive(20, 90, rate_hz=25), 0.4)
    drive.signals[Signal.LEFT_LINE][drive.during(5, 15)] = 0.2
    drive.set(Signal.LEFT_LINE_QUALITY, drive.times_s < 5)
    decisions = drive.set(Signal.RIGHT_LINE_QUALITY, drive.times_s < 10).decide()
    assert at(decisions, 9.9)["lane_offset_m"] == pytest.approx(0.4, abs=0.01)
    assert np.isnan(at(decisions, 13)["lane_offset_m"])


@pytest.mark.parametrize("repeats", [False, True])
def test_a_camera_that_updates_every_two_seconds_gives_a_smooth_lane_state(repeats):
    drive = Drive(60, 90, rate_hz=10)
    drive.set(Signal.LANE_OFFSET, 0.6 * np.sin(0.25 * (drive.times_s // 2 * 2)))
    for start_s in [] if repeats else range(0, 60, 2):
        drive.silence(start_s + 0.1, 1.9, Signal.LANE_OFFSET)
    decisions = drive.decide()[150:]
    true_m = 0.6 * np.sin(0.25 * decisions["time_ns"] / 1e9)
    assert decisions["lane_offset_m"] == pytest.approx(true_m, abs=0.25)
    assert np.abs(decisions["lane_heading_rad"]).max() * 25 < 0.3
