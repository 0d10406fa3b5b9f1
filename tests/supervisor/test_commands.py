import shutil

import numpy as np
import pytest

from edge.supervisor.model import load_model
from tests.supervisor.conftest import DRIVE_S, DRIVERS
from tests.supervisor.models import SAMPLES


def test_learning_tells_a_busy_state_from_an_idle_one(eyesup, study, tmp_path):
    result = eyesup.json(
        "supervisor", "learn", study / "logs.csv", "-o", tmp_path / "m.json", "--most-states", 2
    )
    assert result["drives"] == DRIVERS
    assert result["seconds"] == pytest.approx(DRIVERS * DRIVE_S, rel=0.05)
    busy, idle = sorted(state["levels"]["glance"]["none"] for state in result["states"])
    assert busy < 0.8 < 0.95 < idle
    assert (tmp_path / "m.json").read_bytes() == (study / "learnt.json").read_bytes()


def test_replay_warns_earlier_and_the_more_so_the_cheaper_warnings_are(eyesup, study, tmp_path):
    dear, drive = tmp_path / "dear.json", tmp_path / "drive.csv"
    costs = (f"--cost={name}=50" for name in ("visual", "chime", "urgent"))
    assert eyesup.json("supervisor", "solve", study / "learnt.json", "-o", dear, *costs)[
        "converged"
    ]
    rows = (f"{t / 25},14,{'road' if t % 405 < 300 else 'cabin'}\n" for t in range(5 * 405))
    drive.write_text("time_s,speed_mps,gaze_zone\n" + "".join(rows))
    fixed, early, sparing = (
        np.array([each["start_s"] for each in eyesup.json("replay", drive, *options)["warnings"]])
        for options in ([], ["--supervisor", study / "solved.json"], ["--supervisor", dear])
    )
    assert len(fixed) == 5
    assert (sparing <= fixed).all()
    assert early.mean() < sparing.mean()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cost", "chim=1"], "chime"),
        (["--cost", "chime"], "expected 0 to"),
        (["--without", "glance"], "no stream"),
        (["--discount", "1"], "0.999"),
    ],
)
def test_bad_options_are_refused(eyesup, study, tmp_path, options, cause):
    solve = "supervisor", "solve", study / "learnt.json", "-o", tmp_path / "m.json"
    assert cause in eyesup.refusal(*solve, *options)


def test_only_a_model_is_overwritten(eyesup, study, tmp_path):
    (drive := tmp_path / "drive").write_text("time_s\n0\n")
    for command in (("learn", study / "logs.csv"), ("solve", study / "learnt.json")):
        assert "not a supervisor model" in eyesup.refusal("supervisor", *command, "-o", drive)
    assert drive.read_text() == "time_s\n0\n"
    shutil.copy(SAMPLES / "format-1.json", model := tmp_path / "m.json")
    eyesup("supervisor", "solve", model, "-o", model, "--discount", 0.5)
    assert load_model(model).discount == 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--duration", 400], "no intervention"), (["--duration", 60, "--interventions"], "300 s")],
)
def test_drives_that_teach_nothing_are_refused(eyesup, tmp_path, options, cause):
    eyesup("simulate", "-o", logs := tmp_path / "logs.csv", "--tracker", "zone", *options)
    assert cause in eyesup.refusal("supervisor", "learn", logs, "-o", tmp_path / "m.json")
    assert list(tmp_path.iterdir()) == [logs]


def test_the_car_takes_only_a_solved_model_of_driving(eyesup, study):
    replay = "replay", study / "logs.csv", "--supervisor"
    assert "not solved" in eyesup.refusal(*replay, study / "learnt.json")
    assert "variables of driving" in eyesup.refusal(*replay, SAMPLES / "format-1.json")
