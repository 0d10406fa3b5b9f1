import math

import cantools
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import SAMPLE_FIELDS, SampleBuffer, Signal
from cython_core.signals import KINDS
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import Field, Frame, Multiplexer, Plan, Rule, Term
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.trackers.axes import Axes
from firmware_bridge.trackers.settings import CODECS, TrackerSettings
from hil.encoding import FrameEncoder, TrackerEncoder
from hil.vehicle import simulated_car


def at_one_time(values, time_ns=0):
    return np.array([(time_ns, value, signal) for signal, value in values.items()], SAMPLE_FIELDS)


def last_values(buffer):
    samples = np.frombuffer(buffer, SAMPLE_FIELDS)
    return dict(zip(map(Signal, samples["signal"].tolist()), samples["value"], strict=True))


def round_trip(plan, *moments):
    encoder, decoder, buffer = FrameEncoder(plan), Decoder(plan), SampleBuffer()
    for time_ns, values in enumerate(moments):
        buffer.clear()
        for packet in encoder.encode(at_one_time(values, time_ns)):
            decoder.decode(packet.time_ns, packet.key, packet.data, buffer)
    return last_values(buffer)


def one_rule(*terms, **options):
    return Plan("car", (Frame("A", 1, 16),), (Rule(Signal.SPEED, terms, **options),))


@given(st.integers(0, 70), st.integers(2, 40), st.booleans(), st.booleans(), st.floats(0, 1))
def test_any_field_decodes_to_what_was_encoded(start, length, big_endian, signed, share):
    field = Field("F", start, length, big_endian, "signed" if signed else "unsigned")
    raw = round(share * (2**length - 1)) - signed * 2 ** (length - 1)
    value = (raw * -0.25 + 3) * 2 + 1
    plan = one_rule(Term(0, field, -0.25, 3), factor=2, offset=1)
    assert round_trip(plan, {Signal.SPEED: value}) == {Signal.SPEED: value}


@pytest.mark.parametrize("length", [32, 64])
def test_floats(length):
    plan = one_rule(Term(0, Field("F", 7, length, True, "float")))
    assert round_trip(plan, {Signal.SPEED: -1.5}) == {Signal.SPEED: -1.5}


def test_a_value_out_of_range_saturates_short_of_the_invalid_code():
    plan = one_rule(Term(0, Field("F", 0, 8), invalid=(255,)))
    assert round_trip(plan, {Signal.SPEED: 1000}) == {Signal.SPEED: 254}
    assert math.isnan(round_trip(plan, {Signal.SPEED: math.nan})[Signal.SPEED])


def test_nan_closes_a_gate_or_else_is_not_sent():
    term, gate = Term(0, Field("F", 0, 8)), Term(0, Field("OK", 8, 2), values=((3, 0),))
    assert round_trip(one_rule(term, gates=(gate,)), {Signal.SPEED: 7}) == {Signal.SPEED: 7}
    gated = round_trip(one_rule(term, gates=(gate,)), {Signal.SPEED: math.nan})
    assert math.isnan(gated[Signal.SPEED])
    assert round_trip(one_rule(term), {Signal.SPEED: 7}, {Signal.SPEED: math.nan}) == {}


@pytest.mark.parametrize("pressed", [0, 1])
def test_a_threshold_rule(pressed):
    plan = one_rule(Term(0, Field("BAR", 0, 12), 0.1), above=2.0)
    assert round_trip(plan, {Signal.SPEED: pressed}) == {Signal.SPEED: pressed}


def test_each_multiplexed_variant_is_sent_with_the_common_signal():
    frame = Frame("A", 1, 8, multiplexers=(Multiplexer(Field("PAGE", 0, 8), (1, 2)),))
    fields = {
        Signal.SPEED: Field("S", 8, 8, multiplexer=0, selected_by=(1,)),
        Signal.LEAD_DISTANCE: Field("D", 8, 8, multiplexer=0, selected_by=(2,)),
        Signal.BRAKE: Field("B", 16, 1),
    }
    plan = Plan("car", (frame,), tuple(Rule(s, (Term(0, f),)) for s, f in fields.items()))
    values = {Signal.SPEED: 20, Signal.LEAD_DISTANCE: 40, Signal.BRAKE: 1}
    assert round_trip(plan, values) == values


def test_the_simulated_car_carries_each_signals_range_and_never_stalls():
    plan = simulated_car()
    for end in ("low", "high"):
        values = {signal: getattr(KINDS[signal], end) for signal in plan.signals}
        assert round_trip(plan, *[values] * 6) == pytest.approx(values, rel=1e-3)


def test_rav4_frames_mean_the_same_to_cantools(shared):
    dbc = shared / "data/comma2k19-rav4/toyota_new_mc_pt.dbc"
    plan = load_plan("toyota-rav4", {"main": dbc})
    values = {Signal.SPEED: 25, Signal.STEERING_ANGLE: math.radians(-4.1), Signal.INDICATOR: 0}
    database, decoded = cantools.database.load_file(dbc, strict=False), {}
    for packet in FrameEncoder(plan).encode(at_one_time(values)):
        decoded |= database.decode_message(packet.key, packet.data, decode_choices=False)
    assert decoded["SPEED"] == pytest.approx(90)
    assert decoded["STEER_ANGLE"] + decoded["STEER_FRACTION"] == pytest.approx(-4.1)
    assert decoded["TURN_SIGNALS"] == 3


@pytest.mark.parametrize("protocol", CODECS)
def test_tracker_bytes_come_back_in_the_cars_axes(protocol):
    settings = TrackerSettings(protocol, "port", pitch_axis="roll", yaw_sign=-1, yaw_offset_deg=10)
    values = {Signal.HEAD_YAW: 0.5, Signal.HEAD_PITCH: -0.25}
    (packet,) = TrackerEncoder(settings).encode(at_one_time(values))
    buffer = SampleBuffer()
    Axes(settings).add_frames(
        [(0, frame) for frame in CODECS[protocol]().feed(packet.data)], buffer
    )
    assert {s: last_values(buffer)[s] for s in values} == pytest.approx(values, abs=0.01)
