"""The real client and the real service, as its own process, on one local bus."""

import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from calibration.uploader import Uploader
from edge.bundles.store import MOST_STARTS
from edge.decision import Fault
from edge.profile import load_profile, profile_digest
from edge.recording.reader import Setup, read_recording
from firmware_bridge.canbus.link import CanLink, CanSettings
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.diagnostics.settings import UploadSettings
from firmware_bridge.outputs import status
from tests.bundles.bus import LINK, REQUEST_ID, RESPONSE_ID, STORE, UPLOAD, configure, running
from tests.bundles.lab import digest
from tests.service.car import PLAN, RECORDER, SPEED_RULE, ZONE_RULE
from tests.service.recordings import replayed_exactly
from tests.service.wires import Cable, wait_for

DEAF_PLAN = replace(PLAN, frames=(replace(PLAN.frames[0], id=0x101),))
RACING_PLAN = replace(PLAN, rules=(replace(SPEED_RULE, offset=10), ZONE_RULE))


@pytest.fixture
def upload(lab):
    return "upload", *LINK, "--channel", lab.folder / "bus", "--key", lab.keys, "--timeout", 30


@contextmanager
def connected(lab, timeout_s=30):
    wire = CanSettings("local", str(lab.folder / "bus"))
    with closing(CanLink(wire, listen_keys=[RESPONSE_ID])) as link:
        assert link.wait_until_up(30)
        yield Uploader(link, UploadSettings(REQUEST_ID, RESPONSE_ID), timeout_s)


def runs(bus, profile):
    return (
        bus.heard(status.Identity)[-1].profile_digest == profile_digest(load_profile(profile))[:7]
    )


def has_fault(bus, fault):
    return bool(bus.heard(status.Status)[-1].faults >> fault & 1)


def pass_ticks(bus, count):
    seen = len(bus.heard(status.Status))
    wait_for(lambda: len(bus.heard(status.Status)) >= seen + count)


def test_first_upload_second_upload_and_rollback(eyesup, lab, bus, upload):
    first = lab.pack("thesis")
    second = lab.pack("test-track", plan=replace(PLAN, rules=(ZONE_RULE, SPEED_RULE)))
    with running(configure(lab.folder, STORE + UPLOAD + RECORDER), bus):
        assert has_fault(bus, Fault.NO_BUNDLE)
        printed = eyesup(*upload, first)
        assert f"sent {first.stat().st_size} of" in printed.err
        assert lab.digests() == [digest(first)]
        shown = eyesup.json(*upload, second)
        assert [shown["active"], shown["previous"]] == [digest(second), digest(first)]
        assert (shown["problem"], shown["vehicle"]) == (None, PLAN.name)
        assert f"eyesup {shown['version']}\n" == eyesup("--version").out
        assert runs(bus, "test-track")
        assert eyesup.json(*upload, first, exit_code=1)["refused"] == "older_bundle"
        assert eyesup.json(*upload, "--rollback")["active"] == digest(first)
        assert lab.digests() == [digest(first), digest(second)]
        assert not has_fault(bus, Fault.BUNDLE_REJECTED)
        assert not has_fault(bus, Fault.NO_BUNDLE)
    recording = lab.folder / "recordings/000001.eyesup"
    profiles = [part.profile for part in read_recording(recording) if isinstance(part, Setup)]
    assert profiles == [load_profile(p) for p in ("motorway", "thesis", "test-track", "thesis")]
    assert len(replayed_exactly(recording)) > 75


