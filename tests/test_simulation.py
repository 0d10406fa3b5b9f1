import csv
from dataclasses import replace

import numpy as np
import pytest

from cython_core.parameters import SensorVariance
from cython_core.samples import Signal, Zone
from cython_core.solver import Solver
from edge.decision import Stage
from edge.drives import read_drives
from edge.monitor import Policy, create_monitor
from edge.profile import load_profile
from hil.simulation.drive import Drive, Simulation
from hil.simulation.settings import Glance, Habits, Road, Sensors, Traffic
from hil.simulation.targets import Target

PROFILE = load_profile()
ZONES = Sensors("zone", tracker_hz=25, noise=0)
STEADY = Traffic(speeds_kmh=((0, 100),), curves=False, lead_vehicle=False)


def truth_of(simulation, hours):
    truth = np.concatenate([drive.truth for drive in simulation.chunks(3600 * hours)])
    return Drive(None, truth, None)


def lengths(spans):
    return spans[:, 1] - spans[:, 0]


@pytest.fixture(scope="module")
def unwarned():
    return truth_of(Simulation(sensors=ZONES, seed=1), hours=15)


@pytest.mark.parametrize("driver", [Habits(), Habits(drowsiness=0.5), PROFILE])
def test_a_seed_gives_one_drive_however_it_is_cut(driver):
    whole = Simulation(driver, seed=5).advance(60)
    cut = Simulation(driver, seed=5)
    assert b"".join(cut.advance(1).samples.tobytes() for _ in range(60)) == whole.samples.tobytes()
    assert Simulation(driver, seed=6).advance(60).truth.tobytes() != whole.truth.tobytes()
    assert (np.diff(whole.samples["time_ns"]) >= 0).all()


def test_a_remainder_of_less_than_a_tick_makes_no_chunk():
    assert [len(drive.truth) for drive in Simulation().chunks(120.01)] == [3000]
    assert Simulation().advance(0).glances().shape == (0, 2)


def test_decisions_are_those_of_the_tick_on_the_samples():
    monitor = create_monitor(PROFILE)
    drive = Simulation(Habits(tasks_per_hour=300), monitor=monitor).advance(300)
    replayed = np.zeros_like(drive.decisions)
    monitor.reset()
    monitor.run(drive.samples, 0, replayed)
    assert replayed.tobytes() == drive.decisions.tobytes()
    assert len(drive.warnings()) > 0


def test_glances_are_like_those_of_the_100_car_study(unwarned):
    """There: median 0.7 s, 99th percentile 3.0 s, and 12 % of the time away."""
    glances = lengths(unwarned.glances())
    assert np.median(glances) == pytest.approx(0.7, abs=0.08)
    assert np.percentile(glances, 99) == pytest.approx(3.0, abs=0.4)
    assert glances.sum() / (15 * 3600) == pytest.approx(0.12, abs=0.03)


def test_the_lane_is_left_after_long_glances_and_seldom_otherwise(unwarned):
    glances, departures = unwarned.glances(), unwarned.lane_departures()[:, 0]
    long = glances[lengths(glances) > 2]
    begun, over = (
        np.searchsorted(long[:, 0], departures),
        np.searchsorted(long[:, 1] + 2, departures),
    )
    assert 10 <= len(departures) <= 80
    assert np.mean(begun > over) > 0.7


def test_the_road_has_curves_lane_changes_and_conflicts(unwarned):
    assert abs(unwarned.truth["lane_curvature_per_m"]).max() > 1e-3
    assert unwarned.truth["changing_lane"].any()
    assert len(unwarned.conflicts()) > 0


def test_warnings_shorten_long_glances_unless_in_shadow():
    def seconds_beyond_three(**options):
        simulation = Simulation(Habits(tasks_per_hour=200), sensors=ZONES, **options)
        return (lengths(truth_of(simulation, 2).glances()) - 3).clip(0).sum()

    unwarned = seconds_beyond_three()
    assert (
        seconds_beyond_three(monitor=create_monitor(PROFILE, Policy.EOR), shadow=True) == unwarned
    )
    assert seconds_beyond_three(monitor=create_monitor(PROFILE, Policy.EOR)) < unwarned / 3


def test_stronger_interventions_do_more_and_annoy_more():
    def outcome(stage):
        simulation = Simulation(Habits(tasks_per_hour=100), sensors=ZONES)
        seconds = [simulation.advance(1, stage if n % 10 == 0 else 0).truth for n in range(7200)]
        truth = np.concatenate(seconds)
        return np.mean(truth["task"] > 0), truth["annoyance"].mean()

    (busy, calm), (less_busy, annoyed) = outcome(Stage.SILENT), outcome(Stage.URGENT)
    assert less_busy < busy
    assert calm == 0 < annoyed


def test_drowsiness_is_off_by_default_and_drifts_slowly_whatever_the_warnings():
    assert np.ptp(Simulation().advance(60).truth["drowsiness"]) == 0
    left, warned = (
        Simulation(Habits(drowsiness=0.3), sensors=ZONES).advance(1200, stage).truth["drowsiness"]
        for stage in (Stage.SILENT, Stage.URGENT)
    )
    np.testing.assert_array_equal(left, warned)
    assert left[0] == pytest.approx(0.3, abs=0.03)
    assert np.diff(left[::25]).std() < 0.05 < 0.3 < np.ptp(left)


