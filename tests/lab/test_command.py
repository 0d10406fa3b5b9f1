"""`eyesup calibrate` as users call it."""

import gzip
import re
from dataclasses import astuple, replace
from html import unescape

import numpy as np
import pytest
from distributed import LocalCluster

from calibration.calibrate import calibrate
from calibration.findings import thresholds_s
from calibration.fitting import optimise
from calibration.options import Options
from cython_core.samples import Signal
from edge.monitor import Policy
from edge.profile import load_profile, save_profile
from firmware_bridge.tables.writer import write_table
from tests.drives import Drive
from tests.lab.independent_drives import write_drives
from tests.lab.studies import FAR_FROM_THESIS, WITH_DISPLAYS, reward_error, save, write_study
from tests.openlka import openlka_samples

HEADER = "time_s,speed_mps,gaze_zone\n"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Noisy sensors, blinks, and 2 % of the zones wrong."""
    return write_study(tmp_path_factory.mktemp("study") / "study.csv", WITH_DISPLAYS, 90, noise=1)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.toml"


def page_text(out):
    return unescape(re.sub("<[^>]*>", " ", out.with_suffix(".html").read_text()))


def test_drives_made_without_product_code_give_back_their_rewards(eyesup, tmp_path, out):
    save_profile(FAR_FROM_THESIS, start := tmp_path / "far.toml")
    drives = write_drives(tmp_path / "drives.csv", 512, seed=0)
    found = eyesup.json(
        "calibrate", drives, "-o", out, "--start", start, "--as-given", "--snippet", 7
    )
    profile = load_profile(out)
    assert reward_error(profile) < 0.05
    assert tuple(found["parameters"]["reward"].values()) == astuple(profile.reward)
    assert astuple(profile)[2:] == astuple(FAR_FROM_THESIS)[2:]


def test_a_noisy_study_gives_the_true_thresholds_and_a_report(eyesup, study, out):
    found = eyesup.json("calibrate", study, "-o", out)
    true_s = thresholds_s(WITH_DISPLAYS)
    assert list(found["thresholds_s"].values()) == pytest.approx(true_s, rel=0.2)
    assert (
        eyesup.json("thresholds", "--profile", out, "--speeds", 80)["80"]
        == found["thresholds_s"]["80"]
    )
    assert found["parameters"]["displays"]["high"]["offset"] == pytest.approx(1.2, rel=0.3)
    assert found["used_s"] + sum(found["dropped_s"].values()) == pytest.approx(90 * 25)
    text = page_text(out)
    for words in ("The fit converged", "Threshold against speed", "observed", "display high"):
        assert words in text
    assert f"{found['estimates']['reward.switch']['low']:.4g}" in text
    assert out.with_suffix(".html").read_text().count("<svg") == 2


def test_evaluation_scores_held_out_drives_and_unseen_speeds(eyesup, tmp_path, out):
    drives = write_study(tmp_path / "a.csv", load_profile("test-track"), 16, seconds=20)
    found = eyesup.json("calibrate", drives, "-o", out, "--evaluate", "--fixed-sensing")
    held_out, transfer = found["evaluation"].values()
    assert list(held_out) == list(transfer) == ["exact", "srmcl", "dpe1", "dpe2", "start"]
    assert held_out["exact"]["kl"] < held_out["start"]["kl"] / 5
    assert transfer["exact"]["nll"] < transfer["dpe1"]["nll"]
    assert "tested above" in page_text(out)


def test_a_dask_cluster_and_one_core_agree(tmp_path):
    truth = load_profile("test-track")
    paths = [write_study(tmp_path / f"{seed}.csv", truth, 18, seed=seed) for seed in range(2)]
    options = Options(fixed_sensing=True, warning_rate=300, policy=Policy.AGB)
    alone = calibrate(paths, options=replace(options, jobs=1))
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **local) as cluster:
        shared = calibrate(paths, options=replace(options, cluster=cluster.scheduler_address))
        assert all(worker.state.executed_count > 10 for worker in cluster.workers.values())
    assert astuple(shared.profile.reward) == pytest.approx(astuple(alone.profile.reward), rel=0.01)
    assert shared.warning_rate.index == pytest.approx(alone.warning_rate.index, rel=0.01)


def test_a_fit_that_does_not_converge_says_so_and_leaves_the_old_profile(
    eyesup, study, out, monkeypatch
):
    monkeypatch.setattr(optimise, "_REACH", 0.001)
    monkeypatch.setattr(optimise, "MOST_ROUNDS", 1)
    out.write_text("steer_gain = 0.03\n")
    found = eyesup.json("calibrate", study, "-o", out, exit_code=1)
    assert found["parameters"] is None
    assert "did not converge" in found["failure"]
    assert out.read_text() == "steer_gain = 0.03\n"
    assert "No profile was written" in page_text(out)


def test_glances_are_held_against_nhtsas_criteria_and_names_stay_text(eyesup, tmp_path, out):
    lengths_s = {
        "<b>calm": [1] * 12,
        "busy": [1] * 13,
        "long": [2.04, 2.04, 2],
        "edge": [2.04, 1, 2],
    }
    with write_table(
        path := tmp_path / "a.csv", [Signal.SPEED, Signal.GAZE_ZONE], clips=True
    ) as table:
        for clip, lengths in lengths_s.items():
            glances = [(2 + 4 * i, length_s) for i, length_s in enumerate(lengths)]
            table.write(Drive(60, glances=glances, rate_hz=25).samples(), clip)
    drives = eyesup.json("calibrate", path, "-o", out)["drives"]
    assert [drive["failed"] for drive in drives] == [[], ["total"], ["long glances", "mean"], []]
    assert [drives[3][key] for key in ("glances", "mean_s", "long_share", "total_s")] == (
        pytest.approx([3, 1.68, 1 / 3, 5.04])
    )
    assert "<b>calm" in page_text(out)


def test_a_can_log_and_a_trackers_table_are_one_drive(eyesup, shared, tmp_path, out):
    (dbc,) = (shared / "data/comma2k19-rav4").glob("*.dbc")
    gaze = save(
        tmp_path / "gaze.csv", Drive(60, None, [(s, 1) for s in range(3, 56, 5)]).as_angles()
    )
    log = dbc.with_name("drive.log.gz")
    found = eyesup.json("calibrate", gaze, log, "-o", out, "--vehicle", "toyota-rav4", "--dbc", dbc)
    assert [(d["glances"], round(d["mean_s"])) for d in found["drives"]] == [(11, 1)]
    assert found["dropped_s"]["assistant steers"] == pytest.approx(51, abs=1)
    assert list(found["estimates"]) == ["steer_gain"]
    assert "it takes 30" in found["not_identified"]["reward.switch"]


def test_100car_shows_glances_but_not_steering(eyesup, shared, out):
    found = eyesup.json("calibrate", shared / "data/100car/signals.csv.gz", "-o", out)
    assert list(found["estimates"]) == ["reward.off_road", "reward.switch", "steering_scale"]
    assert "no steering or lane" in found["not_identified"]["reward.offset"]
    assert load_profile(out).steer_gain == load_profile().steer_gain
    assert 2 < found["thresholds_s"]["60"] < 3.2


def test_openlka_shows_the_steer_gain_and_nothing_else(eyesup, shared, tmp_path, out):
    for path in (shared / "data/openlka-lane").glob("*.csv.gz"):
        samples = openlka_samples(path)
        with write_table(
            tmp_path / path.stem, [*map(Signal, np.unique(samples["signal"]))]
        ) as table:
            table.write(samples)
    found = eyesup.json("calibrate", *sorted(tmp_path.glob("*.csv")), "-o", out)
    assert list(found["estimates"]) == ["steer_gain"]
    assert found["parameters"]["steer_gain"] == pytest.approx(0.013, rel=0.05)
    assert "every 2.0 s" in found["not_identified"]["process_variance.offset"]
    assert "no gaze" in found["not_identified"]["reward.switch"]
    assert any("g70" in note for note in found["notes"])
    assert load_profile(out).reward == load_profile().reward
    assert "rewards were not fitted" in page_text(out)


def rows(step_s=0.04, speed=20, zone="road", count=500):
    return HEADER + "".join(f"{i * step_s},{speed},{zone}\n" for i in range(count))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (rows(count=1), "no samples at two different times"),
        (rows()[:-7], "line 501"),
        (gzip.compress(rows().encode())[:200], "cut short"),
        (rows(speed="fast"), "expected a plain number"),
        (rows(step_s=40), "40 s apart"),
        (rows(speed=120), "no plausible speed"),
        (rows(speed=2), "under 20 km/h"),
        (rows(zone=""), "no gaze"),
        (rows(), "0 usable glances"),
        ("[reward]\nswitch = -3\n", "not a signal table"),
        (bytes(range(128, 256)), "not UTF-8"),
    ],
    ids=lambda value: value if 0 < len(value) < 25 and isinstance(value, str) else "-",
)
def test_a_bad_file_is_refused_by_name_and_nothing_is_written(
    eyesup, tmp_path, out, content, cause
):
    path = tmp_path / ("bad.csv.gz" if cause == "cut short" else "bad.csv")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    line = eyesup.refusal("calibrate", path, "-o", out)
    assert cause in line
    assert path.name in line
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.csv -o a.csv", "is also an input"),
        ("-o b.csv a.csv", "is no .toml file"),
        ("a.csv -o out.toml --report b.csv", "is no .html file"),
        ("a.csv -o none/out.toml", "existing folder"),
        ("a.csv ./a.csv -o out.toml", "given twice"),
        ("a.csv -o out.toml --snippet nan", "--snippet is nan"),
        ("a.csv -o out.toml --method stropt --snippet 9", "to 8"),
        ("a.csv -o out.toml --as-given --warning-rate 9", "only the rewards"),
        ("a.csv -o out.toml --start b.csv", "b.csv"),
    ],
)
def test_bad_arguments_are_refused_and_no_drive_is_lost(
    eyesup, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(rows())
    assert cause in eyesup.refusal("calibrate", *arguments.split())
    assert [path.read_text() for path in tmp_path.iterdir()] == [rows()] * 2
