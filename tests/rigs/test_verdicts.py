"""The harness in virtual time, where every run comes out the same."""

import json
import subprocess
import sys
from array import array
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from cython_core.samples import Zone
from edge.decision import Fault, Stage
from edge.monitor import Installation
from edge.service.service import Service
from hil.checks import Outcome, judge
from hil.harness import run_scenario
from hil.offline import disagreements
from hil.rig import Rig, load_rig
from hil.scenario import Glances, Injection, Kind, Scenario, load_scenario, log_scenario
from hil.simulation.targets import Target
from hil.stimulus import Stimulus

SAMPLES = Path(__file__).parents[1] / "samples"
SAMPLE = SAMPLES / "scenario-1.toml"
QUICK = (
    "nominal bus-flood cpu-stress tracker-unplug can-dropout corrupt-frames clock-jump disk-full"
)


def causes(scenario, **changes):
    return "\n".join(run_scenario(replace(scenario, **changes), virtual=True).causes)


@pytest.fixture(scope="module")
def sample():
    return load_scenario(SAMPLE)


def test_shipped_scenarios(eyesup):
    assert set(eyesup.json("hil", "list")) >= {*QUICK.split(), "addw", "ncap", "soak"}
    assert all(load_scenario(name).duration_s <= 30 for name in QUICK.split())
    bands = [block.targets for block in load_scenario("addw").glances]
    assert [len(set(targets)) for targets in bands] == [14, 14]


@pytest.mark.parametrize("name", ["addw", "ncap", "bus-flood", "can-dropout", "corrupt-frames"])
def test_scenario_passes_without_a_timing_verdict(eyesup, name):
    result = eyesup.json("hil", "run", name, "--virtual")
    assert result["ticks"] == 25 * load_scenario(name).duration_s
    assert (result["timing_judged"], result["deadline_misses"]) == (False, None)
    assert result["latency_ms"] == {"p50": None, "p99": None, "max": None}


def test_plain_agb_fails_the_slow_band_of_the_spot_check(eyesup):
    options = ["--virtual", "--policy", "agb", "--duration", 70]
    result = eyesup.json("hil", "run", "addw", *options, exit_code=1)
    assert result["causes"][0].startswith("addw: warning for left knee at 60 s: failed")
    assert result["causes"][-1].endswith("not run: the run ended before 27 of 28 trials did")


def test_another_profile_is_named_and_differs_from_replay(eyesup):
    options = ["--virtual", "--service-profile", "test-track"]
    printed = eyesup("hil", "run", SAMPLE, *options, exit_code=1).out
    assert "profile: the service runs profile test-track" in printed
    assert "failed  offline replay" in printed


def test_a_fault_that_cannot_be_injected_is_not_run(eyesup, tmp_path):
    junit = tmp_path / "hil.xml"
    result = eyesup.json("hil", "run", "disk-full", "--virtual", "--junit", junit, exit_code=1)
    assert (result["passed"], result["verdict"]) == (False, "not run")
    assert ElementTree.parse(junit).find(".//error").get("type") == "not run"


def test_each_kind_of_wrong_behaviour_fails(sample):
    (silence,), (glance,) = sample.faults, sample.glances
    assert causes(sample) == ""
    assert "no other warning" in causes(sample, glances=(replace(glance, warn_within_s=None),))
    assert "(limit 0.5)" in causes(sample, glances=(replace(glance, warn_within_s=0.5),))
    assert "no other fault" in causes(sample, faults=(replace(silence, reports=()),))
    assert "not reported within" in causes(sample, faults=(replace(silence, within_s=0.1),))
    assert "ended before the fault did" in causes(sample, faults=(replace(silence, for_s=99),))
    untouched = Injection(Kind.CORRUPT_FRAMES, 1, share=0)
    assert "not run: no frame was damaged" in causes(sample, faults=(untouched,))


