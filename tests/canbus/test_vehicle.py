import math

import pytest

from cython_core.samples import Indicator, SampleBuffer, Signal
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import EXTENDED
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.errors import InputError
from tests.canbus.conftest import DBC, listed

INVALID = pytest.approx(math.nan, nan_ok=True)
SPEED = 'speed = { from = "MOTION.SPEED" }'


def test_scale_and_then_offset_apply_in_the_stated_unit(car):
    mine = car('yaw_rate = { from = "MOTION.YAW", unit = "deg/s", scale = -2, offset = 3 }')
    assert mine.hears(256, "0000 0A 00") == {"yaw_rate": pytest.approx(math.radians(-7))}


def test_the_unit_is_the_dbcs_unless_stated(car):
    assert car(SPEED).hears(256, "100E 00 00") == {"speed": pytest.approx(10)}
    in_mph = car('Speed = { From = "motion.speed", Unit = "MPH" }')
    assert in_mph.hears(256, "1027 00 00") == {"speed": pytest.approx(44.704)}


def test_a_sum_across_messages_needs_every_term_fresh(car):
    mine = car('speed = { from = ["MOTION.SPEED", "WHEEL.SPEED"], scale = 0.5, timeout_s = 1 }')
    assert mine.hears(256, "100E 00 00") == {}
    assert mine.hears(257, "6C", 1.0) == {"speed": pytest.approx(20)}
    assert mine.hears(257, "6C", 1.001) == {}
    assert mine.decoder.plan.timeouts_s == {Signal.SPEED: 1}


def test_invalid_codes_come_from_the_file_and_from_value_tables(car):
    mine = car(
        'speed = { from = "MOTION.SPEED", invalid = [0xFFF0] }\n'
        'yaw_rate = { from = "MOTION.YAW", unit = "rad/s" }'
    )
    for code in ("F0FF", "FEFF", "FFFF"):
        assert mine.hears(256, code + "80 00") == {"speed": INVALID, "yaw_rate": INVALID}
    # "Default" and "NoFault" name ordinary values.
    assert mine.hears(256, "0000 01 00") == {"speed": 0, "yaw_rate": 0.5}


def test_a_gate_makes_a_signal_invalid(car):
    mine = car('speed = { from = "MOTION.SPEED", valid = { from = "MOTION.TRUST", values = 3 } }')
    assert mine.hears(256, "100E 00 30") == {"speed": pytest.approx(10)}
    assert mine.hears(256, "100E 00 20") == {"speed": INVALID}


def test_a_stalled_counter_makes_signals_missing_until_it_moves(car):
    mine = car(SPEED, top='counters = "MOTION.COUNT"')
    speeds = [mine.hears(256, f"100E 00 0{count}")["speed"] for count in "000001112"]
    assert [math.isnan(speed) for speed in speeds] == [0, 0, 0, 1, 1, 0, 0, 0, 0]
    assert mine.decoder.counts()["stalled_counter_frames"] == 2


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('left = "BODY.LEFT", right = "BODY.RIGHT"', {"00": 0, "01": 1, "02": 2, "03": 3}),
        ('from = "BODY.STALK"', {"00": 0, "04": Indicator.RIGHT, "08": 1, "0C": INVALID}),
        ('from = "BODY.STALK", values = { 1 = "Left", 3 = "both" }', {"04": 1, "0C": 3}),
        ('from = "BODY.STALK", values = { 1 = "left" }', {"08": INVALID}),
    ],
)
def test_indicators(car, source, expected):
    mine = car(f"indicator = {{ {source} }}")
    assert {data: mine.hears(258, data)["indicator"] for data in expected} == expected


def test_switches_from_a_category_and_from_a_threshold(car):
    mine = car(
        'reverse = { from = "BODY.GEAR", values = { r = true }, otherwise = false }\n'
        'brake = { from = "WHEEL.SPEED", above = 5 }'
    )
    assert [mine.hears(258, data)["reverse"] for data in ("10", "20", "70")] == [1, 0, INVALID]
    assert [mine.hears(257, data)["brake"] for data in ("05", "06")] == [0, 1]


