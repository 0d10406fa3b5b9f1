import math
import struct
from math import degrees, radians

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.hatire import Hatire
from firmware_bridge.trackers.omron import Omron
from firmware_bridge.trackers.settings import CODECS
from firmware_bridge.trackers.smarteye import SmartEye

every_codec = pytest.mark.parametrize("make", CODECS.values())
LOOK = TrackerFrame(radians(20), radians(-10), 0, 0.8, radians(25), radians(-15), 0.8, 0.1, 7, 900)


def in_pieces(codec, data, size):
    return [f for i in range(0, len(data), size) for f in codec.feed(data[i : i + size])]


def smarteye_packet(*fields):
    body = b"".join(struct.pack(f">HH{len(v)}d", tag, 8 * len(v), *v) for tag, *v in fields)
    return b"SEPD" + struct.pack(">HH", 4, len(body)) + body


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_the_real_hatire_capture_decodes(shared, size):
    codec = Hatire()
    frames = in_pieces(codec, (shared / "data/trackers/hatire-capture.bin").read_bytes(), size)
    assert len(frames) == 4765
    assert [frame.counter for frame in frames[:4]] == [641, 642, 647, 648]
    assert list(map(degrees, frames[0][:3])) == pytest.approx([-244.113, -34.529, -20.061], 1e-4)
    assert codec.stray_bytes + len(codec.unfinished) == 143_090 - 4765 * 30


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_the_real_smart_eye_packet_decodes(shared, size):
    codec = SmartEye()
    (frame,) = in_pieces(codec, (shared / "data/trackers/smarteye-packet.bin").read_bytes(), size)
    expected = [0.038733, -0.069897, 0.066617, 1, 0.254384, 0.159824, 0.493934, 0, 41_589]
    assert frame[:9] == pytest.approx(expected, abs=1e-6)
    # The stamp's unit agrees with the frame count at the packet's 60 frames a second.
    assert frame.clock_ns / 1e9 == pytest.approx(41_589 / 60, rel=0.25)
    assert codec.stray_bytes == 0


def test_hatire_layout_and_status_frames():
    data = bytes.fromhex("AAAA 0700 0000F041 00000000 000020C1") + bytes(12) + b"UU"
    codec = Hatire()
    assert codec.feed(data) == [TrackerFrame(radians(30), 0, radians(-10), counter=7)]
    for code in (2000, 9007):
        assert codec.feed(b"\xaa\xaa" + struct.pack("<H24s", code, b"Text") + b"UU") == []
    assert (codec.device_errors, codec.stray_bytes) == (1, 0)


def test_omron_layout_takes_the_nearest_face():
    driver = bytes.fromhex("2003 5802 2C01 8403  1400 F6FF 0000 2003  19F1 6400 7800")
    passenger = struct.pack("<8h2b2h", 100, 100, 120, 900, -40, 0, 0, 900, 0, 0, 1, 1)
    (frame,) = Omron().feed(bytes.fromhex("FE00 30000000 00000200") + passenger + driver)
    assert frame[:8] == pytest.approx(LOOK[:8])


def test_omron_without_a_face_or_a_gaze_is_lost_not_straight_ahead():
    codec = Omron()
    (nobody,) = codec.feed(bytes.fromhex("FE00 04000000 00000000 FEFD 00000000"))
    assert math.isnan(nobody.head_yaw_rad)
    assert (nobody.head_quality, nobody.gaze_quality, codec.device_errors) == (0, 0, 1)
    (head_only,) = codec.feed(codec.encode(TrackerFrame(0.5, 0.0)))
    assert math.isnan(head_only.gaze_yaw_rad)
    assert math.isnan(head_only.eye_closure)
    assert (head_only.head_quality, head_only.gaze_quality) == (1, 0)


def test_smart_eye_headings_and_vectors_agree_and_left_is_positive():
    left, up = 0.5, -0.25
    vector = math.sin(left) * math.cos(up), math.sin(up), math.cos(left) * math.cos(up)
    for fields in ([(0x29, -left), (0x99, 1, 2), (0x2A, up)], [(0x21, *vector)]):
        (frame,) = SmartEye().feed(smarteye_packet(*fields))
        assert (frame.gaze_yaw_rad, frame.gaze_pitch_rad) == pytest.approx((left, up))
        assert frame.head_yaw_rad is None


def test_smart_eye_zeros_of_no_quality_are_not_the_road():
    (frame,) = SmartEye().feed(
        smarteye_packet((0x29, 0), (0x2A, 0), (0x22, 0), (0x50, 0), (0x51, 0))
    )
    assert math.isnan(frame.gaze_yaw_rad)
    assert math.isnan(frame.eye_closure)


@every_codec
def test_what_is_encoded_decodes(make):
    (frame,) = make().feed(make().encode(LOOK))
    kept = {name: value for name, value in frame._asdict().items() if value is not None}
    assert len(kept) >= 4
    assert kept == pytest.approx({name: getattr(LOOK, name) for name in kept}, abs=1e-6)


@every_codec
def test_a_frame_cut_anywhere_costs_at_most_the_next_one(make):
    whole = make().encode(LOOK)
    (expected,) = make().feed(whole)
    for length in range(len(whole)):
        frames = make().feed(whole[:length] + whole * 3)
        assert frames[-2:] == [expected] * 2, length


def damaged_streams(make):
    whole = make().encode(LOOK)
    places = st.integers(0, len(whole) - 1)
    changed = st.builds(
        lambda at, new: whole[:at] + new + whole[at + 1 :], places, st.binary(max_size=2)
    )
    pieces = st.just(whole) | st.just(make.SYNC) | st.binary() | places.map(lambda n: whole[:n])
    return st.lists(pieces | changed, max_size=12).map(b"".join)


@every_codec
@given(data=st.data())
def test_fuzzed_streams_decode_alike_however_they_are_cut_and_then_recover(make, data):
    stream = data.draw(damaged_streams(make))
    whole, pieces = make(), make()
    assert repr(whole.feed(stream)) == repr(in_pieces(pieces, stream, data.draw(st.integers(1, 9))))
    assert whole.stray_bytes == pieces.stray_bytes
    good = make().encode(LOOK)
    assert whole.feed(good * 80)[-1:] == make().feed(good)


@every_codec
def test_the_buffer_is_capped(make):
    codec = make()
    for noise in (make.SYNC * 500, b"SEPD\0\4\x20\0" + b"\xfe\0\xff\xff\xff\x7f", bytes(1000)):
        for _ in range(30):
            codec.feed(noise)
            assert len(codec.unfinished) <= 8200
