"""Merging files by time, and mending their clocks."""

import tracemalloc

import numpy as np
import pytest

from edge import timebase
from edge.drives import Reading, read_drives
from firmware_bridge.errors import InputError
from firmware_bridge.tables import reader


@pytest.fixture
def table(tmp_path):
    def write(times_s, name="a.csv", column="speed_mps", clips=None):
        clips = clips or [""] * len(times_s)
        rows = (f"{c},{t:.3f},{n}\n" for n, (t, c) in enumerate(zip(times_s, clips, strict=True)))
        (tmp_path / name).write_text(f"clip,time_s,{column}\n" + "".join(rows))
        return tmp_path / name

    return write


@pytest.fixture(params=["whole", "in small pieces"])
def _pieces(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(reader, "_BLOCK_CHARACTERS", 100)
        monkeypatch.setattr(timebase, "_HELD_SAMPLES", 40)


def read(*paths, **options):
    reading = Reading(**options)
    (samples,) = [drive.samples() for drive in read_drives(paths, reading)]
    return samples["time_ns"] / 1e9, samples["value"].tolist(), " ".join(reading.notes)


TENTHS = np.arange(300) / 10


@pytest.mark.usefixtures("_pieces")
class TestTime:
    def test_files_merge_in_time_order(self, table):
        other = table(np.arange(200) / 7 + 1000, "b.csv", "lead_distance_m")
        times_s, _, notes = read(table(TENTHS), other, offsets_s={other: -999.5})
        assert times_s == pytest.approx(sorted([*TENTHS, *np.arange(200) / 7 + 0.5]), abs=1e-3)
        assert not notes

    def test_slight_disorder_is_sorted(self, table):
        times_s, values, notes = read(table(TENTHS + 0.15 * (np.arange(300) % 4 == 0)))
        assert (np.diff(times_s) > 0).all()
        assert values[:3] == [1, 0, 2]
        assert "sorted" in notes

    @pytest.mark.parametrize("jump_s", [5, 3600, 1e9, -5, -1e9])
    @pytest.mark.parametrize("rows", [1, 20])
    def test_a_clock_that_jumps_away_and_back_is_mended(self, table, jump_s, rows):
        stamped_s = TENTHS.copy()
        stamped_s[100 : 100 + rows] += jump_s
        times_s, values, notes = read(table(stamped_s))
        assert values == list(range(300))
        assert times_s == pytest.approx(TENTHS, abs=0.101)
        assert times_s[120:] == pytest.approx(TENTHS[120:])
        assert ("jumps ahead" if jump_s > 0 else "jumps back") in notes

    def test_after_a_jump_back_for_good_the_rest_follows_on(self, table):
        times_s, values, notes = read(table([*TENTHS, *TENTHS]))
        assert times_s == pytest.approx([*TENTHS, *TENTHS + 29.9])
        assert values == list(range(600))
        assert "jumps back from 29.900 s to 0.000 s" in notes

    def test_a_first_stamp_from_an_unset_clock_is_a_break(self, table):
        reading = Reading()
        drive = next(read_drives([table([0, *TENTHS + 1.7e9])], reading))
        assert sum(chunk.after_break for chunk in drive.chunks) == 1
        assert "gap was skipped" in reading.notes[0]


def test_files_that_barely_overlap_are_refused_naming_both_ranges(table):
    first, second = table(TENTHS), table(TENTHS + 16, "b.csv")
    ranges = r"a\.csv runs from 0.000 s to 29.900 s, but .*b\.csv runs from 16.000 s to 45.900 s"
    with pytest.raises(InputError, match=ranges + r".*--offset .*b\.csv=-16.000"):
        read(first, second)
    assert len(read(first, table(TENTHS + 14, "c.csv"))[0]) == 600


def test_parts_of_a_log_belong_together_through_a_file_that_spans_them(table):
    parts = table(TENTHS), table(TENTHS + 30, "b.csv")
    assert len(read(*parts, table(TENTHS * 2, "c.csv", "brake"))[0]) == 900


def test_clips_merge_by_name(table):
    clips = ["x", "x", "y", "y"]
    first, second = (table([0, 1, 0, 1], name, clips=clips) for name in ("a.csv", "b.csv"))
    assert [(d.clip, len(d.samples())) for d in read_drives([first, second])] == [
        ("x", 4),
        ("y", 4),
    ]
    with pytest.raises(InputError, match=r"has clip 'y' where .*c\.csv has no more"):
        list(read_drives([first, table([0, 1], "c.csv")]))


def test_rows_in_no_usable_order_are_refused(table, tmp_path):
    with pytest.raises(InputError, match="runs backwards"):
        read(table(TENTHS[::-1]))
    with pytest.raises(InputError, match="jumps over 100 times"):
        read(table([0, 1, 2, 3] * 200))
    blocks = tmp_path / "blocks.csv"
    blocks.write_text("time_s,speed_mps,gaze_zone\n0,1,\n9,1,\n0,,road\n9,,road\n")
    with pytest.raises(InputError, match="where other signals begin"):
        read(blocks)


def test_memory_does_not_grow_with_length(table, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr(reader, "_PIECE_SAMPLES", 1000)
    monkeypatch.setattr(timebase, "_HELD_SAMPLES", 1000)

    def peak_bytes(rows):
        paths = [table(np.arange(rows) / 10, name) for name in ("a.csv", "b.csv")]
        tracemalloc.start()
        count = sum(len(chunk.samples) for d in read_drives(paths) for chunk in d.chunks)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 2 * rows
        return peak

    assert peak_bytes(50_000) < 1.3 * peak_bytes(5000)
