from itertools import islice

import numpy as np
import pytest

from calibration.comparison.panel import Panel
from edge.drives import read_drives
from edge.monitor import Policy, policy_settings
from edge.profile import load_profile
from edge.replay import replay_drive
from firmware_bridge.tables.writer import write_table
from tests.drives import Drive, monitor_for

EVENTS = "clip,driver,conflict_start_s,note\na,1,60,x\nb,2,60.5,\nc,2,60,\nd,3,,\n"
CLIPS = {
    "a": [(10, 2.5), (57, 2.6)],  # a warning in quiet time, and one at 59 s
    "b": [(58, 1.5)],  # away, but too briefly for the timer
    "c": [],  # watching the road, so not counted
    "d": [(20, 2.5)],
}


@pytest.fixture(scope="module", params=["zones", "angles"])
def drives(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("evaluate") / "drives.csv"
    made = {clip: Drive(70, 60, glances, 25) for clip, glances in CLIPS.items()}
    if request.param == "angles":
        made = {clip: drive.as_angles() for clip, drive in made.items()}
    with write_table(path, list(made["a"].signals), clips=True) as table:
        for clip, drive in made.items():
            table.write(drive.samples(), clip=clip)
    return path


@pytest.fixture
def evaluate(eyesup, drives, tmp_path):
    def arguments(events):
        (tmp_path / "events.csv").write_text(events)
        return "evaluate", drives, "--events", tmp_path / "events.csv", "--policy", "eor"

    return arguments


def test_counts_catches_lead_time_and_quiet_warnings(eyesup, evaluate, tmp_path):
    result = eyesup.json(*evaluate(EVENTS), "--report", tmp_path / "page.html")
    quiet_s = 50 + 50.5 + 50 + 70
    assert (result["drivers"], result["events"]) == (3, 2)
    assert result["quiet_hours"] * 3600 == pytest.approx(quiet_s, abs=0.1)
    timer = result["policies"]["eor"]
    assert (timer["caught"], timer["quiet_warnings"]) == (1, 2)
    assert timer["median_lead_time_s"] == pytest.approx(1)
    assert timer["quiet_share"] * quiet_s == pytest.approx(2 * 0.76, abs=0.1)
    assert [point["caught"] for point in timer["curve"]] == [0, 1, 1, 1, 1, 2, 2]
    assert timer["intervals"]["caught_share"] == [0, 1]
    assert timer["intervals"]["caught_share_above_timer"] == [0, 0]
    assert "<svg" in (tmp_path / "page.html").read_text()


def test_an_event_list_from_a_spreadsheet_gives_the_same(eyesup, evaluate):
    saved = "\ufeffStudy 4\n\nClip;Driver;Start (s)\na;1;60\n;;\nb;2;60,5\nc;2;60\nd;3;\n"
    assert eyesup(*evaluate(saved)).out == eyesup(*evaluate(EVENTS)).out


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ("", "is empty"),
        ("clip,when\na,1\n", "not an event list"),
        ("clip,start_s\na,soon\n", "line 2: start_s: expected seconds"),
        ("clip,start_s\na,60,5\n", "line 2: more cells than the header"),
        ("clip,driver,start_s\na,1,5\na,2,9\n", "line 3: clip 'a' has two drivers"),
        ("clip,start_s\nz,60\n", "such as 'z'"),
        ("clip,start_s\na,1700000053\n", "far outside clip 'a', which runs from 0.000"),
        ("start_s\n60\n", "needs a clip column"),
    ],
)
def test_a_bad_event_list_names_the_cause(eyesup, evaluate, events, message):
    assert message in eyesup.refusal(*evaluate(events))


def test_default_catches_twice_the_timers_real_conflicts_with_no_more_warnings(eyesup, shared):
    folder = shared / "data" / "100car"
    files = folder / "signals.csv.gz", "--events", folder / "conflicts.csv"
    result = eyesup.json("evaluate", *files, "--policy", "default")
    assert result["events"] == 40
    default, timer = result["policies"]["default"], result["policies"]["eor"]
    for score in (default, default["cross_validated"]):
        assert score["caught"] >= 2 * timer["caught"] > 0
        assert score["quiet_rate_per_h"] <= timer["quiet_rate_per_h"]
        assert score["quiet_share"] <= 2 * timer["quiet_share"]
    assert np.all(np.diff([point["caught"] for point in default["curve"]]) >= 0)


def test_a_panel_warns_on_the_ticks_that_each_policy_would_alone(shared):
    path, profile = shared / "data/100car/signals.csv.gz", load_profile()
    panel = Panel(monitor_for(), [policy_settings(policy, profile) for policy in Policy])

    def replayed(ticker):
        for drive in islice(read_drives([path]), 60):
            yield np.concatenate(list(replay_drive(ticker, drive)))

    warned = np.concatenate([np.frombuffer(panel.warned, np.uint32) for _ in replayed(panel)])
    for number, policy in enumerate(Policy):
        alone = np.concatenate(list(replayed(monitor_for(policy))))["stage"] > 0
        assert alone.any()
        assert np.array_equal(warned >> number & 1, alone)