def test_wrong_key_wrong_vehicle_replay_and_motion_each_have_their_code(lab, bus):
    lab.install(lab.pack(), proven=True)
    before, good = lab.snapshot(), lab.pack("thesis").read_bytes()
    with running(configure(lab.folder), bus), connected(lab) as uploader:

        def refusal(content, key=lab.key, **options):
            with pytest.raises(RefusedError) as caught:
                uploader.upload(content, key, **options)
            return caught.value.refusal

        stranger = Ed25519PrivateKey.generate()
        assert refusal(good, stranger) == Refusal.WRONG_KEY
        assert refusal(lab.pack(key=stranger).read_bytes()) == Refusal.UNTRUSTED_SIGNER

        unlocks, send_key = [], uploader.client.send_key
        uploader.client.send_key = lambda *key: (unlocks.append(key), send_key(*key))
        van = lab.pack(plan=replace(PLAN, name="Van")).read_bytes()
        assert refusal(van) == Refusal.WRONG_VEHICLE
        uploader.client.send_key = lambda *_: send_key(*unlocks[0])
        assert refusal(van) == Refusal.REPLAYED_UNLOCK
        uploader.client.send_key = send_key

        def move_off(_):
            bus.speed_mps = 0.3
            wait_for(lambda: bus.heard(status.Glance)[-1].speed_mps > 0.1)

        assert refusal(good, progress=move_off) == Refusal.CAR_MOVING
        assert refusal(good) == Refusal.CAR_MOVING
        bus.speed_mps = None
        wait_for(lambda: has_fault(bus, Fault.SPEED_UNAVAILABLE))
        assert refusal(good) == Refusal.SPEED_UNKNOWN
        assert "speed_unavailable" in uploader.status()["faults"]
        assert runs(bus, "motorway")
    assert lab.snapshot() == before


def test_moving_off_in_the_trial_brings_the_old_bundle_back(eyesup, lab, bus, upload):
    old, identities = lab.install(lab.pack(), proven=True), []

    def move_off_in_the_trial(key, data):
        if key == status.DBC_FIRST_ID + status.IDENTITY:
            identities.append(data)
        elif key == status.DBC_FIRST_ID and len(set(identities)) > 1:
            bus.speed_mps = 1
        return False

    bus.lose = move_off_in_the_trial
    with running(configure(lab.folder), bus):
        assert eyesup.json(*upload, lab.pack("thesis"), exit_code=1)["refused"] == "car_moving"
        wait_for(lambda: runs(bus, "motorway"))
    assert lab.digests() == [old]
    assert lab.store.slots().dropped is None


def test_a_car_that_sends_its_speed_seldom_takes_an_upload(eyesup, lab, bus, upload):
    lab.install(lab.pack(), proven=True)
    new, bus.period_s = lab.pack("thesis"), 0.3
    with running(configure(lab.folder), bus):
        wait_for(lambda: not has_fault(bus, Fault.SPEED_UNAVAILABLE))
        assert eyesup.json(*upload, new)["active"] == digest(new)


def test_a_bundle_that_would_lock_out_the_next_upload_is_dropped(eyesup, lab, bus, upload):
    old = lab.install(lab.pack(), proven=True)
    with running(configure(lab.folder), bus):
        answer = eyesup.json(*upload, lab.pack("thesis", plan=DEAF_PLAN), exit_code=1)
        assert answer["refused"] == "failed_to_start"
        shown = eyesup.json(*upload, "--status")
        assert (shown["active"], "bundle_rejected" in shown["faults"]) == (old, True)
        racing = lab.install(lab.pack("thesis", plan=RACING_PLAN))
        wait_for(lambda: getattr(lab.store.slots().dropped, "digest", None) == racing)
        assert lab.digests() == [old]
        wait_for(lambda: runs(bus, "motorway") and bus.heard(status.Glance)[-1].speed_mps < 0.1)
        assert has_fault(bus, Fault.BUNDLE_REJECTED)


def test_an_install_takes_effect_at_the_next_stop(lab, bus):
    lab.install(lab.pack(), proven=True)
    bus.speed_mps = 1.5
    with running(configure(lab.folder, STORE, plan=None), bus):
        lab.install(lab.pack("thesis"))
        pass_ticks(bus, 50)
        assert runs(bus, "motorway")
        bus.speed_mps = 0
        wait_for(lambda: lab.store.slots().active.proven)
        assert runs(bus, "thesis")


def test_an_empty_store_with_no_vehicle_runs_until_a_bundle_is_installed(lab, bus):
    with running(configure(lab.folder, plan=None), bus):
        assert has_fault(bus, Fault.SPEED_UNAVAILABLE)
        lab.install(lab.pack("thesis"))
        wait_for(lambda: lab.store.slots().active.proven)
        assert runs(bus, "thesis")
        assert not has_fault(bus, Fault.SPEED_UNAVAILABLE)


