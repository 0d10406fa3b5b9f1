import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.controller import framing, patterns
from firmware_bridge.controller.install import MAIN, MODULES, ROOT
from firmware_bridge.controller.relay import CLOCK_MASK, Relay
from firmware_bridge.trackers.bridged import BridgeEnd
from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.hatire import Hatire
from tests.service.pico import repl, tool

payloads = st.lists(st.binary(max_size=framing.PAYLOAD_LIMIT), min_size=1, max_size=5)


@given(payloads, st.binary(), st.integers(1, 200))
def test_frames_survive_noise_and_any_cutting(sent, noise, size):
    sender, receiver = framing.Sender(), framing.Receiver()
    stream = b"".join(noise + b"\xa5\x5a" + sender.frame(1, payload) for payload in sent)
    stream += bytes(140)
    received = [f for i in range(0, len(stream), size) for f in receiver.feed(stream[i : i + size])]
    assert received == [(1, payload, False) for payload in sent]
    assert len(receiver.unfinished) < 140


def test_any_flipped_bit_loses_that_frame_alone_and_is_noticed():
    sender = framing.Sender()
    first, second, third = (sender.frame(1, text) for text in (b"one", b"two", b"three"))
    for bit in range(8 * len(second)):
        damaged = (int.from_bytes(second) ^ 1 << bit).to_bytes(len(second))
        frames = framing.Receiver().feed(first + damaged + third + bytes(140))
        assert frames == [(1, b"one", False), (1, b"three", True)]


def test_halves_of_two_tracker_frames_do_not_join_across_a_lost_frame():
    sender, end = framing.Sender(), BridgeEnd(Hatire())
    stream = b"".join(Hatire().encode(TrackerFrame(n, n, counter=n)) for n in (1, 2, 3))
    first, _, last = (
        sender.frame(framing.FROM_TRACKER, struct.pack("<I", 5) + piece)
        for piece in (stream[:10], stream[10:40], stream[40:])
    )
    assert [(frame.counter, frame.clock_ns) for frame in end.feed(first + last)] == [(3, 5000)]


class Bench:
    def __init__(self):
        self.from_board, self.levels = b"", None

    def read_board(self):
        data, self.from_board = self.from_board, b""
        return data

    def read_tracker(self, limit):
        return b""

    def show(self, levels):
        self.levels = levels

    def write_board(self, data):
        pass

    set_tracker_baud = write_board


@pytest.mark.parametrize("start_us", [0, CLOCK_MASK - 100_000])
def test_the_fault_lamp_lights_200_ms_after_the_last_heartbeat(start_us):
    bench = Bench()
    relay = Relay(bench, start_us)
    relay.step(start_us)
    assert bench.levels == patterns.FAULT_LAMP
    heartbeat = struct.pack(framing.HEARTBEAT_LAYOUT, patterns.CHIME, 0, 9600)
    bench.from_board = framing.Sender().frame(framing.HEARTBEAT, heartbeat)
    for elapsed_us in (0, 199_999):
        relay.step((start_us + elapsed_us) & CLOCK_MASK)
        assert bench.levels == patterns.LAMP | patterns.BUZZER
    for elapsed_us in range(200_000, 3 * CLOCK_MASK, 10**6):
        relay.step((start_us + elapsed_us) & CLOCK_MASK)
        assert bench.levels == patterns.FAULT_LAMP


@pytest.mark.parametrize("source", [MAIN, *MODULES])
def test_the_firmware_compiles_for_the_rp2040(source, tmp_path):
    compiled = tmp_path / "out.mpy"
    subprocess.run([tool("mpy-cross"), "-march=armv6m", "-o", compiled, ROOT / source], check=True)
    assert compiled.read_bytes().startswith(b"M")


def test_the_firmware_type_checks_against_the_micropython_stubs(tmp_path):
    stubs = Path(sys.prefix) / "bridge/stubs"
    pyright = tool("pyright")
    for source in (MAIN, *MODULES):
        (tmp_path / source).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / source, tmp_path / source)
    # The one error shows that these stubs, and not CPython's, were used.
    (tmp_path / "control.py").write_text("import time\ntime.ticks_us()\ntime.monotonic_ns()\n")
    settings = {"stubPath": str(stubs), "typeshedPath": str(stubs)}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    environment = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    result = subprocess.run(
        [pyright, "--outputjson"], cwd=tmp_path, env=environment, capture_output=True
    )
    report = json.loads(result.stdout)
    errors = [d for d in report["generalDiagnostics"] if d["severity"] == "error"]
    places = [(Path(d["file"]).name, d["range"]["start"]["line"]) for d in errors]
    assert places == [("control.py", 2)], errors
    assert report["summary"]["filesAnalyzed"] == len(MODULES) + 2


def test_mpremote_installs_the_firmware_and_keeps_the_owners_main(eyesup, cable, tmp_path):
    (tmp_path / "main.py").write_text("mine")
    with repl(cable, tmp_path):
        for _ in range(2):
            eyesup("bridge", cable.path)
    assert (tmp_path / "main.old").read_text() == "mine"
    assert (tmp_path / "main.py").read_bytes() == (ROOT / MAIN).read_bytes()
    assert all((tmp_path / name).read_bytes() == (ROOT / name).read_bytes() for name in MODULES)


def test_installing_without_a_controller_says_so(eyesup, tmp_path):
    tool("mpremote")
    assert "was not installed" in eyesup.refusal("bridge", tmp_path / "absent")