def test_gaze_from_several_messages_forms_one_tracker_frame(car):
    mine = car(
        'gaze_yaw = { from = "EYES.YAW" }\ngaze_pitch = { from = "EYES.PITCH" }\n'
        'gaze_quality = { from = "EYES_STATE.QUALITY" }'
    )
    assert mine.hears(513, "50") == {}
    assert mine.hears(512 | EXTENDED, "1E F6", 0.01) == pytest.approx(
        {"gaze_yaw": math.radians(30), "gaze_pitch": math.radians(-10), "gaze_quality": 0.8}
    )


def test_the_head_sets_the_pace_while_the_eyes_message_is_absent(car):
    mine = car(
        'gaze_yaw = { from = "EYES.YAW" }\nhead_yaw = { from = "WHEEL.SPEED", unit = "deg" }'
    )
    assert set(mine.hears(512 | EXTENDED, "1E F6", 0.01)) == {"gaze_yaw"}
    assert mine.hears(257, "05", 0.02) == {}
    assert set(mine.hears(512 | EXTENDED, "1E F6", 0.03)) == {"gaze_yaw", "head_yaw"}
    assert set(mine.hears(257, "05", 0.4)) == {"head_yaw"}


def test_one_id_means_different_things_on_two_buses(car):
    mine = car(
        f'{SPEED}\nyaw_rate = {{ from = "MOTION.YAW", unit = "rad/s", bus = "Chassis" }}',
        top='[buses.chassis]\ndbc = "car.dbc"',
    )
    for bus, signal in [("main", Signal.SPEED), ("chassis", Signal.YAW_RATE)]:
        samples = SampleBuffer()
        mine.decoder.decode(0, 256, bytes(4), samples, mine.decoder.bus_mask([bus]))
        assert listed(samples) == [(0, signal, 0)]


def test_mobileye_lines():
    decoder, samples = Decoder(load_plan("mobileye-560")), SampleBuffer()
    left, right, heading = "F140FEFF83FF7F0F", "F1C001FF83FF7F0F", "0F8000BC00000000"
    for key, data in zip(range(0x766, 0x76A), [left, heading, right, heading], strict=True):
        decoder.decode(0, key, bytes.fromhex(data), samples)
    assert {signal.name.lower(): value for _, signal, value in listed(samples)} == pytest.approx(
        {
            "left_line": 1.75,
            "right_line": -1.75,
            "left_line_quality": 1,
            "right_line_quality": 1,
            "lane_heading": 0.015625,
            "lane_curvature": -0.002,
        }
    )
    samples.clear()
    decoder.decode(0, 0x766, bytes.fromhex("02" + left[2:]), samples)
    assert {signal: value for _, signal, value in listed(samples)} == {
        Signal.LEFT_LINE: INVALID,
        Signal.LEFT_LINE_QUALITY: 0,
        Signal.LANE_CURVATURE: INVALID,
    }


def test_a_file_extends_shipped_ones_with_its_own_dbc(tmp_path, shared):
    path = tmp_path / "mine.toml"
    dbc = shared / "data/comma2k19-rav4/toyota_new_mc_pt.dbc"
    path.write_text(
        f'extends = ["toyota-rav4", "mobileye-560"]\ndbc = "{dbc}"\nwithout = ["brake"]\n'
        '[signals]\nspeed = { from = "SPEED.SPEED", scale = 0.98 }\n'
    )
    plan = load_plan(path)
    assert [bus.name for bus in plan.buses] == ["camera", "main"]
    assert {Signal.YAW_RATE, Signal.LEFT_LINE} <= set(plan.signals)
    assert Signal.BRAKE not in plan.signals
    assert plan.rules[0].factor == pytest.approx(0.98 / 3.6)


def test_a_shipped_file_says_how_to_bring_its_dbc():
    with pytest.raises(InputError, match=r"your copy of toyota_new_mc_pt\.dbc.*--dbc"):
        load_plan("toyota-rav4")