def test_a_drowsy_driver_misses_the_lamp_and_has_a_slower_heart():
    def outcome(drowsiness):
        habits = Habits(tasks_per_hour=3600, glance_median_s=3, drowsiness=drowsiness)
        sensors = replace(ZONES, heart_rate=True)
        drives = [
            Simulation(habits, sensors=sensors, seed=seed).advance(60, Stage.VISUAL)
            for seed in range(5)
        ]
        samples = np.concatenate([drive.samples for drive in drives])
        glances = np.concatenate([lengths(drive.glances()) for drive in drives])
        return glances.mean(), samples["value"][samples["signal"] == Signal.HEART_RATE].mean()

    (alert_s, alert_rate), (drowsy_s, drowsy_rate) = outcome(0), outcome(1)
    assert drowsy_s > 2 * alert_s
    assert alert_rate - drowsy_rate == pytest.approx(8, abs=3)


def test_model_drivers_glances_end_as_the_solver_says():
    drive = truth_of(Simulation(PROFILE, STEADY, ZONES), hours=1)
    glances = lengths(drive.glances())
    for share in (0.5, 0.9):
        expected_s = Solver(PROFILE).threshold_s(100 / 3.6, share)
        assert np.quantile(glances, share) == pytest.approx(expected_s, abs=0.081)
    assert drive.truth["lane_offset_m"].std() < 1.5


@pytest.mark.parametrize("variance", [0, 1, np.inf])
def test_model_driver_copes_with_any_sensing_off_the_road(variance):
    profile = replace(
        PROFILE,
        on_road_variance=SensorVariance(0, 0),
        off_road_variance=SensorVariance(variance, variance),
    )
    truth = Simulation(profile, Traffic(Road.TOWN)).advance(300).truth
    assert abs(truth["lane_offset_m"]).max() < 5


def test_a_script_sets_speed_and_glances_and_a_lizard_keeps_its_head_still():
    script = [Glance(2, 3, Target.LAP, "lizard"), Glance(8, 1, Target.LEFT_MIRROR)]
    traffic = Traffic(speeds_kmh=((0, 36), (5, 36), (15, 72)), lead_vehicle=False)
    drive = Simulation(script, traffic, Sensors(noise=0)).advance(30)
    assert drive.glances() == pytest.approx(np.array([[2, 5], [8, 9]]))
    assert drive.truth["zone"][[100, 210]].tolist() == [Zone.CABIN, Zone.MIRROR]
    assert drive.truth["speed_mps"][[100, -1]] == pytest.approx([10, 20], abs=0.1)
    lowest = {
        signal: np.degrees(drive.samples["value"][drive.samples["signal"] == signal].min())
        for signal in (Signal.GAZE_PITCH, Signal.HEAD_PITCH)
    }
    assert lowest[Signal.GAZE_PITCH] < -55 < -12 < lowest[Signal.HEAD_PITCH]


@pytest.mark.parametrize("tracker", ["eye", "head", "zone"])
def test_command_writes_the_drives_and_their_events(eyesup, tmp_path, tracker):
    table, events = tmp_path / "drives.csv", tmp_path / "events.csv"
    options = ["--duration", 250, "--drives", 2, "--tracker", tracker, "--shadow"]
    summary = eyesup.json("simulate", "-o", table, "--events", events, *options)
    expected = [Simulation(sensors=Sensors(tracker), seed=seed).advance(250) for seed in (0, 1)]
    for drive, simulated in zip(read_drives([table]), expected, strict=True):
        read, made = (
            np.sort(s, order=["time_ns", "signal"]) for s in (drive.samples(), simulated.samples)
        )
        assert (read["time_ns"] == made["time_ns"]).all()
        np.testing.assert_allclose(read["value"], made["value"], rtol=1e-5)
    with events.open() as file:
        listed = sum(row["kind"] == "glance" for row in csv.DictReader(file))
    assert listed == summary["glances"] == sum(len(drive.glances()) for drive in expected)


def test_command_logs_random_interventions_and_heart_rate(eyesup, tmp_path):
    options = ["--drivers", 2, "--duration", 200, "--interventions", "--heart-rate"]
    eyesup("simulate", "-o", tmp_path / "logs.csv", *options)
    drives = [drive.samples() for drive in read_drives([tmp_path / "logs.csv"])]
    assert len(drives) == 2
    for samples in drives:
        armed = samples["value"][samples["signal"] == Signal.INTERVENTION]
        assert len(armed) == np.sum(samples["signal"] == Signal.HEART_RATE) == 200
        assert set(armed) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "options", [["--duration", "nan"], ["--duration", "inf"], ["--speed", "-1"], ["--seed", "-1"]]
)
def test_command_refuses_bad_options(eyesup, tmp_path, options):
    eyesup.refusal("simulate", "-o", tmp_path / "out.csv", *options)
    assert not list(tmp_path.iterdir())
