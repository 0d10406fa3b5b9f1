"""The CAN set-up against `ip`'s answers as Debian 12 gives them. booted.py runs the real one."""

import json

import pytest

from deploy.arm64.can_setup import set_up
from edge.config import load_config
from firmware_bridge.errors import InputError

STATUS = '[outputs.status]\nbus = "main"\nid = 0x6E0\n'
MAIN = '[buses.main]\nchannel = "can0"\nbitrate = 500000\n'
RADAR = '[buses.radar]\nchannel = "can1"\nbitrate = 250000\n'


def link(name, up=False, kind="can", queue=10, **details):
    return {
        "ifname": name,
        "link_type": "can",
        "txqlen": queue,
        "flags": ["NOARP", "UP"] if up else ["NOARP"],
        "linkinfo": {"info_kind": kind, "info_data": {"restart_ms": 0, **details}},
    }


@pytest.fixture
def run(tmp_path):
    """Gives whether all went well, and the changes made to each interface."""

    def run(config, *links, unsupported=None):
        changes = {each["ifname"]: [] for each in links}

        def ip(*arguments):
            if "show" in arguments:
                return json.dumps(links)
            if arguments[3] == "can0" and unsupported in arguments:
                raise InputError("Operation not supported")
            changes[arguments[3]].append(" ".join(arguments[4:]))
            return ""

        (tmp_path / "ECU.toml").write_text(f'plan = "car.plan"\n{config}')
        return set_up(load_config(tmp_path / "ECU.toml"), ip), changes

    return run


def test_only_a_bus_with_something_to_send_may_send(run):
    succeeded, changes = run(MAIN + RADAR + STATUS, link("can0"), link("can1"), link("can2"))
    assert succeeded
    assert changes["can0"] == [
        "down",
        "txqueuelen 128 type can bitrate 500000 listen-only off",
        "type can restart-ms 100",
        "up",
    ]
    assert "bitrate 250000 listen-only on" in changes["can1"][1]
    assert changes["can2"] == []


def test_an_interface_that_is_right_is_not_interrupted(run):
    ready = {"bittiming": {"bitrate": 500000}, "ctrlmode": ["LISTEN-ONLY"], "restart_ms": 100}
    assert run(MAIN, link("can0", up=True, queue=128, **ready)) == (True, {"can0": []})


def test_an_interface_that_the_system_brought_up_is_silenced_at_its_own_rate(run):
    _, changes = run("[buses.main]", link("can0", up=True, bittiming={"bitrate": 125000}))
    assert "bitrate 125000 listen-only on" in changes["can0"][1]


def test_an_interface_that_the_system_brought_up_gains_its_bus_off_restart(run):
    _, changes = run(MAIN + STATUS, link("can0", up=True, bittiming={"bitrate": 500000}))
    assert changes["can0"][-2:] == ["type can restart-ms 100", "up"]


def test_what_cannot_be_silenced_stays_down_and_the_rest_comes_up(run):
    succeeded, changes = run(MAIN + RADAR, link("can0"), link("can1"), unsupported="listen-only")
    assert not succeeded
    assert changes["can0"] == ["down"]
    assert changes["can1"][-1] == "up"


def test_a_driver_without_restart_comes_up_and_says_so(run, capsys):
    succeeded, changes = run(MAIN, link("can0"), unsupported="restart-ms")
    assert succeeded
    assert changes["can0"][-1] == "up"
    assert "cannot restart after bus-off" in capsys.readouterr().out


def test_fd(run):
    _, changes = run(MAIN + "fd = true\ndata_bitrate = 2000000\n", link("can0"))
    assert changes["can0"][1].endswith("listen-only on dbitrate 2000000 fd on")


@pytest.mark.parametrize(
    ("config", "key"), [("[buses.main]", "`bitrate`"), (MAIN + "fd = true", "`data_bitrate`")]
)
def test_no_bit_rate_is_guessed(run, capsys, config, key):
    assert run(config, link("can0")) == (False, {"can0": ["down"]})
    assert key in capsys.readouterr().out


def test_other_kinds_of_interface(run):
    ethernet = {"ifname": "can0", "link_type": "ether", "flags": ["UP"]}
    assert run(MAIN, ethernet) == (False, {"can0": []})
    assert run(MAIN, link("can0", kind="vcan")) == (True, {"can0": ["up"]})
    assert run(MAIN) == (True, {})
