"""The real service as its own process. Nothing here depends on how fast the machine is."""

import io
import os
import select
import subprocess
import sys
import threading
import tty
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from edge.decision import Fault
from firmware_bridge.canbus.adapters import import_can
from firmware_bridge.canbus.link import CanSettings
from firmware_bridge.canbus.plan import plan_to_bytes
from firmware_bridge.errors import InputError
from firmware_bridge.outputs import status
from firmware_bridge.trackers.settings import TrackerSettings
from hil.checks import Outcome
from hil.commands import demo
from hil.dashboard import Dashboard
from hil.harness import run_scenario
from hil.observer import Observer
from hil.rig import Commands, LocalService, Rig
from hil.scenario import Glances, Injection, Kind, LocalWires, Scenario, load_scenario
from hil.vehicle import simulated_car

PATIENT = Rig(timing=False, slack_s=10, start_timeout_s=120)


def by_name(result):
    return {check.name: check for check in result.checks}


def test_faults_are_injected_confirmed_and_survived():
    faults = (
        Injection(Kind.TRACKER_UNPLUG, 1, 3),
        Injection(Kind.DISK_FULL, 1, 4),
        Injection(Kind.CLOCK_JUMP, 5, 1),
        Injection(Kind.CPU_STRESS, 6, 0.3),
    )
    scenario = Scenario(duration_s=9, faults=faults, local=LocalWires("smarteye", "serial", True))
    result = run_scenario(scenario, PATIENT)
    unplug, _, jump, stress = result.evidence.injected
    assert unplug.confirmed
    assert "60 tracker frames stamped +3600 s off" in jump.note
    assert "% busy" in stress.note
    assert by_name(result)["service kept running"].outcome is Outcome.PASSED
    for fault in (Fault.TRACKER_LINK_DOWN, Fault.RECORDER_FAILED):
        assert result.evidence.shows(fault).any()
    assert not result.evidence.shows(Fault.TRACKER_LINK_DOWN)[-1]


def test_a_stop_misses_deadlines_and_a_kill_is_named(eyesup, tmp_path):
    faults = ["--fault", "stop@1+1", "--fault", "kill@3", "--report", tmp_path / "a.html"]
    result = eyesup.json("hil", "run", "nominal", *faults, exit_code=1)
    assert result["verdict"] == "failed"
    assert result["deadline_misses"] >= 1
    assert "killed by SIGKILL" in result["causes"][0]
    assert any("the service stalled" in cause for cause in result["causes"])
    assert "40 ms deadline" in (tmp_path / "a.html").read_text()


def test_a_service_that_will_not_start_fails():
    broken = LocalService((sys.executable, "-c", "raise SystemExit('no luck')"))
    result = run_scenario(load_scenario("nominal"), replace(PATIENT, service=broken))
    assert result.causes == [
        "service kept running: failed: the service exited with code 1: no luck"
    ]


def test_demo_shows_a_warning_and_overwrites_nothing(eyesup, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "_RIG", PATIENT)
    shipped = load_scenario(demo._SCENARIO)
    short = replace(shipped, duration_s=8, glances=(Glances(0.5, 7, warn_within_s=3.5),))
    monkeypatch.setattr(demo, "load_scenario", lambda _: short)
    (tmp_path / "eyesup-demo.html").write_text("mine")
    printed = eyesup("demo").out
    assert "long glance" in printed
    assert "\x1b" not in printed
    assert (tmp_path / "eyesup-demo.html").read_text() == "mine"
    assert "<svg" in (tmp_path / "eyesup-demo-2.html").read_text()


def test_on_a_terminal_the_last_line_is_rewritten(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, observer = io.StringIO(), Observer(1)
    screen.isatty = lambda: True
    dashboard = Dashboard(screen)
    for tick in range(100):
        frame = status.encode_status(tick, 2 * (tick >= 50), 1, 0, 4, False)
        observer.take(tick * 40_000_000, status.STATUS, frame)
        dashboard.show(0, observer)
    _, quiet, warned, live = screen.getvalue().split("\n")
    assert ("CHIME" in quiet, "CHIME" in warned) == (False, True)
    assert live.count("\r") == 48


class Cable:
    """Two pseudo-terminals joined back to back."""

    def __init__(self):
        self.pairs = [os.openpty() for _ in range(2)]
        for _, far in self.pairs:
            tty.setraw(far)
        self.ends = [os.ttyname(far) for _, far in self.pairs]
        self.open = True
        self.thread = threading.Thread(target=self.copy)
        self.thread.start()

    def copy(self):
        left, right = (near for near, _ in self.pairs)
        while self.open:
            for ready in select.select([left, right], [], [], 0.1)[0]:
                data, other = os.read(ready, 1024), left + right - ready
                if select.select([], [other], [], 0)[1]:
                    os.write(other, data)

    def close(self):
        self.open = False
        self.thread.join()
        for descriptor in (end for pair in self.pairs for end in pair):
            os.close(descriptor)


def test_a_bench_reaches_a_running_service_over_slcan_and_serial(tmp_path):
    with ExitStack() as stack:
        bus, line = (stack.enter_context(closing(Cable())) for _ in range(2))
        (tmp_path / "car.plan").write_bytes(plan_to_bytes(simulated_car()))
        (tmp_path / "ECU.toml").write_text(f"""
            plan = "car.plan"
            control_socket = "control"
            outputs.status.id = 0x6E0
            tracker = {{ protocol = "hatire", serial = "{line.ends[1]}" }}
            [buses.main]
            interface = "slcan"
            channel = "{bus.ends[1]}"
            options.sleep_after_open = 0
        """)
        command = [sys.executable, "-m", "edge", "run", "--config", tmp_path / "ECU.toml"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        flag = str(tmp_path / "jumped")
        rig = replace(
            PATIENT,
            listen_s=1,
            buses={"main": CanSettings("slcan", bus.ends[0], options={"sleep_after_open": 0})},
            tracker=TrackerSettings("hatire", line.ends[0]),
            faults={
                Kind.CLOCK_JUMP: Commands(("touch", flag), ("test", "-e", flag), ("rm", flag)),
                Kind.DISK_FULL: Commands(("true",), ("false",)),
            },
        )
        faults = tuple(Injection(k, 1) for k in (Kind.CLOCK_JUMP, Kind.DISK_FULL, Kind.CPU_STRESS))
        scenario = Scenario(
            duration_s=7, glances=(Glances(0.5, 6, warn_within_s=3),), faults=faults
        )
        result = run_scenario(scenario, rig)
    assert [each.confirmed for each in result.evidence.injected] == [True, False, False]
    assert not (tmp_path / "jumped").exists()
    assert by_name(result)["warning for lap at 0.5 s"].outcome is Outcome.PASSED
    assert by_name(result)["profile"].outcome is Outcome.PASSED


def test_a_bench_sends_nothing_on_a_bus_with_foreign_traffic():
    can = import_can()
    rig = Rig(buses={"main": CanSettings("virtual", "a car")}, listen_s=1)
    with can.Bus("a car", "virtual", ignore_config=True) as car:
        car.send_periodic(can.Message(arbitration_id=0x2E4, is_extended_id=False), 0.01)
        with pytest.raises(InputError, match=r"foreign traffic \(id 0x2e4\)"):
            run_scenario(load_scenario("nominal"), rig)
        assert car.recv(0) is None