@pytest.mark.parametrize(
    ("stall_at_ms", "stall_ms", "deadlines", "rig"),
    [
        (4990, 39, Outcome.FAILED, Outcome.PASSED),
        (4990, 41, Outcome.INVALID, Outcome.INVALID),
        (9000, 41, Outcome.FAILED, Outcome.INVALID),
    ],
)
def test_a_miss_is_invalid_only_where_the_rig_lost_time_too(
    sample, stall_at_ms, stall_ms, deadlines, rig
):
    run = replace(run_scenario(sample, virtual=True).evidence, virtual=False)
    run.timing = replace(run.timing, misses=1, lapses_ns=np.array([5 * 10**9]))
    run.playback.errors_us = array("f", [50] * 500 + [stall_ms * 1000])
    run.playback.stalls_ns = [(stall_at_ms * 10**6, (stall_at_ms + stall_ms) * 10**6)]
    outcomes = {check.name: check.outcome for check in judge(run)}
    assert (outcomes["deadlines"], outcomes["rig kept time"]) == (deadlines, rig)


def test_a_fault_does_not_outlast_the_drive(eyesup):
    options = ["--virtual", "--duration", 3, "--fault", "bus_flood@1+170000"]
    result = eyesup.json("hil", "run", "nominal", *options, exit_code=1)
    assert "the run ended before the fault did" in result["causes"][-1]


def test_a_fault_that_never_clears_fails(sample):
    run = run_scenario(sample, virtual=True).evidence
    run.ticks["faults"][100:] |= 1 << Fault.GAZE_UNAVAILABLE
    failed = [check.detail for check in judge(run) if check.outcome is Outcome.FAILED]
    assert "still so when the run ended" in failed[0]


@pytest.mark.parametrize(
    ("warned", "differs"), [((52, 56), False), ((56, 60), True), ((0, 0), True), ((50, 70), True)]
)
def test_replay_comparison_allows_only_its_tolerance(warned, differs):
    fields = [("number", int), ("stage", "u1"), ("cause", "u1"), ("faults", "u4")]
    live, replay = np.zeros(100, fields), np.zeros(100, fields)
    live["number"] = range(100)
    replay["stage"][50:54] = live["stage"][slice(*warned)] = Stage.VISUAL
    assert disagreements(live, [replay], 3).any() == differs


def test_a_leak_in_the_service_fails_the_soak(eyesup, monkeypatch):
    leaked, step = [], Service.step
    monkeypatch.setattr(
        Service, "step", lambda *a: leaked.append(b"x" * 50_000 + b"%d" % a[1]) or step(*a)
    )
    result = eyesup.json("hil", "run", "soak", "--virtual", "--duration", 120, exit_code=1)
    assert "memory growth: failed" in result["causes"][0]


def test_right_hand_drive_mirrors_the_targets():
    scenario = Scenario(duration_s=6, glances=(Glances(2, 0.8, (Target.RIGHT_MIRROR,)),))
    result = run_scenario(scenario, Rig(installation=Installation("right")), virtual=True)
    assert set(result.evidence.ticks["zone"][60:68]) == {Zone.MIRROR}


def test_only_the_vehicles_ids_leave_a_real_log_and_zones_become_angles(shared, tmp_path):
    folder = shared / "data/comma2k19-rav4"
    gaze = tmp_path / "gaze.csv"
    rows = (f"{n / 20},{'cabin' if 100 <= n < 200 else 'road'}\n" for n in range(1200))
    gaze.write_text("time_s,gaze_zone\n" + "".join(rows))
    rig = Rig(vehicle="toyota-rav4", dbcs={"main": folder / "toyota_new_mc_pt.dbc"})
    scenario, plan = log_scenario((folder / "drive.log.gz", gaze)), rig.plan()
    keys = {packet.key for packet in Stimulus(scenario, rig, plan).packets(None)}
    assert keys == {frame.key for frame in plan.frames}
    result = run_scenario(replace(scenario, duration_s=15), rig, virtual=True)
    warned_s = result.evidence.times_s[result.evidence.ticks["stage"] > 0]
    assert result.passed
    assert result.evidence.warning_count == 1
    assert 6 <= warned_s[0] <= 8.2 < 10 <= warned_s[-1] <= 11


