import math
from dataclasses import replace

import pytest

from cython_core.parameters import SensorVariance
from edge.monitor import Installation, build_tables
from edge.profile import load_profile, profile_digest, save_profile
from firmware_bridge.errors import InputError


def test_what_a_file_leaves_out_keeps_its_default(tmp_path):
    (tmp_path / "p.toml").write_text("[reward]\noff_road = 0.1\n[off_road_variance]\noffset = 9")
    default = load_profile("motorway")
    assert load_profile(tmp_path / "p.toml") == replace(
        default,
        reward=replace(default.reward, off_road=0.1),
        off_road_variance=SensorVariance(9, math.inf),
    )


def test_a_saved_profile_reads_back_with_its_digest(tmp_path):
    profile = replace(load_profile("thesis"), displays={'head "up"': SensorVariance(1, math.inf)})
    save_profile(profile, tmp_path / "p.toml", comment="from\nsteer_gain = 9\0")
    assert load_profile(tmp_path / "p.toml") == profile
    assert profile_digest(load_profile(tmp_path / "p.toml")) == profile_digest(profile)
    assert profile_digest(profile) != profile_digest(load_profile("thesis"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[reward]\nswitch = 3.5", "reward: switch is 3.5"),
        ("[on_road_variance]\noffset = inf", "must be finite"),
        ("[gaze.zones.road]\npitch_deg = [-40, 10]", "at most 25 degrees down"),
        ("# nothing", "is empty"),
        ('format = "1"', "format: expected a whole number"),
        ("[warning]\nindex = 1", "warning: index"),
    ],
)
def test_an_unsound_profile_is_refused(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_profile(tmp_path / "p.toml")


def test_an_unknown_name_lists_the_built_in_profiles(eyesup):
    assert "test-track" in eyesup.refusal("thresholds", "--profile", "track")


def test_a_display_that_shows_the_road_lengthens_the_threshold():
    profile = replace(load_profile(), displays={"hud": SensorVariance(1, 0.01)})
    plain, hud = build_tables(profile), build_tables(profile, Installation(display="hud"))
    assert hud.threshold_s(30, 0.02) > plain.threshold_s(30, 0.02)
    with pytest.raises(InputError, match="did you mean hud"):
        build_tables(profile, Installation(display="huds"))
