import gzip
import importlib
import math
import random
from contextlib import suppress

import can
import cantools
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import Signal
from firmware_bridge.canbus.logs import CanLog, read_frames
from firmware_bridge.canbus.plan import Bus, Field, Frame, Plan, Rule, Term
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.errors import InputError
from firmware_bridge.streams import joined

FRAMES = (Frame("CLASSIC", 0x100, 1), Frame("WIDE", 0x1234567, 8, extended=True))
RULES = (
    Rule(Signal.SPEED, (Term(0, Field("SPEED", 0, 8)),)),
    Rule(Signal.LEAD_DISTANCE, (Term(1, Field("LEAD", 56, 8)),)),
)
PLAN = Plan("test", FRAMES, RULES)
DEGREE = math.pi / 180


def read(path, plan=PLAN):
    log = CanLog(path, plan)
    samples = joined(list(log))
    return samples[samples["signal"] >= 0], log


def candump(tmp_path, text, plan=PLAN):
    path = tmp_path / "drive.log"
    path.write_text(text)
    return read(path, plan)


@pytest.mark.parametrize("suffix", sorted(can.io.MESSAGE_READERS))
def test_every_format_of_python_can_plain_and_gzipped(tmp_path, suffix):
    path = tmp_path / f"drive.1{suffix}"
    messages = [
        can.Message(1.7e9 + number / 100, frame.id, frame.extended, data=[number] * frame.length)
        for number, frame in enumerate(FRAMES * 10)
    ]
    if suffix == ".mf4":
        importlib.reload(can.io.mf4)
    with can.io.MESSAGE_WRITERS[suffix](path) as writer:
        for message in messages:
            message.channel = 0
            writer(message)
    zipped = tmp_path / f"{path.name.upper()}.GZ"
    zipped.write_bytes(gzip.compress(path.read_bytes()))
    for each in (path, zipped):
        samples, _ = read(each)
        assert samples["value"].tolist() == list(range(20))
        assert np.diff(samples["time_ns"]) == pytest.approx(10_000_000, abs=1000)
        assert [data for *_, data in read_frames(each)] == [m.data for m in messages]


def test_every_sample_log_replays(shared, eyesup):
    folder = shared / "data/format-samples"
    paths = [path for path in folder.glob("python-can/*") if path.suffix != ".txt"]
    assert len(paths) == 25
    for path in [*paths, folder / "canedge/00000170.MF4"]:
        counts = read(path)[1].counts()
        with can.LogReader(path) as reader:
            assert sum(counts.values()) - counts["short_frames"] == len(list(reader))
    assert eyesup.json("replay", path, "--vehicle", "mobileye-560")["duration_s"] == pytest.approx(
        299, abs=1
    )


@pytest.mark.parametrize(
    ("vehicle", "folder", "expected"),
    [
        (
            "toyota-rav4",
            "comma2k19-rav4",
            {
                Signal.SPEED: (0x0B4, lambda m: m["SPEED"] / 3.6),
                Signal.ACCELERATION: (0x228, lambda m: m["DVS0PCS"]),
                Signal.YAW_RATE: (0x024, lambda m: m["YAW_RATE"] * DEGREE),
                Signal.STEERING_ANGLE: (
                    0x025,
                    lambda m: (m["STEER_ANGLE"] + m["STEER_FRACTION"]) * DEGREE,
                ),
                Signal.STEERING_RATE: (0x025, lambda m: m["STEER_RATE"] * DEGREE),
                Signal.INDICATOR: (0x614, lambda m: m["TURN_SIGNALS"] % 3),
                Signal.BRAKE: (0x224, lambda m: m["BRAKE_PRESSED"]),
                Signal.REVERSE: (0x3BC, lambda m: int(m["GEAR"] == 16)),
                Signal.STEERING_ASSIST: (0x2E4, lambda m: m["STEER_REQUEST"]),
            },
        ),
        (
            "ford-mustang-s550",
            "ford-mustang-s550",
            {
                Signal.SPEED: (0x077, lambda m: m["VehOverGnd_V_Est"] / 3.6),
                Signal.ACCELERATION: (0x077, lambda m: m["VehLongComp_A_Actl"]),
                Signal.YAW_RATE: (0x077, lambda m: m["VehYawComp_W_Actl"] * DEGREE),
                Signal.STEERING_ANGLE: (
                    0x085,
                    lambda m: (m["StePinRelInit_An_Sns"] + 11.3) * DEGREE,
                ),
                Signal.INDICATOR: (0x083, lambda m: m["TurnLghtSwtch_D_Stat"]),
            },
        ),
    ],
)
def test_real_logs_decode_as_cantools_decodes_them(shared, vehicle, folder, expected):
    (dbc,) = (shared / "data" / folder).glob("*.dbc")
    path = dbc.with_name("drive.log.gz")
    plan = load_plan(vehicle, {"main": dbc})
    samples, _ = read(path, plan)
    database = cantools.database.load_file(dbc, strict=False)
    frames = list(read_frames(path))
    assert set(plan.signals) == set(expected)
    for signal, (frame_id, convert) in expected.items():
        own = [(time_ns, data) for time_ns, _, key, data in frames if key == frame_id]
        theirs = [convert(database.decode_message(frame_id, data, False)) for _, data in own]
        ours = samples[samples["signal"] == signal]
        assert ours["time_ns"].tolist() == [time_ns for time_ns, _ in own]
        np.testing.assert_allclose(ours["value"], theirs, rtol=0, atol=1e-12)


