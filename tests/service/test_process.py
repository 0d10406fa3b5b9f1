"""`eyesup run` as its own process, on the real clock. Nothing here asserts how fast it is."""

import os
import signal
import socket
import stat
import subprocess
from collections import Counter
from contextlib import closing
from itertools import pairwise

import pytest

from cython_core.samples import Signal, Zone
from edge.decision import Fault, Stage
from edge.profile import load_profile, profile_digest
from edge.recording.reader import Cut, Marker, read_recording
from firmware_bridge.outputs import status
from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.omron import Omron
from tests.service import pico
from tests.service.car import RECORDER, STATUS, TRACKER
from tests.service.real_drive import drive_rav4
from tests.service.recordings import recorded_samples, replayed_exactly
from tests.service.wires import TICK_NS, Cable, wait_for

WITHOUT_LAB_LIBRARIES = """
import sys
for name in ("numpy", "scipy", "cantools", "asammdf", "pandas", "joblib", "calibration", "hil"):
    sys.modules[name] = None
from edge.cli import main
sys.exit(main())
"""


def latest(car):
    return (car.hear() or [status.Status(0, 0, 0, -1, 0, False)])[-1]


def has(car, fault):
    return bool(latest(car).faults >> fault & 1)


def test_it_warns_answers_and_stops_cleanly_without_numpy_or_lab_libraries(car, cable, eyesup):
    sound = f'[outputs.sound]\ndevice = "file:FILE={car.folder}/sound,FORMAT=raw"\n'
    gpio = '[outputs.gpio]\nchip = "absent"\nlamp = 1\n'
    car.configure(STATUS + sound + gpio + TRACKER + RECORDER + 'participant = "P07"')
    with car.process(launcher=("-c", WITHOUT_LAB_LIBRARIES)) as process:
        car.drive_until(lambda: latest(car).zone == Zone.ROAD and not has(car, Fault.MUTED))
        assert "already running" in eyesup.refusal("run", "--config", car.config)
        (control,) = car.folder.glob("*.sock")
        assert stat.S_IMODE(control.stat().st_mode) == 0o600
        eyesup("mark", "--condition", "night", "lap", "1")
        assert "one line" in eyesup.refusal("mark", "a\x1b[2Jb", "--socket", control)
        car.drive_until(lambda: latest(car).stage >= Stage.CHIME, Zone.CABIN)
        eyesup("mute", "--config", car.config)
        car.drive_until(lambda: has(car, Fault.MUTED))
        state = eyesup.json("watch")
        assert {"muted", "output_failed"} <= set(state["faults"])
        assert state["pid"] == process.pid
        assert f"problem    {car.folder}/absent: No such file" in eyesup("watch").out
        process.terminate()
        assert process.wait(30) == 0
    assert not control.exists()
    assert "no running service" in eyesup.refusal("watch")
    assert "stopped after" in car.log
    assert car.hear(status.Identity)[0] == (profile_digest(load_profile())[:7],)
    recording = car.folder / "recordings/000001.eyesup"
    parts = list(read_recording(recording))
    markers = [part[1:] for part in parts if isinstance(part, Marker)]
    assert markers == [("participant", "P07"), ("condition", "night"), ("event", "lap 1")]
    assert not isinstance(parts[-1], Cut)
    assert replayed_exactly(recording)["stage"].max() >= Stage.CHIME


def test_the_rav4_log_and_the_hatire_capture_in_real_time(car, cable, shared):
    drive_rav4(car, cable, shared, duration_s=3)
    recording = car.folder / "recordings/000001.eyesup"
    decisions, samples = replayed_exactly(recording), recorded_samples(recording)
    counts = Counter(samples["signal"])
    assert min(counts[Signal.SPEED], counts[Signal.HEAD_YAW], counts[Signal.STEERING_ANGLE]) > 20
    steps_ns = Counter(b - a for a, b in pairwise(decisions["time_ns"]))
    assert all(step_ns % TICK_NS == 0 for step_ns in steps_ns)
    assert steps_ns.most_common(1)[0][0] == TICK_NS
    blind = 1 << Fault.GAZE_UNAVAILABLE | 1 << Fault.SPEED_UNAVAILABLE
    seeing = decisions[decisions["faults"] & blind == 0]
    assert len(seeing) > 10
    assert 7 < seeing["speed_mps"].min() < seeing["speed_mps"].max() < 15


def test_it_tells_systemd_and_survives_being_stopped_and_a_pulled_cable(car, cable):
    car.configure(STATUS + TRACKER + "[realtime]\npriority = 0")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(car.folder / "notify"))
        systemd.settimeout(30)
        environment = os.environ | {"NOTIFY_SOCKET": systemd.getsockname()}
        with car.process(env=environment | {"WATCHDOG_USEC": "2000000"}) as process:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1\nWATCHDOG=1", b"WATCHDOG=1"]
            car.drive_until(lambda: not has(car, Fault.TRACKER_LINK_DOWN))
            cable.pull()
            car.drive_until(lambda: has(car, Fault.TRACKER_LINK_DOWN))
            cable.plug()
            car.drive_until(lambda: not has(car, Fault.TRACKER_LINK_DOWN))
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            before = len(car.hear())
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGCONT)
            car.drive_until(lambda: len(car.hear()) > before + 3)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
    around = car.hear()[before - 1 : before + 3]
    assert max(b.tick - a.tick for a, b in pairwise(around)) >= 7
    assert any(message.faults >> Fault.DEADLINE_MISSED & 1 for message in around)
    assert has(car, Fault.NOT_REAL_TIME)
    assert "not real-time: SCHED_FIFO is off" in car.log


def test_a_log_that_nobody_reads_stalls_neither_ticks_nor_the_exit(car):
    car.configure(STATUS)
    reader, writer = os.pipe()
    os.write(writer, bytes(65_536))
    with car.process("--duration", "0.5", stderr=writer) as process:
        car.drive_until(lambda: process.poll() is not None)
    os.close(reader)
    os.close(writer)
    assert process.returncode == 0


def test_the_bridge_under_micropython_carries_tracker_and_warnings_and_notices_death(car, cable):
    tracker = Cable(car.folder / "omron")
    car.configure(
        f"[outputs]\nbridge = true\n{STATUS}{RECORDER}"
        '[tracker]\nprotocol = "omron"\nserial = "tracker"\nbridge = true'
    )
    lamp, buzzer, fault_lamp = 13, 14, 15

    def answered(condition):
        if Omron.REQUEST in tracker.read():
            tracker.write(Omron().encode(TrackerFrame(0.25, 0.0)))
        return condition()

    with closing(tracker), pico.bridge(cable, tracker) as pins:
        wait_for(lambda: pins.level(fault_lamp) == 1)
        with car.process() as process:
            car.drive_until(lambda: answered(lambda: pins.level(fault_lamp) == 0))
            beeps = sum(pins.history("pin", buzzer))
            car.drive_until(
                lambda: answered(lambda: sum(pins.history("pin", buzzer)) > beeps), Zone.CABIN
            )
            car.drive_until(lambda: not has(car, Fault.OUTPUT_FAILED), Zone.CABIN)
            process.terminate()
            assert process.wait(30) == 0
        wait_for(lambda: [pins.level(pin) for pin in (lamp, buzzer, fault_lamp)] == [0, 0, 1])
        assert pins.history("baud", 1)[-1] == 9600
    samples = recorded_samples(car.folder / "recordings/000001.eyesup")
    yaws = samples["value"][samples["signal"] == Signal.HEAD_YAW]
    assert len(yaws) > 2
    assert yaws == pytest.approx(0.25, abs=0.01)
