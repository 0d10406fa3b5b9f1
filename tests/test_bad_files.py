"""Every reader, given files that are empty, cut, huge, wrongly typed or of another kind."""

import gzip
import random
import shutil
from pathlib import Path

import pytest

from edge.cli import main

TESTS = Path(__file__).parent
TABLE = "time_s,speed_mps,gaze_zone\n" + "".join(f"{n / 10},25.0,cabin\n" for n in range(60))
# By name, a file that its reader takes. Each is spoilt in turn while the others stay good.
GOOD = {
    "drive.csv": TABLE.encode(),
    "drive.csv.gz": gzip.compress(TABLE.encode(), mtime=0),
    "events.csv": b"start_s,driver\n4.0,A\n",
    "profile.toml": b"steer_gain = 0.02\n[reward]\nswitch = -2.7\n",
    "cases.json": b'[{"speed_mps": 20.0}]',
    "format-1.toml": (TESTS / "canbus/stored/format-1.toml").read_bytes(),
    "format-1.dbc": (TESTS / "canbus/stored/format-1.dbc").read_bytes(),
    "plan.json": (TESTS / "canbus/stored/format-1.json").read_bytes(),
    "run.eyesup": (TESTS / "service/format-1.eyesup").read_bytes(),
    "car.bundle": (TESTS / "bundles/samples/format-1.bundle").read_bytes(),
    "public.pem": (TESTS / "bundles/samples/public.pem").read_bytes(),
    "rig.toml": (TESTS / "samples/rig-1.toml").read_bytes(),
    "scenario.toml": (TESTS / "samples/scenario-1.toml").read_bytes(),
    "ECU.toml": b'plan = "plan.json"\nshadow = true\n[buses.main]\ninterface = "virtual"\n'
    b'channel = "x"\n[tracker]\nprotocol = "hatire"\nserial = "absent"\n',
    "model.json": b'{"format": 1, "name": "driving"}',
    **{f"drive.{kind}": b"(0.0) can0 1" for kind in ("log", "asc", "blf", "trc", "db", "mf4")},
}
READERS = [
    ("drive.csv", "replay drive.csv --ticks out"),
    ("drive.csv.gz", "replay drive.csv.gz --report out"),
    ("drive.csv", "doctor drive.csv"),
    ("drive.csv", "calibrate drive.csv -o out --jobs 1"),
    ("drive.csv", "supervisor learn drive.csv -o new"),
    ("events.csv", "evaluate drive.csv --events events.csv --report out"),
    ("run.eyesup", "replay run.eyesup --ticks out"),
    ("profile.toml", "thresholds --profile profile.toml"),
    ("cases.json", "solve cases.json"),
    ("format-1.toml", "plan --vehicle format-1.toml -o out"),
    ("format-1.dbc", "plan --vehicle format-1.toml -o out"),
    ("plan.json", "plan --vehicle plan.json -o out"),
    ("ECU.toml", "run --check --config ECU.toml"),
    ("car.bundle", "install car.bundle --store store --trust public.pem"),
    ("public.pem", "install car.bundle --store store --trust public.pem"),
    ("rig.toml", "hil run nominal --rig rig.toml --report out"),
    ("scenario.toml", "hil run scenario.toml --virtual --report out"),
    ("model.json", "supervisor solve model.json -o new"),
    *(
        (name, f"replay {name} --vehicle plan.json --ticks out")
        for name in GOOD
        if name.startswith("drive.") and "csv" not in name
    ),
]


def huge(path):
    """Sparse, so that it takes no room on the disk."""
    with path.open("wb") as file:
        file.truncate(20_000_000_000)


def wrongly_typed(path):
    by_suffix = {".toml": "format = 'one'", ".csv": "time_s,start_s\nsoon,late\n"}
    path.write_text(by_suffix.get(path.suffix, '[{"speed_mps": "fast"}]'))


SPOILERS = {
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(GOOD[path.name][:5]),
    "huge": huge,
    "wrongly typed": wrongly_typed,
    "deep": lambda path: path.write_text("a = " * (path.suffix == ".toml") + "[" * 200_000),
    "noise": lambda path: path.write_bytes(random.Random(0).randbytes(5000)),
    "a web page": lambda path: path.write_text("<!doctype html>\n<title>Not found</title>\n"),
    "a workbook": lambda path: Path(shutil.make_archive("book", "zip", "sheets")).rename(path),
    "a folder": Path.mkdir,
    "absent": lambda path: None,
}


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize(("name", "command"), READERS, ids=[name for name, _ in READERS])
def test_one_line_names_the_file_and_nothing_is_written(
    name, command, spoiler, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for other in GOOD.keys() - {name}:
        Path(other).write_bytes(GOOD[other])
    Path("sheets").mkdir()
    Path("out").write_text("earlier work")
    SPOILERS[spoiler](Path(name))
    before = set(tmp_path.rglob("*"))
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line
    assert len(line) < 400
    assert Path("out").read_text() == "earlier work"
    assert set(tmp_path.rglob("*")) == before