def test_candump_in_all_its_forms(tmp_path):
    samples, log = candump(
        tmp_path,
        "\ufeff(1700000000.123456) can0 100#01\r\n\n"
        "(1700000000.2)   can0 100#0a R\n"
        "(1700000000.3) can0 01234567##1" + "03" * 12 + "\n"
        "(1700000000.4) can0 100#0400000000000000_F\n"
        "DROPCOUNT: dropped 1 CAN frame on 'can0' socket (total drops 1)\n"
        "(1700000000.5) can0 100#R1\n"
        "(1700000000.6) can0 20000004#0004000000000000\n"
        "(1700000000.7) can0 100#\n"
        "(1700000000.8) can0 00000100#05\n"
        "(1700000000.9) can0 100#0",
    )
    assert samples["value"].tolist() == [1, 10, 3, 4]
    assert samples["time_ns"][0] == 1_700_000_000_123_456_000
    once = {name for name, count in log.counts().items() if count == 1}
    assert once == {"short_frames", "other_frames", "error_frames", "remote_frames"}
    assert log.notes == ["line 11, the last, is cut short and was skipped"]


def test_channels_are_told_apart(tmp_path):
    text = "(0) can0 100#01\n(1) can1 100#02\n(2) can2 555#03\n"
    with pytest.raises(InputError, match=r"can0 and can1 both carry.*log_channel"):
        candump(tmp_path, text)
    samples, _ = candump(tmp_path, text, Plan("test", FRAMES, RULES, (Bus("main", "can1"),)))
    assert samples["value"].tolist() == [2]
    _, log = candump(tmp_path, text, Plan("test", FRAMES, RULES, (Bus("main", "1"),)))
    assert "channels: can0, can1, can2" in log.notes[0]


@pytest.mark.parametrize("suffix", [".log", ".asc", ".blf", ".trc", ".db", ".mf4", ".log.gz"])
@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", random.Random(1).randbytes(20_000)], ids=len
)
def test_a_file_of_the_wrong_kind_is_refused(tmp_path, eyesup, suffix, content):
    path = tmp_path / f"drive{suffix}"
    path.write_bytes(content)
    assert path.name in eyesup.refusal("replay", path, "--vehicle", "mobileye-560")
    assert path.read_bytes() == content


def test_cut_binary_logs_say_so(tmp_path, eyesup):
    importlib.reload(can.io.mf4)
    for name in ("cut.blf", "cut.mf4"):
        with can.io.MESSAGE_WRITERS[name[3:]](tmp_path / name) as writer:
            for number in range(600):
                writer(
                    can.Message(
                        1.7e9 + number, 0x100, False, data=random.Random(number).randbytes(8)
                    )
                )
        content = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) // 2])
    assert "is cut short" in read(tmp_path / "cut.blf")[1].notes[0]
    assert "MF4" in eyesup.refusal("replay", tmp_path / "cut.mf4", "--vehicle", "mobileye-560")


def test_damage_names_its_place(tmp_path):
    with pytest.raises(InputError, match=r"line 2: expected .* '\(1\) can0 100#0G'"):
        candump(tmp_path, "(0) can0 100#01\n(1) can0 100#0G\n")
    path = tmp_path / "cut.log.gz"
    path.write_bytes(gzip.compress(b"(0) can0 100#01\n" * 1000)[:-20])
    with pytest.raises(InputError, match="cut short"):
        read(path)


@given(st.lists(st.tuples(st.integers(0, 60), st.text("()#. \n0189aFRg_-\0é", max_size=30))))
def test_fuzzed_candump_is_read_or_refused(tmp_path_factory, edits):
    text = "(0.5) can0 100#01\n(1.5) can0 01234567##10011223344556677\n"
    for place, insertion in edits[:3]:
        text = text[:place] + insertion + text[place + 1 :]
    with suppress(InputError):
        samples, _ = candump(tmp_path_factory.getbasetemp(), text)
        assert len(samples) <= text.count("#")