def test_a_table_plays_and_the_outputs_keep_users_text_as_text(eyesup, tmp_path):
    table, page, junit, saved = (tmp_path / n for n in ("<b>.csv", "a.html", "a.xml", "a.json"))
    eyesup("simulate", "-o", table, "--duration", 10, "--drives", 2)
    outputs = ["--report", page, "--junit", junit, "--results", saved]
    result = eyesup.json("hil", "run", table, "--clip", 1, "--virtual", *outputs)
    assert result == json.loads(saved.read_text())
    assert result["ticks"] == 249
    assert ElementTree.parse(junit).find("testsuite").get("name") == "<b>.csv"
    assert "<b>" not in page.read_text()
    assert "is also an input" in eyesup.refusal("hil", "run", table, "--report", table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed = 1", "give duration_s"),
        ("duration_s = 1e9", "must be from"),
        ("duration_s = 5\nfalts = []", "did you mean faults?"),
        ('duration_s = 5\n[[faults]]\nkind = "flood"\nat_s = 1', "faults.1.kind"),
        ("duration_s = 5\n[[glances]]\nat_s = 1\nfor_s = 30\nrounds = 2", "every_s"),
        ("duration_s = 5\n" + '[[faults]]\nkind = "stop"\nat_s = 1\n' * 2, "overlap at 1 s"),
        ("duration_s = 5\n" + '[[faults]]\nkind = "stop"\nat_s = 1\n' * 201, "limit of 200"),
        ("[[glances]]\nat_s = 0\nfor_s = 1\nevery_s = 3600\nrounds = 2000", "48 hours"),
        ('logs = "absent.csv"', "absent.csv"),
    ],
)
def test_bad_scenarios_are_refused(eyesup, tmp_path, text, cause):
    (path := tmp_path / "bad.toml").write_text(text)
    assert cause in eyesup.refusal("hil", "run", path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# my bench", "is empty"),
        ('dbcs.main = "car.dbc"', "needs a vehicle"),
        ("other_ids = [-1]", "other_ids must be"),
        ("status.id = 0x100", "simulated car uses 0x100"),
        ("duration_s = 5", "unknown key"),
    ],
)
def test_bad_rigs_are_refused(eyesup, tmp_path, text, cause):
    (path := tmp_path / "bad.toml").write_text(text)
    assert cause in eyesup.refusal("hil", "run", "nominal", "--rig", path)


def test_a_log_is_played_up_to_its_first_break(eyesup, tmp_path):
    times_s = [start_s + n / 10 for start_s in (0, 9000) for n in range(41)]
    (table := tmp_path / "a.csv").write_text(
        "time_s,speed_mps\n" + ",20\n".join(map(str, times_s)) + ",20\n"
    )
    (run,) = eyesup.json("hil", "run", table, "--virtual")["scenarios"]
    assert run["duration_s"] == pytest.approx(4, abs=0.1)
    assert "first break" in run["notes"][0]


def test_the_sample_rig_opens():
    rig = load_rig(SAMPLES / "rig-1.toml")
    assert rig.dbcs == {"main": SAMPLES / "toyota.dbc"}
    assert (rig.profile, rig.status_keys) == ("test-track", range(0x6F0, 0x6F5))
    assert rig.faults[Kind.TRACKER_UNPLUG].stop == ("relay", "on")


def test_the_fixture_passes_and_fails_users_tests(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        f"def test_good(hil):\n    hil.check({str(SAMPLE)!r})\n\n"
        "def test_unproven(hil):\n    hil.check('cpu-stress')\n"
    )
    options = ["-p", "hil.pytest_plugin", "--hil-virtual", "--hil-report", "all.html"]
    command = [sys.executable, "-m", "pytest", *options]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in printed
    assert "cpu stress at 1 s: injected: not run" in printed
    assert "cpu-stress: not run" in (tmp_path / "all.html").read_text()
