"""Zones, the classifier and glance dynamics from labelled gaze; and the warning rate."""

import numpy as np
import pytest

from calibration.calibrate import calibrate
from calibration.options import Options
from cython_core.samples import Signal, Zone
from edge.monitor import Policy
from edge.profile import load_profile
from tests.drives import Drive, warnings_of
from tests.lab.studies import save

CABIN_DEG = {
    Zone.ROAD: (0, 0),
    Zone.MIRROR: (38, 2),
    Zone.CLUSTER: (0, -9),
    Zone.CABIN: (-15, -5),
}


def glancing(seconds, seed=0):
    """Looks that end at a steady rate: 0.5 a second on the road, 1 a second off it."""
    random = np.random.default_rng(seed)
    switches_s = np.cumsum(random.exponential([2, 1], (seconds, 2))).reshape(-1, 2)
    zones = random.choice([Zone.MIRROR, Zone.CLUSTER, Zone.CABIN], seconds)
    glances = [(a, b - a, zone) for (a, b), zone in zip(switches_s, zones, strict=True)]
    return Drive(seconds, 90, glances, rate_hz=25, seed=seed)


def error_share(drive, profile):
    return np.mean((drive.decide(profile=profile)["glance_s"] > 0) != (drive.zones != Zone.ROAD))


@pytest.mark.parametrize(("side", "sign"), [("left", 1), ("right", -1)])
def test_a_narrow_cabins_zones_are_learnt_as_for_the_left_seat(tmp_path, side, sign):
    directions = {zone: (sign * yaw, pitch) for zone, (yaw, pitch) in CABIN_DEG.items()}
    drive = glancing(200).as_angles((4, -3), directions=directions)
    del drive.signals[Signal.SPEED]
    path = save(tmp_path / "gaze.csv", drive.set(Signal.GAZE_ZONE, drive.zones))
    result = calibrate([path], options=Options(driver_side=side))
    assert result.also_fitted == ["gaze.zones", "gaze.classifier"]
    zones = result.profile.gaze.zones
    assert -12 < zones.road.yaw_deg[0] < -4
    assert -7 < zones.road.pitch_deg[0] < -3
    assert np.mean(zones.left_mirror.pitch_deg) == pytest.approx(2, abs=0.5)
    assert np.mean(zones.left_mirror.yaw_deg) == pytest.approx(38, abs=0.5)
    assert zones.right_mirror == result.start.gaze.zones.right_mirror
    if side == "left":
        other = glancing(200, seed=1).as_angles(directions=directions)
        assert error_share(other, result.profile) < error_share(other, result.start) / 2


@pytest.fixture(scope="module")
def long_drive(tmp_path_factory):
    drive = glancing(1800)
    return drive, save(tmp_path_factory.mktemp("gaze") / "drive.csv", drive)


def test_glance_dynamics_are_the_rates_of_switching(long_drive):
    dynamics = calibrate([long_drive[1]]).profile.gaze.dynamics
    assert dynamics.leave_rate_per_s[-1] == pytest.approx(0.5, rel=0.15)
    assert dynamics.return_rate_per_s[-1] == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize(("wanted", "policy"), [("timer", Policy.AGB), (200, Policy.DEFAULT)])
def test_the_car_then_warns_at_the_rate_asked_for(long_drive, wanted, policy):
    drive, path = long_drive
    result = calibrate([path], options=Options(warning_rate=wanted, policy=policy))
    ours, timer = (
        2 * len(warnings_of(drive.decide(p, result.profile))) for p in (policy, Policy.EOR)
    )
    assert result.profile.warning.index != load_profile().warning.index
    assert ours == pytest.approx(timer if wanted == "timer" else wanted, rel=0.06)


@pytest.mark.parametrize(("wanted", "cause"), [(5, "under 10 warnings"), (3000, "no index gives")])
def test_a_rate_that_cannot_be_met_or_measured_is_a_failure(long_drive, wanted, cause):
    assert cause in calibrate([long_drive[1]], options=Options(warning_rate=wanted)).failure
