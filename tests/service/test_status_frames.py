import math

import cantools
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import Zone
from edge.decision import Cause, Fault, Stage
from firmware_bridge.outputs import status

DBC = cantools.database.load_file(status.DBC_PATH, strict=True)


def by_cantools(index, data):
    return DBC.decode_message(status.DBC_FIRST_ID + index, data)


def test_the_checksum_is_sae_j1850s():
    assert status.checksum(b"123456789") == 0x4B


@given(
    st.integers(0, 10**7),
    *map(st.sampled_from, (Stage, Cause, Zone)),
    st.sets(st.sampled_from(Fault)),
    st.booleans(),
)
def test_status_decodes_as_cantools_decodes_it(tick, stage, cause, zone, faults, shadow):
    bits = sum(1 << fault for fault in faults)
    data = status.encode_status(tick, stage, cause, bits, zone, shadow)
    assert status.decode(status.STATUS, data) == (tick % 65536, stage, cause, bits, zone, shadow)
    # This fails when a stage, cause, zone or fault is added and eyesup.dbc is not told.
    assert by_cantools(status.STATUS, data) == {
        "Tick": tick % 65536,
        **{type(member).__name__: member.name.lower() for member in (stage, cause, zone)},
        **{fault.name.title().replace("_", ""): fault in faults for fault in Fault},
        "Shadow": shadow,
        "Checksum": data[7],
    }


@given(st.integers(0, 2**25), st.integers(0, 2**25))
def test_timing_and_resources_saturate(first, second):
    timing = status.encode_timing(257, first, second)
    expected = (1, min(first, 2**24 - 1), min(second, 2**24 - 1))
    assert status.decode(status.TIMING, timing) == expected
    assert tuple(by_cantools(status.TIMING, timing).values())[:3] == expected
    resources = status.encode_resources(first, second)
    assert status.decode(status.RESOURCES, resources) == (first, expected[2])
    assert tuple(by_cantools(status.RESOURCES, resources).values())[:2] == (first, expected[2])


def test_an_unknown_number_is_unknown_and_not_zero():
    data = status.encode_glance(3, -1.25, math.nan, math.inf)
    ours, theirs = status.decode(status.GLANCE, data), by_cantools(status.GLANCE, data)
    assert ours == pytest.approx((3, -1.25, math.nan, 327.67), nan_ok=True)
    assert (theirs["Speed"], theirs["Glance"]) == (-1.25, "unknown")
    assert theirs["Threshold"] == pytest.approx(327.67)


def test_the_digest_reads_as_it_is_printed():
    data = status.encode_identity(bytes(range(1, 33)))
    assert status.decode(status.IDENTITY, data).profile_digest.hex() == "01020304050607"
    assert by_cantools(status.IDENTITY, data)["ProfileDigest"] == 0x01020304050607


def test_any_flipped_bit_or_wrong_length_is_refused():
    good = status.encode_status(1, 2, 1, 0, 4, False)
    flipped = [(int.from_bytes(good) ^ 1 << bit).to_bytes(8) for bit in range(64)]
    for data in [*flipped, good[:7], b"", bytes(8)]:
        with pytest.raises(ValueError, match="checksum"):
            status.decode(status.STATUS, data)


def test_the_dbc_moves_to_the_configured_ids():
    moved = cantools.database.load_string(status.dbc_text(0x18FF0000, extended=True))
    assert [m.frame_id for m in moved.messages] == list(range(0x18FF0000, 0x18FF0005))
    first = moved.messages[0]
    assert (first.is_extended_frame, first.cycle_time) == (True, 40)
    assert first.get_signal_by_name("Stage").choices[3] == "urgent"
