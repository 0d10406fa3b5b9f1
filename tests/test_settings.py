import math
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.parameters import SensorVariance
from cython_core.samples import Zone
from firmware_bridge.errors import InputError
from firmware_bridge.files import atomic_write
from firmware_bridge.settings import load_settings, to_table, to_toml

BLIND = SensorVariance(math.inf, math.inf)


@dataclass(frozen=True)
class Example:
    gain: float
    name: str = ""
    side: Literal["left", "right"] = "left"
    from_: tuple[str, ...] = ()
    folder: Path | None = None
    sensing: SensorVariance = BLIND
    weights: dict[Zone, float] = field(default_factory=dict)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "example.toml"

    def load(text):
        path.write_bytes(text.encode())
        return load_settings(Example, path)

    return load


@pytest.mark.parametrize(
    "text",
    [
        'gain = 0.5\nside = "right"\nsensing = { offset = 2.25 }',
        '\ufeffGain = 0,5 # half\r\n\r\nSIDE = "Right"\r\n[Sensing]\r\nOffset = 2,25\r\n',
        'format = 1\ngain = 5e-1\nside = "right"\nsensing = { offset = 2,25, heading = inf }',
    ],
)
def test_files_as_people_type_them_give_one_result(load, text):
    assert load(text) == Example(0.5, side="right", sensing=SensorVariance(2.25, math.inf))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 1", "gain: missing"),
        ("# nothing", "is empty"),
        ("gian = 1", "gian: unknown key; did you mean gain"),
        ("gain = 1\nGain = 2", "Gain: given twice"),
        ('gain = 1\nfolder = "a\\u0000"', "folder: text may not hold a NUL"),
        ('gain = 1\nfolder = ""', "folder: expected a path"),
        ("gain = nan", "gain: expected a number"),
        ("gain = true", "gain: expected a number"),
        ("gain = 1,500", "line 1: 1,500 is ambiguous"),
        ("gain = 1\n[sensing]\noffset = -1", "sensing: offset is -1.0, but must be from 0"),
        ("gain = 1\nformat = 2", "this release reads up to 1"),
        ("gain = " + "[" * 5000, "nested too deeply"),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_name_the_cause(load, text, message):
    with pytest.raises(InputError, match=f"example.toml: .*{message}"):
        load(text)


@given(st.floats(allow_nan=False), st.just("x = 1,5") | st.text().filter(lambda t: "\0" not in t))
def test_written_settings_read_back(load, gain, name):
    settings = Example(gain, name, from_=(name, "b"), weights={Zone.CABIN: 2.0})
    assert load(to_toml(to_table(settings))) == settings


def test_an_empty_table_is_written_too():
    assert tomllib.loads(to_toml({"outputs": {"sound": {}}})) == {"outputs": {"sound": {}}}


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")

    def fail_halfway():
        with atomic_write(path) as file:
            file.write(b"new")
            raise RuntimeError

    with pytest.raises(RuntimeError):
        fail_halfway()
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]