@pytest.mark.parametrize(
    "addition",
    [
        'BO_ 300 OVERLAP: 1 ECU\n SG_ A : 0|8@1+ (1,0) [0|0] "" X\n'
        ' SG_ B : 4|8@1+ (1,0) [0|0] "" X\n',
        'BO_ 5000 WIDE_ID: 8 ECU\n SG_ A : 0|8@1+ (1,0) [0|0] "" X\n',
        'BO_ 300 EMPTY: 8 ECU\n SG_ A : 0|0@1+ (1,0) [0|0] "" X\n',
        'BO_ 300 2ND: 8 ECU\n SG_ 0_TO_60 : 0|8@1+ (1,0) [0|0] "" X\n',
        'CM_ SG_ 999 NOTHING "a comment on nothing, \x81\xe9";\n',
        'CM_ "a comment with no semicolon"\n',
        'VAL_ 257 SPEED 1 "no semicolon"\n',
        'BA_ "Undefined" BO_ 256 1;\n',
    ],
)
def test_slightly_invalid_dbcs_load(car, tmp_path, addition):
    mine = car(SPEED)
    text = DBC.replace("VAL_ 256 SPEED", addition + "VAL_ 256 SPEED").replace("\n", "\r\n")
    (tmp_path / "car.dbc").write_bytes(b"\xef\xbb\xbf" + text.encode("latin-1"))
    assert mine.hears(256, "100E 00 00") == {"speed": pytest.approx(10)}
    assert mine.hears(256, "FFFF 00 00") == {"speed": INVALID}


def test_slips_in_a_message_that_is_used_are_mended(car, tmp_path):
    mine = car('speed = { from = "2ND.0_TO_60", unit = "m/s" }')
    (tmp_path / "car.dbc").write_text(
        'BO_ 5000 2ND: 1 X\n SG_ NOTHING : 0|0@1+ (1,0) [0|0] "" X\n\n'
        ' SG_ 0_TO_60 : 0|8@1+ (1,0) [0|0] "" X\n'
        'VAL_ 5000 0_TO_60 254 "a;b"\n 255 "SNA"\nCM_ "no semicolon above";\n'
    )
    assert mine.hears(5000 | EXTENDED, "07") == {"speed": 7}
    assert mine.hears(5000 | EXTENDED, "FF") == {"speed": INVALID}


@pytest.mark.parametrize(
    ("signals", "top", "complaint"),
    [
        ("", "", "signals: missing"),
        ('sped = { from = "MOTION.SPEED" }', "", "did you mean speed"),
        ('speed = { from = "MOTION.SPED" }', "", "speed: in car.dbc, MOTION has no signal SPED"),
        ('speed = { from = "MOTON.SPEED" }', "", "did you mean MOTION"),
        ('speed = { from = "SPEED" }', "", "MESSAGE.SIGNAL"),
        ('speed = { from = "MOTION.SPEED", unit = "deg" }', "", "'deg' is no unit"),
        ('speed = { from = "MOTION.SPEED", units = "km/h" }', "", "unknown key"),
        ('speed = { from = "MOTION.SPEED", scale = 0 }', "", "scale is 0"),
        ('speed = { from = "MOTION.SPEED", scale = inf }', "", "finite"),
        ('speed = { from = "MOTION.SPEED", timeout_s = 0 }', "", "timeout_s is 0"),
        ('speed = { from = "MOTION.SPEED", invalid = 65536 }', "", "does not fit the 16 bits"),
        ('speed = { from = "MOTION.SPEED", bus = "body" }', "", "bus body is unknown"),
        ('speed = { from = "MOTION.SPEED", above = 1 }', "", "on or off"),
        ('yaw_rate = { from = "MOTION.YAW" }', "", "needs a `unit`"),
        ('reverse = { from = "BODY.GEAR" }', "", "needs `values`.*1 R"),
        ('reverse = { from = "BODY.GEAR", values = { X = 1 } }', "", "names no value 'X'"),
        ('indicator = { from = "BODY.STALK", values = { 1 = 2 } }', "", "'2' is unknown"),
        ('indicator = { left = "BODY.LEFT" }', "", "both `left` and `right`"),
        (SPEED, 'extends = "car.toml"', "circle"),
        (SPEED, 'extends = "toyota-rav5"', "did you mean toyota-rav4"),
        (SPEED, 'counters = "MOTION.CUONT"', "counters: .* has no signal"),
        (SPEED, "format = 2", "reads up to 1"),
    ],
)
def test_mistakes_are_named(car, signals, top, complaint):
    with pytest.raises(InputError, match=complaint):
        load_plan(car(signals, top).path)


@pytest.mark.parametrize("content", ["", "time_s,speed_mps\n0,1\n", DBC[:70]])
def test_a_file_that_is_no_dbc_is_refused(car, tmp_path, eyesup, content):
    mine = car(SPEED)
    (tmp_path / "car.dbc").write_text(content)
    assert "car.dbc" in eyesup.refusal("plan", "--vehicle", mine.path)
