"""Each method finds the driver whose drives it is given, and predictions are scored truly."""

from dataclasses import astuple, replace

import numpy as np
import pytest

from calibration.evaluation.baselines import LinearBaseline, TwoPointBaseline
from calibration.evaluation.comparison import as_driver
from calibration.evaluation.metrics import forecast, score
from calibration.evaluation.policies import RationalDriver
from calibration.fitting.coordinates import REWARDS, WEIGHTS
from calibration.fitting.methods import fit, gaze_loss
from calibration.glances import observed_survival, predicted_survival
from cython_core.parameters import Reward, SensorVariance
from cython_core.stropt import best_sequence
from tests.lab.model_drives import model_drives, road
from tests.lab.studies import (
    DISPLAYS,
    FAR_FROM_THESIS,
    THESIS,
    WITH_DISPLAYS,
    fit_as_given,
    reward_error,
    thesis_drives,
)


@pytest.fixture(scope="module")
def drives():
    return thesis_drives(512, 1)


@pytest.fixture(scope="module")
def at_displays():
    random, driver = np.random.default_rng(0), RationalDriver(WITH_DISPLAYS)
    roads = [road(speed, 0, 12, 0, display) for display in DISPLAYS for speed in (20, 32)]
    return [drive for one in roads for drive in model_drives(driver, one, 30, random)]


@pytest.mark.parametrize(("method", "error"), [("exact", 0.06), ("srmce", 0.15), ("srmcl", 0.1)])
def test_the_rewards_are_recovered_from_far_away(drives, method, error):
    assert reward_error(FAR_FROM_THESIS) > 2
    fitted = fit_as_given(drives, method)
    assert not fitted.failure
    assert reward_error(fitted.profile) < error


def test_intervals_hold_the_truth_and_halving_them_would_not():
    held, held_by_half = [], []
    for seed in range(12):
        estimates = fit_as_given(thesis_drives(48, seed)).estimates
        for name, truth in zip(REWARDS, astuple(THESIS.reward), strict=True):
            value, low, high, _ = estimates[name]
            held.append(low <= truth <= high)
            held_by_half.append((low + value) / 2 <= truth <= (high + value) / 2)
    assert np.mean(held) > 0.88 > 0.8 > np.mean(held_by_half)


def test_sropt_recovers_an_optimal_drivers_glances_and_steering():
    truth = replace(THESIS, reward=replace(THESIS.reward, switch=-0.35))
    optimal = thesis_drives(256, 0, profile=truth, soft=False)
    assert 1 < np.diff(optimal[0].away).sum() < 30
    fitted = fit_as_given(optimal, "sropt")
    found, true = (np.array(astuple(p.reward)) for p in (fitted.profile, truth))
    assert not fitted.failure
    assert found[:2] / found[3] == pytest.approx(true[:2] / true[3], rel=0.2)
    assert score(as_driver(fitted, "sropt", False), optimal).kl < 0.1


def test_stropt_closes_the_gap_of_a_driver_who_follows_its_sequence():
    truth = replace(THESIS, reward=Reward(-100, -800, -11, -2, 0.1, -0.05))
    drive = replace(road(25, seconds=0.8), state=None)
    drive = replace(drive, away=best_sequence(truth, drive.speed_mps, 0).away)
    start = replace(truth, reward=replace(truth.reward, off_road=-0.2))
    assert drive.away.any()
    assert not best_sequence(start, drive.speed_mps, 0).away.any()
    fitted = fit([drive], start, "stropt", sensors=False)
    assert not fitted.failure
    assert fitted.loss_per_step == pytest.approx(0, abs=1e-4)
    assert set(WEIGHTS) <= set(fitted.kept)


@pytest.mark.parametrize("method", ["exact", "srmcl"])
def test_iswys_orders_three_displays_and_beats_the_fixed_guess(at_displays, method):
    start, training, held_out = (
        replace(WITH_DISPLAYS, displays={}),
        at_displays[::2],
        at_displays[1::2],
    )
    fitted, fixed = (fit(training, start, method, sensors=sensors) for sensors in (True, False))
    high, centre, low = (fitted.profile.displays[name].offset for name in DISPLAYS)
    assert high < centre < low
    assert high == pytest.approx(1.2, rel=0.3)
    assert gaze_loss(held_out, fitted.profile) < gaze_loss(held_out, fixed.profile) - 10


@pytest.mark.parametrize("method", ["phatak", "golub"])
def test_phatak_and_golub_take_the_sensing_from_the_steering_alone(method):
    truth = replace(THESIS, off_road_variance=SensorVariance(0.002, 1e-5))
    blind = replace(truth, off_road_variance=SensorVariance(np.inf, np.inf))
    drives = thesis_drives(200, 0, 100, profile=truth)
    fitted = fit(drives, blind, method, receding=False, cautious=False)
    assert not fitted.failure
    assert fitted.profile.off_road_variance.heading == pytest.approx(1e-5, rel=0.3)


def test_a_forecast_has_the_moments_of_sampled_drives():
    sampled = thesis_drives(4000, 1)
    ahead = forecast(RationalDriver(THESIS, False).policy(sampled[0]), sampled[0], THESIS)
    states, away = np.array([d.state[150, :3] for d in sampled]), [d.away[150] for d in sampled]
    spread = np.sqrt(np.diag(ahead.covariance[150]))
    assert states.std(axis=0) == pytest.approx(spread, rel=0.04)
    assert (states.mean(axis=0) - ahead.mean[150]) / spread == pytest.approx(0, abs=0.05)
    assert np.mean(away) == pytest.approx(1 - ahead.occupancy[150, 0], abs=0.025)


def test_rewards_transfer_to_another_speed_and_the_baselines_do_not(drives):
    faster = thesis_drives(200, 2, 80, -0.0014)
    ours = score(as_driver(fit_as_given(drives), "exact", False), faster)
    assert ours == pytest.approx(score(RationalDriver(THESIS, False), faster), rel=0.05, abs=0.005)
    for baseline in (LinearBaseline, TwoPointBaseline):
        theirs = score(baseline(drives, THESIS), faster)
        assert theirs.nll > ours.nll
        assert theirs.kl > ours.kl


def test_predicted_glance_durations_are_those_observed(at_displays):
    predicted = predicted_survival(at_displays, {"truth": WITH_DISPLAYS})["truth"]
    assert predicted[:40] == pytest.approx(observed_survival(at_displays)[:40], abs=0.025)
