import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.controller import Beliefs, Controller
from edge.supervisor.model import SIZE_LIMIT_BYTES, load_model, save_model
from firmware_bridge.errors import InputError
from tests.supervisor.models import SAMPLES

SAMPLE = SAMPLES / "format-1.json"
TEXT = SAMPLE.read_text()


def test_the_stored_sample_opens_and_nudges_after_a_run_of_slips(tmp_path):
    model = load_model(SAMPLE)
    beliefs = Beliefs(Controller(model), 2)
    for _ in range(3):
        beliefs.update(bytes([0, 0, 1, 0, 1, 0]))
    assert [model.actions[action] for action in beliefs.actions()] == ["wait", "nudge"]
    save_model(model, tmp_path / "again.json")
    assert load_model(tmp_path / "again.json") == model


def test_a_file_saved_on_windows_reads_alike(tmp_path):
    (path := tmp_path / "model.json").write_text(TEXT, "utf-8-sig", newline="\r\n")
    assert load_model(path) == load_model(SAMPLE)


BAD_FILES = {
    "empty": ("", "which is JSON"),
    "cut": (TEXT[:400], "which is JSON"),
    "huge": (" " * (SIZE_LIMIT_BYTES + 1), "limit"),
    "deep": ("[" * 100_000, "which is JSON"),
    "table": ("time_s,speed_mps\n0,1\n", "which is JSON"),
    "other JSON": ("[1]", "not a supervisor model"),
    "newer": (TEXT.replace('format": 1', 'format": 2'), "has format 2"),
    "unknown key": (TEXT.replace('"discount"', '"discont"'), "discount"),
    "wrong type": (TEXT.replace('"discount": 0.95', '"discount": "high"'), "discount"),
    "no probability": (TEXT.replace("0.96,0.04", "0.96,0.4"), "adding up to 1"),
    "infinite": (TEXT.replace("-0.8", "-Infinity"), "not finite"),
    "unknown parent": (TEXT.replace('"last slip"', '"last slit"'), "last slip"),
}


@pytest.mark.parametrize(("text", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_by_name_and_cause(eyesup, tmp_path, text, cause):
    (path := tmp_path / "bad.json").write_text(text)
    line = eyesup.refusal("supervisor", "solve", path, "-o", tmp_path / "out.json")
    assert "bad.json" in line
    assert cause in line
    assert list(tmp_path.iterdir()) == [path]


@given(
    st.data(),
    st.sampled_from([None, True, -1, 0, 2, 10**30, 0.5, 1e308, "", "hidden", "action", [], {}]),
)
def test_any_value_anywhere_is_refused_or_safe_to_run(tmp_path_factory, data, value):
    inner = table = json.loads(TEXT)
    while isinstance(inner, dict | list) and inner:
        outer = inner
        key = data.draw(st.sampled_from(list(outer if type(outer) is dict else range(len(outer)))))
        inner = outer[key] if data.draw(st.integers(0, 5)) < 5 else None
    outer[key] = value
    (path := tmp_path_factory.getbasetemp() / "changed.json").write_text(json.dumps(table))
    with suppress(InputError):
        if (model := load_model(path)).strategy:
            beliefs = Beliefs(Controller(model), 1)
            beliefs.update(bytes(1 + len(model.variables)))
            assert beliefs.actions()[0] < len(model.actions)
            assert sum(beliefs.hidden(0)) == pytest.approx(1, abs=1e-3)
