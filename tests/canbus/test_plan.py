import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import SampleBuffer, Signal
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import plan_digest, plan_from_bytes
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.errors import InputError
from tests.canbus.conftest import listed

STORED = Path(__file__).with_name("stored")
SAVED = (STORED / "format-1.json").read_text()


@pytest.mark.parametrize("name", ["format-1.toml", "format-1.json"])
def test_the_first_formats_still_open(name):
    plan = load_plan(STORED / name)
    assert plan == load_plan(STORED / "format-1.json")
    decoder, samples = Decoder(plan), SampleBuffer()
    for data in ("00271001", "11010300", "22000000"):
        decoder.decode(0, 256, bytes.fromhex(data), samples)
    assert [(signal, value) for _, signal, value in listed(samples)] == [
        (Signal.SPEED, pytest.approx(98.5 / 3.6)),
        (Signal.BRAKE, 1),
        (Signal.REVERSE, 1),
    ]
    assert decoder.counts()["unknown_multiplexer_frames"] == 1


def test_a_saved_plan_runs_without_cantools_numpy_or_python_can(eyesup, tmp_path):
    saved = tmp_path / "camera.json"
    printed = eyesup.json("plan", "--vehicle", "mobileye-560", "-o", saved)
    assert printed["digest"] == plan_digest(load_plan(saved)).hex()
    assert load_plan(saved) == load_plan("mobileye-560")
    program = (
        "import sys; from firmware_bridge.canbus import decoder, link, vehicle\n"
        "plan = vehicle.load_plan(sys.argv[1])\n"
        "link.CanLink(link.CanSettings('local', sys.argv[1] + '.bus'), decoder.Decoder(plan))\n"
        "assert not {'cantools', 'numpy', 'can'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, saved], check=True)


def test_saving_never_replaces_a_source(eyesup, car, tmp_path):
    mine = car('speed = { from = "MOTION.SPEED" }')
    for source in (mine.path, tmp_path / "car.dbc"):
        before = source.read_bytes()
        eyesup.refusal("plan", "--vehicle", mine.path, "-o", source)
        assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (SAVED[:100], "not a saved plan"),
        ("{}", "states no format"),
        ('{"a":' * 100_000, "not a saved plan"),
        (json.dumps(json.loads(SAVED) | {"format": 2}), "reads up to 1"),
        (SAVED.replace('"length":4,"bus"', '"length":1,"bus"'), "reaches past"),
    ],
    ids=range(5),
)
def test_damaged_plans_are_refused(content, complaint):
    with pytest.raises(InputError, match=complaint):
        plan_from_bytes(content.encode(), "plan")


@given(st.randoms(use_true_random=True))
def test_a_plan_with_any_number_changed_is_refused_or_runs(random):
    numbers = list(re.finditer(r"(?<=[:\[,])-?[\d.]+", SAVED))
    for number in random.sample(numbers, 10):
        other = random.choice([-1, 0, 1, 7, 63, 64, 65, 511, 512, 2**31, 2**64, 1e308])
        changed = f"{SAVED[: number.start()]}{other}{SAVED[number.end() :]}"
        with suppress(InputError):
            decoder, samples = Decoder(plan_from_bytes(changed.encode(), "plan")), SampleBuffer()
            for length in range(0, 65, 4):
                decoder.decode(0, 256, bytes([length % 8 // 4]) + random.randbytes(length), samples)
            assert len(samples) <= 2 * 17
