"""From samples to snippets: resampling, mending the gaze, fitting the car, and what is dropped."""

from dataclasses import replace

import numpy as np
import pytest

from calibration.estimate import Unidentified
from calibration.preparation.gaze import measure_flicker, steadied
from calibration.preparation.runs import true_runs
from calibration.preparation.smoothing import fit_motion
from calibration.preparation.steer_gain import fit_steer_gain
from calibration.preparation.study import prepare
from calibration.preparation.tracks import Grid, resample
from calibration.workers import Workers
from cython_core.samples import Indicator, Signal, Zone
from cython_core.smoother import smooth
from edge.profile import load_profile
from hil.simulation.drive import Simulation
from hil.simulation.settings import Sensors, Traffic
from tests.drives import Drive
from tests.lab.model_drives import road


def track_of(drive, name="drive"):
    return resample(Grid(drive.samples()), name, name)


def mended(track):
    return steadied(track, measure_flicker([track]), np.random.default_rng(0))


def glances_s(track):
    return [(run.start / 25, (run.stop - run.start) / 25) for run in true_runs(track.away)]


@pytest.mark.parametrize("rate_hz", [10, 25, 60, 100])
def test_any_rate_gives_the_same_steps(rate_hz):
    drive = Drive(20, glances=[(4, 1.2), (10, 2)], rate_hz=rate_hz)
    track = track_of(drive.set(Signal.SPEED, 20 + 0.5 * drive.times_s))
    assert glances_s(track) == [(4, 1.2), (10, 2)]
    assert track.speed_mps[:490] == pytest.approx(20 + 0.02 * np.arange(490))
    assert track.acceleration_mps2[:480] == pytest.approx(0.5)


def test_a_wild_value_is_skipped_and_a_silence_stays_unknown():
    drive = Drive(20, 72, rate_hz=25).silence(10, 3, Signal.SPEED, Signal.GAZE_ZONE)
    drive.signals[Signal.SPEED][50] = 655.35
    track = mended(track_of(drive))
    assert track.speed_mps[:250] == pytest.approx(20)
    assert np.isnan(track.speed_mps[250:325]).all()
    assert not track.gaze_known[290:325].any()


def test_a_blink_neither_starts_nor_splits_a_glance():
    blinks = [(2, 0.2, Zone.CLOSED), (5, 0.3, Zone.UNKNOWN), (8, 1, Zone.UNKNOWN)]
    track = mended(track_of(Drive(12, glances=[(4, 2), *blinks], rate_hz=25)))
    assert glances_s(track) == [(4, 2)]
    assert true_runs(~track.gaze_known) == [slice(200, 225)]


@pytest.mark.parametrize("wrong", [0.02, 0.1])
def test_stray_zones_go_and_true_short_glances_stay(wrong):
    random = np.random.default_rng(0)
    away = np.repeat(np.arange(4000) % 2 == 1, random.geometric(np.tile([0.04, 0.08], 2000)))
    clean = replace(track_of(Drive(1)), away=away, gaze_known=np.ones(len(away), bool))
    assert measure_flicker([clean]) is None
    spoilt = replace(clean, away=away ^ (random.random(len(away)) < wrong))
    assert measure_flicker([spoilt]) == pytest.approx((0.04, 0.08, wrong), rel=0.15)
    assert len(true_runs(mended(spoilt).away)) == pytest.approx(2000, rel=0.1)


def test_each_dropped_second_has_its_cause():
    glances = [(0, 1), (50.4, 2), (70, 13), (90, 2, Zone.UNKNOWN)]
    drive = Drive(100, glances=glances, rate_hz=25)
    for signal, start_s, length_s, value in [
        (Signal.SPEED, 10, 3, 4),
        (Signal.INDICATOR, 20, 2, Indicator.LEFT),
        (Signal.STEERING_ASSIST, 30, 5, 1),
        (Signal.WARNING_ACTIVE, 51, 0.4, 1),
    ]:
        values = drive.signals.setdefault(signal, np.zeros(2500))
        values[drive.during(start_s, length_s)] = value
    study = prepare([track_of(drive.silence(60, 4, Signal.SPEED))])
    assert study.dropped_s == pytest.approx(
        {
            "glance with no known start": 1,
            "under 20 km/h or reversing": 3,
            "lane change": 2 + 2 + 2,
            "assistant steers": 5,
            "warning active": 1.4,
            "no plausible speed": 4,
            "glance beyond 10 s": 3,
            "no gaze": 2,
        }
    )
    assert study.used_s + sum(study.dropped_s.values()) == pytest.approx(study.recorded_s)


