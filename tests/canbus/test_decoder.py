"""The decoder against cantools."""

import math
import random

import cantools
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import SampleBuffer, Signal
from firmware_bridge.canbus.dbc import Dbc
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import Field, Frame, Plan, Rule, Term
from tests.canbus.conftest import listed


def decoder_of(frame, term):
    return Decoder(Plan("test", (frame,), (Rule(Signal.SPEED, (term,)),)))


def decoded(decoder, key, data):
    samples = SampleBuffer(4)
    decoder.decode(0, key, data, samples)
    return [value for _, _, value in listed(samples)]


@given(st.data(), st.binary(min_size=64, max_size=64), st.booleans(), st.booleans())
def test_any_field_of_an_fd_frame(draws, data, big_endian, signed):
    for _ in range(10):
        length = draws.draw(st.integers(1, 64))
        first = draws.draw(st.integers(0, 512 - length))
        whole = int.from_bytes(data, "big" if big_endian else "little")
        raw = whole >> (512 - first - length if big_endian else first) & (1 << length) - 1
        raw -= signed * (raw >> length - 1 << length)
        start = first ^ 7 if big_endian else first
        field = Field("F", start, length, big_endian, "signed" if signed else "unsigned")
        assert decoded(decoder_of(Frame("M", 1, 64), Term(0, field)), 1, data) == [float(raw)]


def test_every_signal_of_the_sample_dbcs_decodes_as_cantools_does(shared):
    paths = sorted((shared / "data/format-samples/cantools").glob("*.dbc"))
    generator = random.Random(1)
    compared = refused = 0
    for path in paths:
        dbc = Dbc(path, "main")
        for message in cantools.database.load_file(path, strict=False).messages:
            for signal in message.signals:
                found = dbc.find(f"{message.name}.{signal.name}")
                decoder = decoder_of(found.frame, Term(0, found.field, found.factor, found.offset))
                for _ in range(300 if message.is_multiplexed() else 5):
                    data = bytes(
                        generator.choice([0, 1, 2, 4, generator.randrange(256)])
                        for _ in range(message.length)
                    )
                    ours = decoded(decoder, found.frame.key, data)
                    try:
                        theirs = message.decode(data, decode_choices=False).get(signal.name)
                    except cantools.database.DecodeError:
                        assert ours == []
                        assert decoder.counts()["unknown_multiplexer_frames"]
                        refused += 1
                        continue
                    if theirs is None:
                        assert ours == []
                    elif math.isfinite(theirs):
                        assert ours == [pytest.approx(theirs, rel=1e-15)], (path, signal)
                        compared += 1
                    else:
                        assert math.isnan(ours[0])
    assert len(paths) == 19
    assert compared > 3000
    assert refused > 100


def test_a_short_frame_is_skipped_and_counted_and_a_long_one_is_read():
    decoder = decoder_of(Frame("M", 1, 2), Term(0, Field("F", 0, 8)))
    assert decoded(decoder, 1, b"\x07") == []
    assert decoded(decoder, 1, b"\x07\0\0") == [7]
    assert decoder.counts()["short_frames"] == 1


def test_an_extended_id_is_not_the_standard_one_with_its_number():
    frame = Frame("M", 1, 1, extended=True)
    decoder = decoder_of(frame, Term(0, Field("F", 0, 8)))
    assert decoded(decoder, 1, b"\x07") == []
    assert decoded(decoder, frame.key, b"\x07") == [7]
    assert decoder.other_frames == 1
