import re
from dataclasses import replace
from pathlib import Path

import cantools
import pytest

from edge.config import load_config
from edge.service.wiring import carried_buses
from firmware_bridge.canbus.plan import Bus, Frame
from tests.service.car import BUS, PLAN, SPEED_RULE, STATUS, TRACKER

SECOND_BUS = '[buses.hmi]\ninterface = "local"\nchannel = "hmi"\n'
TWO_BUSES = replace(
    PLAN,
    frames=(*PLAN.frames, Frame("LANE", 0x766, 8, "camera")),
    buses=(Bus("main"), Bus("camera")),
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "nobody would be warned"),
        ("[outputs.gpio]\nfault_lamp = 3", "nobody would be warned"),
        ("[outputs.gpio]\nlamp = 3\nbuzzer = 3", "different lines"),
        ("[outputs.sound]\nvolume = 0", "volume is 0"),
        ("[outputs]\nbridge = true", "needs bridge = true under [tracker]"),
        ("[outputs.status]", "outputs.status.id: missing"),
        ("[outputs.status]\nid = 0xFE", "id 0x100 is the car's CAR"),
        ("[outputs.status]\nid = 0x7FC", "must be from 0 to 0x7fb"),
        (STATUS + 'bus = "mian"', "did you mean main?"),
        (STATUS + SECOND_BUS, "outputs.status.bus: missing"),
        ("shadow = true\n" + SECOND_BUS, "buses.hmi: Test car has no hmi"),
        (SECOND_BUS.replace("local", "slcn"), "did you mean slcan?"),
        ("shadwo = true", "did you mean shadow?"),
        ('vehicle = "toyota-rav4"', "either vehicle or plan"),
        ('[tracker]\nprotocol = "hatire"', "exactly one of serial, tcp and udp"),
        ('[tracker]\nprotocol = "smart eye"\nserial = "x"', "did you mean smarteye?"),
        (TRACKER + "yaw_sign = 0", "1 or -1"),
        (TRACKER + 'yaw_axis = "pitch"', "are both pitch"),
        ('[recorder]\nfolder = "r"\nlimit_mb = 0', "limit_mb is 0"),
        ("[upload]\nrequest_id = 1\nresponse_id = 2", "needs a [store]"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(car, eyesup, text, cause):
    line = eyesup.refusal("run", "--check", "--config", car.configure(text))
    assert cause in line
    assert "ECU.toml" in line


def test_a_service_that_could_never_see_the_driver_is_refused(car, eyesup):
    config = car.configure(STATUS, replace(PLAN, rules=(SPEED_RULE,)))
    assert "tracker: missing" in eyesup.refusal("run", "--config", config)


def test_shadow_mode_needs_no_output(car, eyesup):
    printed = eyesup("run", "--check", "--config", car.configure("shadow = true"))
    assert "the driver is not warned" in printed.out


def test_each_wire_carries_the_bus_of_its_name_and_only_a_sender_may_carry_none(car):
    camera = SECOND_BUS.replace("hmi", "Camera")
    config = load_config(car.configure(f'{STATUS}bus = "HMI"\n{SECOND_BUS}{camera}'))
    assert carried_buses(config, TWO_BUSES) == {"main": ("main",), "camera": ("camera",), "hmi": ()}
    assert config.sending_buses == {"hmi"}
    alone = load_config(car.configure("shadow = true"))
    assert alone.sending_buses == set()
    with pytest.raises(ValueError, match=r"add \[buses.camera\]"):
        carried_buses(alone, TWO_BUSES)


def test_a_config_as_people_save_it_means_the_same(folder):
    clean = f'profile = "mine.toml"\nplan = "p"\n{BUS}{TRACKER}[outputs.sound]\nvolume = 0.5\n'
    saved = clean.replace("0.5", "0,5").replace("\n", "\r\n\r\n").replace("hatire", "Hatire")
    saved = saved.replace("[tracker]", "[Tracker]").replace("buses.main", "BUSES.Main")
    (folder / "clean.toml").write_text(clean)
    (folder / "saved.toml").write_bytes(saved.encode("utf-8-sig"))
    config = load_config(folder / "clean.toml")
    assert load_config(folder / "saved.toml") == config
    assert (config.profile, config.tracker.serial) == (f"{folder}/mine.toml", folder / "tracker")


def test_the_manuals_example_is_a_valid_config(car, eyesup):
    manual = (Path(__file__).parents[2] / "docs/service.md").read_text()
    example = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]
    car.configure("").write_text(example.replace("rav4.plan", "car.plan"))
    assert "Test car" in eyesup("run", "--check", "--config", car.config).out


def test_a_file_in_the_control_sockets_place_is_left_alone(car, eyesup):
    config = car.configure('shadow = true\ncontrol_socket = "car.plan"')
    assert "cannot be the control socket" in eyesup.refusal("run", "--config", config)
    assert (car.folder / "car.plan").is_file()


def test_a_socket_folder_that_others_can_write_is_refused(car, eyesup):
    car.folder.chmod(0o777)
    assert "others can write" in eyesup.refusal("run", "--config", car.configure("shadow = true"))


def test_the_dbc_command_follows_the_config(car, eyesup):
    text = eyesup("dbc", "--config", car.configure("[outputs.status]\nid = 0x500")).out
    assert cantools.database.load_string(text).get_message_by_name("EyesupStatus").frame_id == 0x500
