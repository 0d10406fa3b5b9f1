import errno
import os
import stat
import struct
import threading
import tracemalloc
import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import Zone
from edge.decision import DECISION_FIELDS, Fault, Stage
from edge.recording import layout
from edge.recording.folder import RecordingFile
from edge.recording.reader import (
    Cut,
    Damage,
    Gap,
    Marker,
    Setup,
    Ticks,
    is_recording,
    read_recording,
)
from edge.recording.settings import RecorderSettings
from firmware_bridge.errors import InputError
from tests.service.car import RECORDER, STATUS
from tests.service.recordings import replayed_exactly
from tests.service.wires import wait_for

# Made by the first release from a simulated drive. It must open in every later one.
SAMPLE = Path(__file__).with_name("format-1.eyesup")


def records_of(content):
    unpacker = msgpack.Unpacker()
    unpacker.feed(content)
    return [layout.unpack_record(packed) for packed in list(unpacker)[2:]]


def written(path, records):
    path.write_bytes(layout.file_header() + b"".join(map(layout.pack_record, records)))
    return path


def tick_count(parts):
    return sum(len(part) for part in parts if isinstance(part, Ticks))


def failing(stepper):
    stepper.run(25)
    return stepper.service.faults >> Fault.RECORDER_FAILED & 1


def test_the_committed_sample_opens_whole():
    setup, *parts = read_recording(SAMPLE)
    assert (setup.vehicle, setup.policy.name, setup.shadow) == ("Test car", "DEFAULT", False)
    assert [part[1:] for part in parts if not isinstance(part, Ticks)] == [
        ("participant", "P01"),
        ("event", "looks away"),
    ]
    blocks = [part for part in parts if isinstance(part, Ticks)]
    decisions = np.frombuffer(b"".join(block.decisions for block in blocks), DECISION_FIELDS)
    assert (len(decisions), decisions["speed_mps"][-1]) == (110, 30)
    assert (decisions["stage"][0], decisions["stage"][-1]) == (Stage.SILENT, Stage.CHIME)


def test_it_is_off_unless_configured_and_then_private_and_numbered(car):
    with car.stepped(STATUS) as stepper:
        stepper.run(30)
    assert not list(car.folder.rglob("*.eyesup"))
    for _ in range(2):
        with car.stepped(STATUS + RECORDER) as stepper:
            stepper.run(30, Zone.CABIN)
    folder = car.folder / "recordings"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {"recordings": 0o700, "000001.eyesup": 0o600, "000002.eyesup": 0o600}
    assert len(replayed_exactly(folder / "000002.eyesup")) == 30


@pytest.mark.parametrize("tail", [b"", bytes(500), b"\xff" * 500], ids=["cut", "zeros", "erased"])
def test_a_power_cut_anywhere_leaves_all_before_it_readable(tmp_path, tail):
    content, whole, path = SAMPLE.read_bytes(), list(read_recording(SAMPLE)), tmp_path / "cut"
    lengths = set()
    for size in range(0, len(content) - 4, 23):
        path.write_bytes(content[:size] + tail)
        try:
            *parts, cut = read_recording(path)
        except InputError:
            assert not lengths
            continue
        assert parts == whole[: len(parts)]
        assert size - 1500 < cut.offset <= size + 4
        lengths.add(tick_count(parts))
    assert lengths == {0, 25, 30, 55, 80, 105, 110}


def test_a_hung_disk_stalls_no_tick_and_the_gap_is_told(car, monkeypatch):
    answering = threading.Event()
    monkeypatch.setattr(os, "fdatasync", lambda _: answering.wait())
    with car.stepped(STATUS + RECORDER) as stepper:
        stepper.run(25 * 130)
        assert failing(stepper)
        stepper.service.recorder.mark(stepper.now_ns, "event", "kept")
        answering.set()
        wait_for(lambda: not failing(stepper))
        ticks = stepper.service.tick_number + 1
    parts = list(read_recording(car.folder / "recordings/000001.eyesup"))
    lost = sum(part.ticks for part in parts if isinstance(part, Gap))
    assert 0 < lost == ticks - tick_count(parts)
    assert [part.text for part in parts if isinstance(part, Marker)] == ["kept"]


