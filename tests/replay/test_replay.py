import csv
import gzip

import numpy as np
import pytest

from cython_core.samples import Zone
from edge import replay, timebase
from edge.drives import read_drives, signals_in
from firmware_bridge.tables import reader
from firmware_bridge.tables.writer import write_table
from tests.drives import Drive, monitor_for
from tests.service.car import RECORDER, STATUS, Car


def save(path, **clips):
    signals = list(next(iter(clips.values())).signals)
    with write_table(path, signals, clips=len(clips) > 1) as table:
        for clip, drive in clips.items():
            table.write(drive.samples(), clip)
    return path


def spans(episodes):
    return [(episode["start_s"], episode["end_s"]) for episode in episodes]


@pytest.fixture
def drive_csv(tmp_path):
    return save(tmp_path / "drive.csv", only=Drive(30, glances=[(10, 4), (20, 1)]))


def test_decisions_do_not_depend_on_how_the_file_is_cut_up(drive_csv, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CHARACTERS", 333)
    monkeypatch.setattr(timebase, "_HELD_SAMPLES", 11)
    monkeypatch.setattr(replay, "_TICKS_AT_ONCE", 3)
    samples = next(read_drives([drive_csv])).samples()
    whole = np.zeros(750, replay.DECISION)
    monitor_for().run(samples, 0, whole)
    pieces = replay.replay_drive(monitor_for(), next(read_drives([drive_csv])))
    assert b"".join(piece.tobytes() for piece in pieces) == whole.tobytes()


def test_json_and_summary(eyesup, drive_csv):
    result = eyesup.json("replay", drive_csv, "--policy", "eor")
    assert (result["duration_s"], result["ticks"], result["faults"]) == (29.96, 750, [])
    (warning,) = result["warnings"]
    assert (warning["clip"], warning["cause"]) == ("", "long_glance")
    assert warning["start_s"] == pytest.approx(12, abs=0.081)
    assert 14 <= warning["end_s"] <= 15
    assert "long_glance" in eyesup("replay", drive_csv).out


def test_each_clip_starts_afresh(eyesup, tmp_path):
    away = Drive(1.5, glances=[(0, 2)])
    path = save(tmp_path / "clips.csv", a=away, b=away, c=Drive(4, glances=[(0, 4)]))
    result = eyesup.json("replay", path, "--policy", "eor")
    assert [(each["clip"], each["end_s"]) for each in result["warnings"]] == [("c", 3.96)]
    assert result["clips"] == 3


@pytest.mark.parametrize(
    ("vehicle", "folder"),
    [("toyota-rav4", "comma2k19-rav4"), ("ford-mustang-s550", "ford-mustang-s550")],
)
def test_real_logs_with_a_gaze_table_warn_at_the_right_ticks(
    eyesup, shared, tmp_path, vehicle, folder
):
    (dbc,) = (shared / "data" / folder).glob("*.dbc")
    glances = [(start_s, 3.6) for start_s in range(3, 56, 13)]
    gaze = save(tmp_path / "gaze.csv", only=Drive(60, None, [*glances, (10, 0.8)], rate_hz=25))
    arguments = "replay", dbc.with_name("drive.log.gz"), gaze, "--vehicle", vehicle, "--dbc", dbc
    timed = eyesup.json(*arguments, "--policy", "eor")["warnings"]
    assert [each["start_s"] for each in timed] == pytest.approx(
        [s + 2 for s, _ in glances], abs=0.041
    )

    ticks = tmp_path / "ticks.csv"
    warnings = eyesup.json(*arguments, "--profile", "test-track", "--ticks", ticks)["warnings"]
    rows = list(csv.DictReader(ticks.read_text().splitlines()))
    for start_s, length_s in glances:
        during = rows[25 * start_s : round(25 * (start_s + length_s))]
        speeds_kmh = [3.6 * float(row["speed_mps"]) for row in during]
        delays_s = [w["start_s"] - start_s for w in warnings if 0 <= w["start_s"] - start_s < 5]
        if min(speeds_kmh) > 21:
            (delay_s,) = delays_s
            assert 1 <= delay_s <= 3.001
            assert during[round(25 * delay_s)]["warning_active"] == "1"
        elif max(speeds_kmh) < 19:
            assert delays_s == []


def test_every_clip_of_the_100_car_study_runs(eyesup, shared):
    path = shared / "data/100car/signals.csv.gz"
    times_s = {}
    with gzip.open(path, "rt") as file:
        for clip, time_s, *_ in list(csv.reader(file))[1:]:
            times_s.setdefault(clip, []).append(float(time_s))
    result = eyesup.json("replay", path)
    assert result["clips"] == len(times_s) == 321
    assert result["ticks"] == sum(round(100 * (t[-1] - t[0])) // 4 + 1 for t in times_s.values())
    assert len(result["warnings"]) > 10
    for each in result["warnings"] + result["faults"]:
        assert times_s[each["clip"]][0] <= each["start_s"] <= each["end_s"]
        assert each["end_s"] <= times_s[each["clip"]][-1]


def test_the_ticks_replay_to_the_same_warnings(eyesup, tmp_path):
    drive = Drive(60, glances=[(30, 4), (45, 5)], rate_hz=25).as_angles()
    path, ticks = save(tmp_path / "drive.csv", a=drive, b=drive), tmp_path / "ticks.csv.gz"
    first = eyesup.json("replay", path, "--ticks", ticks)
    assert len(first["warnings"]) == 4
    assert set(signals_in(path)) < set(signals_in(ticks))
    assert eyesup.json("replay", ticks) == first


def test_a_tick_shows_a_sample_until_it_times_out(eyesup, tmp_path):
    path, ticks = tmp_path / "drive.csv", tmp_path / "ticks.csv"
    path.write_text("time_s,speed_mps,display\n5,20,=radio\n5.1,999,\n7,,\n")
    result = eyesup.json("replay", path, "--ticks", ticks)
    rows = list(csv.DictReader(ticks.read_text().splitlines()))
    assert [row["speed_mps"] for row in rows] == ["20"] * 3 + ["999"] * 20 + [""] * 28
    assert (rows[-1]["time_s"], rows[-1]["display"]) == ("7", "'=radio")
    assert rows[-1]["faults"] == "gaze_unavailable speed_unavailable"
    assert result["invalid_samples"] == {"speed": 1}


def test_a_log_whose_time_jumps_replays_and_says_what_it_did(eyesup, car, tmp_path):
    times_s = np.arange(1000) / 50
    times_s[200:210] += 86_400
    times_s[600:] += 1.7e9
    log = tmp_path / "drive.log"
    log.write_text("".join(f"({time_s:.6f}) can0 100#100E0000\n" for time_s in times_s))
    result = eyesup.json("replay", log, "--vehicle", car('speed = { from = "MOTION.SPEED" }').path)
    assert result["ticks"] == 500
    assert ["comes back" in result["notes"][0], "skipped" in result["notes"][1]] == [True, True]
    assert "clock_jump" in [fault["cause"] for fault in result["faults"]]
    assert all(end_s - start_s < 13 for start_s, end_s in spans(result["faults"]))


def test_an_offset_aligns_files(eyesup, drive_csv, tmp_path):
    late = tmp_path / "late.csv"
    late.write_text("time_s,brake\n500,0\n520,0\n")
    assert "barely overlap" in eyesup.refusal("replay", drive_csv, late, "--ticks", tmp_path / "t")
    assert not (tmp_path / "t").exists()
    assert eyesup.json("replay", drive_csv, late, "--offset", "late.csv=-500")["ticks"] == 750
    for offset in ("late.csv", "late.csv=soon", "late.csv=nan", "other.csv=1"):
        assert "--offset" in eyesup.refusal("replay", drive_csv, late, "--offset", offset)


def test_a_config_gives_the_vehicle_and_policy_unless_an_option_does(eyesup, car, tmp_path):
    car('speed = { from = "MOTION.SPEED" }')
    config, log = tmp_path / "ECU.toml", tmp_path / "drive.log"
    config.write_text('vehicle = "car.toml"\npolicy = "eor"\n[buses.main]\nchannel = "can0"\n')
    log.write_text("(0) can0 100#100E0000\n(1) can0 100#100E0000\n")
    result = eyesup.json("replay", log, "--config", config)
    assert (result["policy"], result["frames_used"]) == ("eor", 2)
    assert eyesup.json("replay", log, "--config", config, "--policy", "AGB")["policy"] == "agb"


def test_bad_arguments(eyesup, drive_csv, tmp_path):
    before = drive_csv.read_bytes()
    for option in ("--ticks", "--report"):
        assert "also an input" in eyesup.refusal("replay", drive_csv, option, drive_csv)
        (tmp_path / "car.dbc").write_text("VERSION")
        assert "not replaced" in eyesup.refusal("replay", drive_csv, option, tmp_path / "car.dbc")
    assert "not replaced" in eyesup.refusal("replay", "absent.csv", "--report", drive_csv)
    assert "of its own" in eyesup.refusal("replay", drive_csv, "--ticks", "x", "--report", "x")
    assert drive_csv.read_bytes() == before
    assert "twice" in eyesup.refusal("replay", drive_csv, drive_csv)
    assert "No such file" in eyesup.refusal("replay", tmp_path / "absent.db")
    assert "directory" in eyesup.refusal("replay", tmp_path)
    (tmp_path / "a.log").write_text("(0) can0 100#00\n")
    assert "needs --vehicle" in eyesup.refusal("replay", tmp_path / "a.log")


def test_the_report_draws_each_clip_and_keeps_names_as_text(eyesup, tmp_path):
    drive = Drive(10, glances=[(2, 5)])
    path = save(tmp_path / "clips.csv", **{"<script>": drive, "b": drive})
    eyesup("replay", path, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<svg"), page.count("long_glance")) == (2, 2)
    assert "<script>" not in page


def test_a_recording_gives_the_live_decisions_exactly(eyesup, tmp_path):
    live = Car(tmp_path)
    with live.stepped(f'policy = "agb"\nprofile = "test-track"\n{STATUS}{RECORDER}') as stepper:
        decisions = stepper.run(50) + stepper.run(30, Zone.CABIN)
        stepper.now_ns += 3 * replay.TICK_NS
        decisions += stepper.run(70, Zone.CABIN) + stepper.run(50)
    live.close()
    (recording,) = (tmp_path / "recordings").glob("*.eyesup")
    result = eyesup.json("replay", recording, "--ticks", tmp_path / "ticks.csv")
    assert (result["ticks"], result["ticks_unlike_live"], result["policy"]) == (200, 0, "agb")
    first_s = next(decision.time_ns for decision in decisions if decision.stage) / 1e9
    assert [warning["start_s"] for warning in result["warnings"]] == [first_s]
    assert (tmp_path / "ticks.csv").stat().st_mode & 0o077 == 0

    otherwise = eyesup.json("replay", recording, "--policy", "eor")
    assert otherwise["ticks_unlike_live"] is None
    assert otherwise["warnings"][0]["start_s"] > first_s
    merged = eyesup.json("replay", recording, "--offset", f"{recording}=100")
    assert merged["warnings"][0]["start_s"] == pytest.approx(first_s + 100, abs=0.13)

    recording.write_bytes(recording.read_bytes()[:-200])
    cut = eyesup.json("replay", recording)
    assert (cut["ticks_unlike_live"], "unfinished" in cut["notes"][0]) == (0, True)
