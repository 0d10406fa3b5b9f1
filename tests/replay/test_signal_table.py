import gzip
import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import Signal
from firmware_bridge.errors import InputError
from firmware_bridge.streams import SAMPLE
from firmware_bridge.tables import reader
from firmware_bridge.tables.reader import read_table
from firmware_bridge.tables.writer import write_table

CLEAN = """clip,time_s,speed_mps,brake,gaze_zone,display
a,0,20.5,0,road,radio
a,0.5,,1,cabin,
b,1.25,-0.001,,,map
"""
EXPECTED = [
    ("a", 0, 20.5, Signal.SPEED),
    ("a", 0, 0, Signal.BRAKE),
    ("a", 0, 0, Signal.GAZE_ZONE),
    ("a", 0, 0, Signal.DISPLAY),
    ("a", 500_000_000, 1, Signal.BRAKE),
    ("a", 500_000_000, 4, Signal.GAZE_ZONE),
    ("b", 1_250_000_000, -0.001, Signal.SPEED),
    ("b", 1_250_000_000, 1, Signal.DISPLAY),
]


def rows_of(path, displays=None):
    pieces = read_table(path, [] if displays is None else displays)
    return [(clip, *row) for clip, samples in pieces for row in samples.tolist()]


def parsed(folder, text, displays=None):
    path = folder / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return rows_of(path, displays)


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "capitals": CLEAN.upper().replace("\nA,", "\na,").replace("\nB,", "\nb,"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "a title": 'Drive 7, "rain"\nsep=,\n\n' + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted decimal commas": CLEAN.replace("20.5", '"20,5"')
    .replace("0.5", '"0,5"')
    .replace("1.25", '"1,25"')
    .replace("-0.001", '"-0,001"'),
    "spaces": CLEAN.replace(",", " , "),
    "names as words": CLEAN.replace("time_s", "Time (s)").replace("gaze_zone", "Gaze Zone"),
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "empty cells left off": CLEAN.replace("cabin,", "cabin"),
    "a clip named once": CLEAN.replace("a,0.5", ",0.5"),
    "a column of remarks": "# remark," + CLEAN.strip().replace("\n", '\n"two\n""lines""",'),
    "other spellings": CLEAN.replace("20.5,0", "+2.05E1,FALSE").replace(",,1", ",NA,1.0"),
}