CRASHING = """
import sys
from edge.cli import main
from edge.service.service import Service
Service.step = lambda *_: 1 / 0
main(sys.argv[1:])
"""


def test_a_bundle_with_which_the_service_dies_is_dropped_but_not_one_that_is_stopped(lab, bus):
    old, new = lab.install(lab.pack(), proven=True), lab.install(lab.pack("thesis"))
    config = configure(lab.folder)
    run = "run", "--config", config, "--duration", "0.01"
    subprocess.run([sys.executable, "-m", "edge", *run], check=True)
    assert lab.store.slots().active.starts == 0
    lab.store.record_start(new, starts=MOST_STARTS - 1)
    crash = subprocess.run([sys.executable, "-c", CRASHING, *run], capture_output=True)
    assert b"ZeroDivisionError" in crash.stderr
    with running(config, bus):
        assert runs(bus, "motorway")
        assert has_fault(bus, Fault.BUNDLE_REJECTED)
    assert lab.digests() == [old]


def test_the_service_itself_loads_no_heavy_library(lab, bus):
    lab.install(lab.pack(), proven=True)
    heavy = "{'numpy', 'can', 'cryptography', 'udsoncan'}"
    script = f"import sys, edge.cli; edge.cli.main(); print({heavy} & set(sys.modules))"
    run = "run", "--config", configure(lab.folder), "--duration", "0.1"
    assert subprocess.check_output([sys.executable, "-c", script, *run]) == b"set()\n"


def test_a_lost_frame_costs_only_its_block(lab, bus):
    lost = []

    def lose_one(key, data):
        if key == RESPONSE_ID and data[1] == 0x76 and not lost:
            lost.append(data)
            return True
        return False

    def shorten_timeout(sent_bytes):
        uploader.client.set_config("p2_timeout", 30 if sent_bytes else 2)

    bus.lose, path = lose_one, lab.pack("thesis")
    with running(configure(lab.folder), bus), connected(lab) as uploader:
        uploader.upload(path.read_bytes(), lab.key, progress=shorten_timeout)
    assert (len(lost), lab.digests()) == (1, [digest(path)])


def test_a_frame_that_a_serial_adapter_takes_late_is_sent_once(eyesup, folder, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda *arguments: (write(*arguments), time.sleep(0.005))[0])
    with closing(Cable(folder / "adapter")) as cable:
        adapter = "--interface", "slcan", "--channel", cable.path, "--option", "sleep_after_open=0"
        eyesup("upload", "--status", *LINK, *adapter, "--timeout", 1, exit_code=1)
        assert cable.read().count(b"t6F0") == 1


def test_another_unit_is_only_asked_its_name(eyesup, lab, bus, upload):
    def refuse(key, _):
        bus.send(RESPONSE_ID, bytes.fromhex("03 7F2231 00000000"))

    bus.lose = refuse
    assert "is not an eyesup board" in eyesup(*upload, lab.pack(), exit_code=1).err
    wait_for(lambda: bus.frames)
    assert bus.frames == [(REQUEST_ID, bytes.fromhex("03 22F197 CCCCCCCC"))]


def test_silence_is_a_failed_check(eyesup, bus, upload):
    answer = eyesup.json(*upload, "--status", "--timeout", 0.1, exit_code=1)
    assert "no answer on 0x6f8" in answer["reason"]


def test_bad_input_sends_nothing(eyesup, lab, bus, upload):
    assert "not a bundle" in eyesup.refusal(*upload, lab.trust)
    assert "give a BUNDLE" in eyesup.refusal(*upload)
    assert "must differ" in eyesup.refusal(*upload, "--status", "--request-id", "6F8")
    assert "--request-id" in eyesup.refusal("upload", "--status", "--channel", lab.folder / "bus")
    assert not bus.frames


def test_run_check_names_the_bundle_or_a_missing_key_and_writes_nothing(eyesup, lab):
    active, config = lab.install(lab.pack()), configure(lab.folder)
    before = lab.snapshot()
    assert f"bundle {active[:12]}" in eyesup("run", "--config", config, "--check").out
    lab.trust.unlink()
    assert "public.pem" in eyesup.refusal("run", "--config", config, "--check")
    assert lab.snapshot() == before