def test_only_the_end_of_a_long_look_counts_as_attentive():
    track = track_of(Drive(30, glances=[(4, 1), (25, 1)], rate_hz=25))
    assert prepare([track], attentive_after_s=5).dropped_s == {"attentive": pytest.approx(15)}


def test_crossing_a_line_unsignalled_is_a_lane_change():
    drive = Drive(30, rate_hz=25)
    drive.set(Signal.LANE_OFFSET, (drive.times_s * 0.125 + 1.75) % 3.5 - 1.75)
    assert prepare([track_of(drive)]).dropped_s == {"lane change": pytest.approx(7, abs=0.1)}


def test_cutting_loses_no_act_and_keeps_a_running_glances_age():
    whole = replace(road(20, seconds=10), away=np.arange(251) >= 100)
    parts = list(whole.cut(3))
    assert sum(len(part) - 1 for part in parts) == 250
    assert np.array_equal(np.concatenate([p.glance_age[:-1] for p in parts]), whole.glance_age[:-1])


@pytest.mark.parametrize("rows", [175, 176])
def test_drives_laid_end_to_end_are_cut_where_they_join(rows):
    joined = road(20, seconds=(3 * rows - 1) * 0.04)
    assert [len(part) for part in joined.cut_as_given(7)] == [rows] * 3


def test_the_smoother_gives_the_dense_gaussian_posterior():
    random, count = np.random.default_rng(0), 12
    distance, push = random.uniform(0.5, 1, count), random.normal(size=(count, 2))
    measured = np.where(random.random((count, 3)) < 0.3, np.nan, random.normal(size=(count, 3)))
    variance, prior = random.uniform(0.1, 1, 6), np.array([4.0, 2, 1])
    means, loadings = [np.zeros(3)], [np.eye(3, 3 * count) * np.sqrt(prior)[:, None]]
    for t, s in enumerate(distance[:-1]):
        move = np.array([[1, s, -s * s / 2], [0, 1, -s], [0, 0, 1]])
        means.append(move @ means[-1] + np.append(push[t], 0))
        noise = np.eye(3, 3 * count, 3 * t + 3) * np.sqrt(variance[:3, None])
        loadings.append(move @ loadings[-1] + noise)
    mean, covariance = np.ravel(means), np.vstack(loadings) @ np.vstack(loadings).T
    seen = np.isfinite(measured.ravel())
    total = (covariance + np.diag(np.tile(variance[3:], count)))[np.ix_(seen, seen)]
    expected = mean + covariance[:, seen] @ np.linalg.solve(total, (measured.ravel() - mean)[seen])
    states, _, gradient = smooth(distance, push, measured, variance, prior)
    assert states.ravel() == pytest.approx(expected)
    for step, slope in zip(1e-6 * np.eye(6), gradient, strict=True):
        up, down = (smooth(distance, push, measured, variance + s, prior)[1] for s in (step, -step))
        assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5)


@pytest.fixture(scope="module")
def simulated():
    """Noisy sensors on a car whose wheel is 0.1 rad askew."""
    traffic = Traffic(speeds_kmh=((0, 60), (300, 120)), lane_changes=False)
    drive = Simulation(load_profile("test-track"), traffic, Sensors("zone", 25)).advance(300)
    track = resample(Grid(drive.samples), "car", "car")
    return replace(track, steering_angle_rad=track.steering_angle_rad + 0.1), drive.truth


@pytest.mark.parametrize("yaw_sensor", [1, np.nan])
def test_the_steer_gain_is_found_with_or_without_a_yaw_sensor(simulated, yaw_sensor):
    track, _ = simulated
    found = fit_steer_gain([replace(track, yaw_rate_radps=track.yaw_rate_radps * yaw_sensor)])
    assert found.gain_per_m.low < 0.02 < found.gain_per_m.high < 0.021
    assert found.straight_ahead_rad == {"car": pytest.approx(0.1, abs=0.002)}


@pytest.mark.parametrize(("factor", "cause"), [(-1, "a sign or a unit"), (0, "varies too little")])
def test_a_wrong_sign_or_a_dead_sensor_gives_no_steer_gain(simulated, factor, cause):
    track, _ = simulated
    with pytest.raises(Unidentified, match=cause):
        fit_steer_gain([replace(track, steering_angle_rad=track.steering_angle_rad * factor)])


def test_smoothing_finds_the_process_noise_and_beats_the_camera(simulated):
    track, truth = simulated
    motion = fit_motion([track], fit_steer_gain([track]), Workers())
    assert motion.process_variance["heading"].value == pytest.approx(5.6e-7, rel=0.15)
    raw, smoothed = (
        h - truth["lane_heading_rad"] for h in (track.lane.T[1], motion.states(track).T[1])
    )
    assert np.nanstd(smoothed) < 0.7 * np.nanstd(raw)
