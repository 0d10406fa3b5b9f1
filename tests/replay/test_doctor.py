import math
import struct
import threading

import numpy as np
import pytest

from cython_core.samples import Indicator, Signal
from firmware_bridge.canbus.vehicle import SHIPPED
from tests.drives import Drive
from tests.replay.test_replay import save
from tests.service.car import TRACKER, Car

FOLDERS = {"toyota-rav4": "comma2k19-rav4", "ford-mustang-s550": "ford-mustang-s550"}


def problems(result):
    return {(f["check"], *f["signals"]) for f in result["findings"] if f["level"] == "problem"}


@pytest.fixture
def examine(eyesup, shared, tmp_path):
    def with_change(vehicle, old="", new=""):
        (dbc,) = (shared / "data" / FOLDERS[vehicle]).glob("*.dbc")
        text = (SHIPPED / f"{vehicle}.toml").read_text()
        assert old in text
        (tmp_path / "car.toml").write_text(text.replace(old, new))
        arguments = dbc.with_name("drive.log.gz"), "--vehicle", tmp_path / "car.toml", "--dbc", dbc
        return eyesup.json("doctor", *arguments, exit_code=int(old != new))

    return with_change


@pytest.mark.parametrize(("vehicle", "speed_hz"), [("toyota-rav4", 41), ("ford-mustang-s550", 40)])
def test_the_shipped_cars_pass(examine, vehicle, speed_hz):
    result = examine(vehicle)
    assert result["signals"]["speed"]["rate_hz"] == pytest.approx(speed_hz, abs=1)
    assert sum(finding["check"] == "sign and unit" for finding in result["findings"]) >= 2


@pytest.mark.parametrize(
    "signal", ["speed", "acceleration", "yaw_rate", "steering_angle", "steering_rate"]
)
def test_a_flipped_sign_is_named(examine, signal):
    result = examine("toyota-rav4", f"\n{signal} = {{", f"\n{signal} = {{ scale = -1,")
    assert problems(result) - {("unit", "speed")} == {("sign", signal)}


def test_with_no_third_witness_both_suspects_are_named(examine):
    result = examine("ford-mustang-s550", "yaw_rate = {", "yaw_rate = { scale = -1,")
    assert problems(result) == {("sign", "steering_angle", "yaw_rate")}


@pytest.mark.parametrize(
    ("old", "new", "signal", "hint"),
    [
        ('"km/h"', '"m/s"', "speed", "km/h and m/s"),
        ('"km/h"', '"mph"', "speed", "km/h and mph"),
        ('"m/s2"', '"g"', "acceleration", "g and m/s2"),
        ('"deg"', '"rad"', "steering_angle", "degrees and radians"),
        ('YAW_RATE", unit = "deg/s"', 'YAW_RATE", unit = "rad/s"', "yaw_rate", "radians"),
    ],
)
def test_a_wrong_unit_is_named(examine, old, new, signal, hint):
    findings = examine("toyota-rav4", old, new)["findings"]
    assert any(signal in f["signals"] and hint in f["text"] for f in findings), findings


def winding_drive():
    drive = Drive(300, rate_hz=20)
    times_s = drive.times_s
    curvature = 0.002 * np.sin(times_s / 8)
    speed_mps = 25 + 3 * np.sin(times_s / 5)
    offset_m, drift_mps = 0.4 * np.sin(times_s / 2), 0.2 * np.cos(times_s / 2)
    signals = {
        Signal.SPEED: speed_mps,
        Signal.YAW_RATE: speed_mps * curvature,
        Signal.STEERING_ANGLE: curvature / 0.015,
        Signal.LANE_CURVATURE: curvature,
        Signal.LANE_HEADING: drift_mps / speed_mps,
        Signal.LATERAL_SPEED: drift_mps,
        Signal.LEFT_LINE: 1.8 - offset_m,
        Signal.RIGHT_LINE: -1.8 - offset_m,
        Signal.LEAD_DISTANCE: 40 + 10 * np.sin(times_s / 6),
        Signal.LEAD_RELATIVE_SPEED: 10 / 6 * np.cos(times_s / 6),
    }
    for signal, values in signals.items():
        drive.set(signal, values + drive.random.normal(0, 0.02 * values.std(), len(values)))
    turning = [curvature > 0.0018, curvature < -0.0018]
    return drive.set(Signal.INDICATOR, np.select(turning, [Indicator.LEFT, Indicator.RIGHT]))


@pytest.mark.parametrize(
    "name", ["lane_curvature", "lane_heading", "lateral_speed", "lead_relative_speed", "indicator"]
)
def test_flipped_lane_and_lead_signals_are_named(eyesup, tmp_path, name):
    drive, signal = winding_drive(), Signal[name.upper()]
    assert eyesup.json("doctor", save(tmp_path / "right.csv", only=drive))["passed"]
    values = drive.signals[signal]
    drive.set(signal, -values % 3 if signal == Signal.INDICATOR else -values)
    result = eyesup.json("doctor", save(tmp_path / "wrong.csv", only=drive), exit_code=1)
    assert problems(result) == {("sign", name)}


def test_slow_invalid_and_absent_signals_are_named(eyesup, car, tmp_path):
    mine = car(
        'speed = { from = "MOTION.SPEED" }\nbrake = { from = "BODY.LEFT" }\n'
        'yaw_rate = { from = "MOTION.YAW", unit = "deg/s", timeout_s = 3 }'
    )
    log = tmp_path / "drive.log"
    log.write_text("".join(f"({t}) can0 100#100E8000\n({t}) can0 102#\n" for t in range(0, 60, 2)))
    assert problems(eyesup.json("doctor", log, "--vehicle", mine.path, exit_code=1)) == {
        ("rate", "speed"),
        ("invalid", "yaw_rate"),
        ("missing", "brake"),
        ("short_frames", "brake"),
    }
    assert "4 problems" in eyesup("doctor", log, "--vehicle", mine.path, exit_code=1).out


def test_live_wires_are_only_listened_to(eyesup, tmp_path):
    live, stop = Car(tmp_path), threading.Event()

    def drive():
        while not stop.wait(0.02):
            live.send(0x100, struct.pack("<HB", 3000, 0))

    sender = threading.Thread(target=drive)
    sender.start()
    try:
        config = live.configure(TRACKER)
        result = eyesup.json("doctor", "--config", config, "--duration", 1.5, exit_code=1)
    finally:
        stop.set()
        sender.join()
    assert live.hear(object) == []
    live.close()
    assert math.isclose(result["signals"]["speed"]["most"], 30)
    assert any("the tracker is down" in finding["text"] for finding in result["findings"])


def test_it_needs_something_to_check(eyesup):
    assert "--config" in eyesup.refusal("doctor")
    assert "--duration" in eyesup.refusal("doctor", "--duration", "nan")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda drive: drive.set(Signal.GAZE_QUALITY, 0.05), "unusable for 100%"),
        (lambda drive: drive.set(Signal.GAZE_YAW, drive.signals[Signal.GAZE_YAW] + 2), "off the"),
    ],
)
def test_gaze_that_the_tick_cannot_use_is_a_problem(eyesup, tmp_path, spoil, words):
    drive = Drive(40).as_angles(head=None)
    eyesup("doctor", save(tmp_path / "good.csv", only=drive))
    assert words in eyesup("doctor", save(tmp_path / "bad.csv", only=spoil(drive)), exit_code=1).out