def test_a_full_disk_is_a_fault_and_recording_resumes_in_the_same_file(car, monkeypatch):
    def half_then_full(descriptor, data, offset, pwrite=os.pwrite):
        pwrite(descriptor, data[: len(data) // 2], offset)
        raise OSError(errno.ENOSPC, "full")

    with car.stepped(STATUS + RECORDER) as stepper:
        stepper.run(25)
        wait_for(lambda: stepper.service.recorder.file.size_bytes)
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", half_then_full)
            stepper.service.recorder.mark(stepper.now_ns, "event", "kept")
            wait_for(lambda: failing(stepper) and "No space" in stepper.service.problems()[0])
            stepper.run(25)
            wait_for(lambda: stepper.service.recorder._worker._items.empty())
        wait_for(lambda: not failing(stepper))
    kinds = [type(part) for part in read_recording(car.folder / "recordings/000001.eyesup")]
    assert (kinds[0], kinds[-1], kinds.count(Marker)) == (Setup, Ticks, 1)
    assert Gap in kinds


def fill(folder, blocks, **settings):
    file = RecordingFile(RecorderSettings(folder, limit_mb=0.1, **settings))
    for _ in range(blocks):
        file.write({"kind": "ticks", "samples": os.urandom(10_000)})
    problem = file.problem
    file.write({"kind": "end"})
    assert sum(path.stat().st_size for path in folder.glob("0*.eyesup")) <= 100_000
    return problem


def test_at_the_limit_it_stops_and_deletes_nothing(tmp_path):
    assert fill(tmp_path, 5) is None
    first = (tmp_path / "000001.eyesup").read_bytes()
    assert "has reached limit_mb" in fill(tmp_path, 5)
    assert (tmp_path / "000001.eyesup").read_bytes() == first


def test_when_told_to_it_deletes_its_own_oldest_files_only(tmp_path):
    (tmp_path / "kept.eyesup").write_bytes(bytes(200_000))
    assert [fill(tmp_path, 3, when_full="delete_oldest") for _ in range(4)] == [None] * 4
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["000003", "000004", "kept"]
    assert "has reached limit_mb" in fill(tmp_path, 20, when_full="delete_oldest")


def test_deleting_the_file_in_use_is_a_fault(tmp_path):
    file = RecordingFile(RecorderSettings(tmp_path))
    file.write({"kind": "setup"})
    file.path.unlink()
    file.write({"kind": "end"})
    assert "deleted while in use" in file.problem


def test_decisions_with_other_fields_are_matched_by_name(tmp_path):
    setup = records_of(SAMPLE.read_bytes())[0]
    setup["decision_fields"] = [("time_ns", "<i8"), ("later", "<f8"), ("speed_mps", "<f4")]
    ticks = {"kind": "ticks", "first": 0, "samples": b"", "notes": bytes(16)}
    ticks["decisions"] = struct.pack("<qdf", 7, 1, 2.5)
    _, block, _ = read_recording(written(tmp_path / "old", [setup, {"kind": "later"}, ticks]))
    (decision,) = np.frombuffer(block.decisions, DECISION_FIELDS)
    assert (decision["time_ns"], decision["speed_mps"]) == (7, 2.5)
    assert np.isnan(decision["glance_s"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an eyesup recording"),
        (b"time_s\n0\n", "not an eyesup recording"),
        (layout.MAGIC + b"\x02", "has format 2"),
        (layout.file_header() + b"\xc6\xff\xff\xff\xff", "cut or damaged"),
        (layout.file_header() + b"\xdd\x7f\xff\xff\xff", "cut or damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    assert is_recording(tmp_path / "file") == content.startswith(layout.MAGIC)
    with pytest.raises(InputError, match=cause):
        list(read_recording(tmp_path / "file"))


def test_a_record_that_unpacks_to_a_huge_size_costs_little_memory(tmp_path):
    path = written(tmp_path / "bomb", records_of(SAMPLE.read_bytes())[:1])
    path.write_bytes(path.read_bytes() + msgpack.packb(zlib.compress(bytes(10**8), 1)))
    tracemalloc.start()
    *_, last = read_recording(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(last, Cut)
    assert peak_bytes < 4 * layout.RECORD_LIMIT_BYTES


scalars = st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary()
anything = st.recursive(
    scalars, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=4
)


@given(st.data())
def test_fuzzed_records_are_read_or_refused(tmp_path_factory, data):
    records = records_of(SAMPLE.read_bytes())
    for _ in range(data.draw(st.integers(1, 2))):
        record = data.draw(st.sampled_from(records))
        record[data.draw(st.sampled_from(sorted(record)))] = data.draw(anything)
    path = written(tmp_path_factory.getbasetemp() / "fuzzed", records)
    try:
        parts = list(read_recording(path))
    except InputError:
        return
    assert isinstance(parts[0], Setup)
    assert tick_count(parts) == sum(len(list(p)) for p in parts if isinstance(p, Ticks))


@given(st.integers(0, SAMPLE.stat().st_size - 1), st.integers(0, 7))
def test_a_flipped_bit_never_gives_other_data(tmp_path_factory, place, bit):
    content = bytearray(SAMPLE.read_bytes())
    content[place] ^= 1 << bit
    path = tmp_path_factory.getbasetemp() / "flipped"
    path.write_bytes(content)
    try:
        parts = list(read_recording(path))
    except InputError:
        return
    whole = list(read_recording(SAMPLE))
    assert all(part in whole for part in parts if not isinstance(part, Cut | Damage | Gap))
    assert parts == whole or any(isinstance(part, Cut | Damage) for part in parts)


def test_a_damaged_record_costs_only_its_own_second(tmp_path, eyesup):
    content = bytearray(SAMPLE.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "damaged").write_bytes(content)
    result = eyesup.json("replay", tmp_path / "damaged")
    assert result["ticks"] == 110 - 25
    assert "are damaged" in result["notes"][0]
    assert "25 ticks after" in result["notes"][1]