@pytest.mark.parametrize("block", [1, 7, 1 << 20])
@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(tmp_path, monkeypatch, variant, block):
    monkeypatch.setattr(reader, "_BLOCK_CHARACTERS", block)
    assert parsed(tmp_path, VARIANTS[variant]) == EXPECTED


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is empty"),
        ("speed_mps\n1\n", "no header with a time_s"),
        ("time_s,speed_mps\n\n", "no rows"),
        ("title\ntime_s,speed_kmh\n", "line 2, column 2: 'speed_kmh'.*did you mean speed_mps"),
        ("time_s,brake,Brake\n", "column 3: brake is given twice"),
        ("time_s,speed_mps\n0,1\n\n1,fast\n", r"line 4, column 2 \(speed_mps\).*'fast'"),
        ("time_s,speed_mps\n0,20,5\n", "line 2, column 3: '5' stands under no column"),
        ("time_s;speed_mps\n0,5;1.234\n", "1.234 is ambiguous"),
        ("time_s,speed_mps\n,1\n", "every row needs a time"),
        ("time_s,speed_mps\nTotal,1\n", r"column 1 \(time_s\).*'Total'"),
        ("time_s\n1700000000000\n", "too large for a time in seconds"),
        ("time_s,indicator\n0,1\n", "'1' is unknown; expected one of off, left"),
        ("time_s,gaze_zone\n0,raod\n", "did you mean road"),
        ('time_s,display\n0,"open\n1,x\n', "line 2.*quote is left open"),
        ("time_s,speed_mps,brake\n0,1,0\n1,2", "line 3.*ends in the middle"),
        ("clip,time_s\na,1\na,2\nTotal,3\n", "a row of totals"),
        ("clip,time_s\na,0\nb,0\na,1\n", "clip 'a' comes back"),
        ("time_s,display\n0," + "x" * 3_000_000, "over 65,536 bytes"),
        ("time_s," + "," * 300 + "\n0\n", "more than 256 columns"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_mistakes_name_their_place(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        parsed(tmp_path, text)


def test_nan_is_an_invalid_sample_and_a_bare_time_is_a_mark(tmp_path):
    (*_, value, signal), mark = parsed(tmp_path, "time_s,speed_mps\n0,NaN\n1,\n")
    assert (math.isnan(value), signal, mark) == (True, Signal.SPEED, ("", 10**9, 0, -1))


def test_displays_are_numbered_by_name(tmp_path):
    displays = ["Radio"]
    names = ["map", "RADIO", "2", "2.0", "caf\u00e9", "cafe\u0301"]
    rows = parsed(tmp_path, "time_s,display\n" + "".join(f"0,{n}\n" for n in names), displays)
    assert [value for _, _, value, _ in rows] == [1, 0, 2, 2, 3, 3]
    assert displays == ["Radio", "map", "2", "caf\u00e9"]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.sampled_from(["", ".3f", ".6g", ".15g", ".18e", ".25f"]),
    st.integers(-(4 * 10**18), 4 * 10**18),
)
def test_numbers_and_times_are_read_exactly(tmp_path_factory, numbers, style, time_ns):
    cells = [format(number if abs(number) < 1e30 or not style else 1, style) for number in numbers]
    time = f"{'-' * (time_ns < 0)}{abs(time_ns) // 10**9}.{abs(time_ns) % 10**9:09}"
    text = "time_s,speed_mps\n" + "".join(f"{time},{cell}\n" for cell in cells)
    rows = parsed(tmp_path_factory.getbasetemp(), text)
    assert rows == [("", time_ns, float(cell), Signal.SPEED) for cell in cells]


@given(st.lists(st.tuples(st.integers(0, 110), st.text(',;"\n\r .-e09a\0é', max_size=6))))
def test_fuzzed_tables_are_read_or_refused(tmp_path_factory, edits):
    text = CLEAN
    for place, insertion in edits[:4]:
        text = text[:place] + insertion + text[place + 1 :]
    with suppress(InputError):
        assert 0 < len(parsed(tmp_path_factory.getbasetemp(), text)) <= len(text)


@given(st.lists(st.floats(-1e300, 1e300), min_size=1), st.integers(-(10**18), 10**18))
def test_what_is_written_reads_back_to_ten_digits(tmp_path_factory, numbers, start_ns):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    samples = np.array([(start_ns + i, n, Signal.SPEED) for i, n in enumerate(numbers)], SAMPLE)
    with write_table(path, [Signal.SPEED]) as table:
        table.write(samples)
    _, times_ns, values, _ = zip(*rows_of(path), strict=True)
    assert list(times_ns) == samples["time_ns"].tolist()
    assert values == pytest.approx(numbers, rel=1e-9, abs=0)


def test_written_text_stays_text_and_reads_back(tmp_path):
    names = ["=SUM(A1)", "@x", "-1+2", "'quoted", 'a,"b"\nc', "Габе"]
    path = tmp_path / "table.csv.gz"
    with write_table(path, [Signal.DISPLAY, Signal.INDICATOR], clips=True, displays=names) as table:
        for number, name in enumerate(names):
            rows = [(0, number, Signal.DISPLAY), (0, 1, Signal.INDICATOR)]
            table.write(np.array(rows, SAMPLE), name)
    assert "\n'=SUM(A1),0,'=SUM(A1),left\n" in gzip.decompress(path.read_bytes()).decode()
    displays = []
    assert [clip for clip, *_ in rows_of(path, displays)][::2] == displays == names
