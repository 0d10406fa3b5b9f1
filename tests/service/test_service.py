"""The service stepped on the test's own clock."""

import json
import socket
from contextlib import closing
from math import nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import Zone
from edge.decision import Cause, Fault, Stage, fault_names
from edge.profile import load_profile, profile_digest
from edge.recording.reader import Setup, read_recording
from edge.service.annunciator import Annunciator
from edge.service.calibration import Calibration
from edge.service.control import ControlServer
from edge.service.requests import Requests
from firmware_bridge.controller import patterns
from firmware_bridge.outputs import status
from tests.service.car import PLAN, RECORDER, STATUS, TRACKER
from tests.service.recordings import replayed_exactly
from tests.service.wires import TICK_NS, wait_for

# A loaded machine can make any step overrun.
MISSED = 1 << Fault.DEADLINE_MISSED


def test_status_frames_tell_each_decision(car):
    with car.stepped(STATUS) as stepper:
        decisions = stepper.run(50) + stepper.run(100, Zone.CABIN)
    heard = car.hear()
    assert [message.tick for message in heard] == list(range(150))
    assert [(m.stage, m.cause, m.zone, m.faults & ~MISSED) for m in heard] == [
        (d.stage, d.cause, d.zone, d.faults) for d in decisions
    ]
    assert (heard[-1].stage >= Stage.CHIME, heard[-1].cause) == (True, Cause.LONG_GLANCE)
    expected = (149, 30, decisions[-1].glance_s, decisions[-1].threshold_s)
    assert car.hear(status.Glance)[-1] == pytest.approx(expected, abs=0.006)
    assert car.hear(status.Timing)[-1].lateness_us == 50
    assert len(car.hear(status.Identity)) == len(car.hear(status.Resources)) == 6


def test_shadow_mode_sends_nothing_unasked_and_opens_no_output(car):
    with car.stepped('shadow = true\n[outputs.gpio]\nchip = "absent"\nlamp = 1') as stepper:
        stepper.run(10)
        assert stepper.run(100, Zone.CABIN)[-1].stage > Stage.SILENT
        assert stepper.service.annunciator.outputs == []
    assert car.heard == []


def test_it_runs_and_says_why_with_every_device_absent(car):
    (car.folder / "bus").unlink()
    (car.folder / "recordings").write_text("a file")
    with car.stepped(STATUS + TRACKER + RECORDER) as stepper:
        service = stepper.service
        wait_for(lambda: stepper.run(25, None) and len(service.problems()) == 4)
        stepper.run(1, None)
        assert fault_names(service.faults & ~MISSED) == [
            *("gaze_unavailable", "speed_unavailable", "can_link_down", "tracker_link_down"),
            *("output_failed", "recorder_failed"),
        ]


def test_missed_deadlines_are_counted_shown_for_a_second_and_replay_exactly(car):
    with car.stepped(STATUS + RECORDER) as stepper:
        stepper.run(30)
        misses = stepper.service.deadline_misses
        for skipped in (2, 90_000):
            stepper.now_ns += skipped * TICK_NS
            stepper.run(1)
            assert stepper.service.faults >> Fault.DEADLINE_MISSED & 1
            wait_for(lambda: stepper.run(1) and stepper.service.faults == 0)
        assert stepper.service.deadline_misses - misses >= 90_002
        assert stepper.run(100, Zone.CABIN)[-1].stage > Stage.SILENT
    assert [message.tick for message in car.hear()[29:31]] == [29, 32]
    assert len(replayed_exactly(car.folder / "recordings/000001.eyesup")) == len(car.hear())


def test_another_profile_takes_over_without_losing_a_tick(car):
    profile = load_profile("test-track")
    with car.stepped(STATUS + RECORDER) as stepper:
        before = stepper.run(30, speed_mps=15)[-1]
        stepper.service.activate(Calibration(stepper.service.config, profile, PLAN))
        after = stepper.run(30, speed_mps=15)[-1]
    assert after.threshold_s != before.threshold_s
    assert [message.tick for message in car.hear()] == list(range(60))
    assert car.hear(status.Identity)[-1] == (profile_digest(profile)[:7],)
    recording = car.folder / "recordings/000001.eyesup"
    setups = [part for part in read_recording(recording) if isinstance(part, Setup)]
    assert [setup.profile for setup in setups] == [load_profile(), profile]
    assert len(replayed_exactly(recording)) == 60


class Panel:
    problem = None

    def __init__(self):
        self.annunciator, self.flags = Annunciator([self]), []

    def update(self, now_ns, elapsed_ms, stage, flags):
        self.flags.append(flags)

    def run(self, ticks, *faults, speed_mps=20):
        for _ in range(ticks):
            bits = sum(1 << fault for fault in faults)
            self.annunciator.announce(len(self.flags) * TICK_NS, 0, bits, speed_mps)
        return self.flags[-ticks:]


def test_outputs_test_themselves_for_the_first_second():
    assert Panel().run(50) == [patterns.SELF_TEST] * 25 + [0] * 25


def test_only_faults_that_cost_the_driver_warnings_are_shown():
    panel = Panel()
    panel.run(25)
    assert panel.run(1, Fault.RECORDER_FAILED, Fault.NOT_REAL_TIME) == [0]
    assert panel.run(1, Fault.SPEED_UNAVAILABLE) == [patterns.FAULT]


def test_going_blind_is_heard_once_and_not_while_standing():
    def tone_ticks(speed_mps):
        flags = panel.run(250, Fault.GAZE_UNAVAILABLE, speed_mps=speed_mps)
        panel.run(25)
        return [tick for tick, flag in enumerate(flags) if flag & patterns.FAULT_TONE]

    panel = Panel()
    assert tone_ticks(0) == []
    assert tone_ticks(nan) == list(range(125, 137))
    assert tone_ticks(20) == []


def test_no_request_upsets_the_control_socket(car):
    values = st.none() | st.integers() | st.text() | st.lists(st.integers())
    commands = st.sampled_from(["state", "mark"]) | values
    fields = {"kind": st.just("event") | values, "text": values}
    requests = st.fixed_dictionaries({"command": commands}, optional=fields) | values

    with (
        car.stepped(STATUS + RECORDER) as stepper,
        closing(ControlServer(car.folder / "control")) as server,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client,
    ):
        server.handlers = Requests(stepper.service, []).handlers
        stepper.run(1)
        client.bind(str(car.folder / "client"))

        @given(requests.map(lambda r: json.dumps(r).encode()) | st.binary() | st.just(b"[" * 9000))
        def answered(data):
            client.sendto(data, str(car.folder / "control"))
            server.poll(0)
            assert json.loads(client.recv(65_536)).keys() & {"error", "tick", "time_s"}

        answered()
