"""The two slots, under kills, full disks and damage."""

import errno
import itertools
import json
import os
import shutil
import signal
import sys
from dataclasses import replace

import pytest

from cython_core.parameters import SensorVariance
from edge.bundles import kept_tables
from edge.bundles.in_use import profile_and_plan
from edge.bundles.installer import configured_installer
from edge.bundles.store import MOST_STARTS
from edge.config import load_config
from edge.profile import load_profile
from tests.bundles.bus import STORE, UPLOAD, configure
from tests.bundles.lab import digest
from tests.service.car import PLAN

WRITING_CALLS = {"open", "mkdir", "fchmod", "writelines", "flush", "fsync", "replace", "unlink"}


def test_rollback_swaps_the_slots_and_older_bundles_need_it(eyesup, lab):
    oldest, old, new = lab.pack(), lab.pack("thesis"), lab.pack()
    refused = eyesup.json("install", "--rollback", *lab.options, exit_code=1)
    assert refused["refused"] == "no_previous_bundle"
    for path in (old, new, new):
        eyesup("install", path, *lab.options)
    assert lab.digests() == [digest(new), digest(old)]
    eyesup("install", "--rollback", *lab.options)
    assert lab.digests() == [digest(old), digest(new)]
    eyesup("install", oldest, *lab.options, exit_code=1)
    eyesup("install", oldest, *lab.options, "--rollback")
    assert lab.digests() == [digest(oldest), digest(old)]
    assert len(lab.snapshot()) == 6


def test_a_bundle_that_has_run_is_not_pushed_out_by_ones_that_have_not(lab):
    good = lab.install(lab.pack(), proven=True)
    lab.install(lab.pack())
    assert [lab.install(lab.pack()), good] == lab.digests()


def test_a_board_moves_to_another_vehicle_only_when_told(eyesup, lab):
    other = lab.pack(plan=replace(PLAN, name="Another car"))
    lab.install(lab.pack())
    eyesup("install", other, *lab.options, "--rollback", exit_code=1)
    eyesup("install", other, *lab.options, "--vehicle", "another CAR")
    assert lab.store.slots().active.vehicle == "Another car"


def test_with_a_config_the_bundle_must_fit_its_vehicle_and_wiring(eyesup, lab):
    config = configure(lab.folder)
    clashing = replace(PLAN, frames=(replace(PLAN.frames[0], id=0x6F8),))
    for plan, refusal in ((replace(PLAN, name="Van"), "wrong_vehicle"), (clashing, "wrong_wiring")):
        answer = eyesup.json("install", lab.pack(plan=plan), "--config", config, exit_code=1)
        assert answer["refused"] == refusal
    assert profile_and_plan(load_config(config)) == (load_profile(), PLAN)
    eyesup("install", lab.pack("thesis"), "--config", config)
    assert profile_and_plan(load_config(config)) == (load_profile("thesis"), PLAN)


def killed_at(step, action):
    """Run `action` in a child that gets SIGKILL just before or after its nth file operation."""
    if (pid := os.fork()) == 0:
        steps = itertools.count()

        def watch(frame, event, function):
            counts = event in ("c_call", "c_return") and function.__name__ in WRITING_CALLS
            if counts and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(watch)
            action()
            os._exit(0)
        finally:
            os._exit(1)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert exit_code in (0, -signal.SIGKILL)
    return exit_code != 0


@pytest.mark.parametrize("slots_in_use", [0, 2])
def test_a_kill_at_any_write_step_leaves_the_old_bundle_or_the_new(lab, slots_in_use):
    lab.store.folder.mkdir()
    for _ in range(slots_in_use):
        lab.install(lab.pack(), proven=True)
    old, installer = lab.digests(), lab.installer()
    # Shorter tables take the same steps, and spare the disk half a gigabyte.
    checked = installer.admit(lab.pack("thesis").read_bytes(), False)
    checked = replace(checked, tables=checked.tables[:50_000])
    new = [checked.digest, *old[:1]]
    pristine = lab.store.folder.rename(lab.folder / "pristine")
    outcomes = []
    for step in itertools.count():
        shutil.rmtree(lab.store.folder, ignore_errors=True)
        shutil.copytree(pristine, lab.store.folder, copy_function=os.link)
        if not killed_at(step, lambda: installer.commit(checked, False)):
            break
        outcomes.append(lab.digests())
        for name in outcomes[-1]:
            assert lab.store.read(name)
            path = lab.store.tables_path(name)
            untouched = name in old and path.samefile(pristine / path.name)
            assert untouched or kept_tables.read_tables(path, name, None) == checked.tables
        if step % 10 == 0:
            installer.commit(checked, False)
            assert len(lab.snapshot()) == 2 + 2 * len(new)
    switch = outcomes.index(new)
    assert outcomes == [old] * switch + [new] * (len(outcomes) - switch)
    assert 40 < switch < len(outcomes) - 10
    print(f"killed at {len(outcomes)} steps: {switch} left the old bundle")


def test_files_are_on_the_disk_before_the_switch_names_them(lab, monkeypatch):
    """A kill cannot show this: the page cache outlives a process, but not a power cut."""
    lab.store.folder.mkdir()
    events, sync, rename = [], os.fsync, os.replace

    def note_sync(descriptor):
        events.append("folder" if os.path.isdir(descriptor) else "file")  # noqa: PTH112
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", note_sync)
    monkeypatch.setattr(os, "replace", lambda a, b: (events.append(str(b)[-6:]), rename(a, b)))
    lab.install(lab.pack())
    names = ["bundle", "tables", "s.json", "y.json"]
    assert events == [event for name in names for event in ("file", name, "folder")]


@pytest.mark.parametrize("writes_that_fit", [0, 1, 2])
def test_a_full_disk_leaves_the_old_bundle(eyesup, lab, monkeypatch, writes_that_fit):
    old, writes = lab.install(lab.pack()), itertools.count()

    def fail(*_):
        if next(writes) >= writes_that_fit:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fchmod", fail)
    answer = eyesup.json("install", lab.pack(), *lab.options, exit_code=1)
    assert (answer["refused"], "No space" in answer["reason"]) == ("store_failed", True)
    assert lab.digests() == [old]
    assert lab.installer().choose()[0].digest == old


def test_other_files_in_the_folder_are_left_alone(lab):
    lab.store.folder.mkdir()
    (lab.store.folder / "mine.bundle").write_text("mine")
    lab.install(lab.pack())
    assert lab.snapshot()["mine.bundle"] == b"mine"


def flip(path, at=-1):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("change", ["none", "damage", "loss", "software", "another bundle's"])
def test_kept_tables_are_used_only_if_they_are_this_builds(lab, monkeypatch, change):
    other = lab.install(lab.pack("thesis")) if change == "another bundle's" else None
    path = lab.store.tables_path(lab.install(lab.pack(), proven=True))
    tables = path.read_bytes()[32:]
    if change == "damage":
        flip(path, 1_000_000)
    elif change == "loss":
        path.unlink()
    elif change == "software":
        monkeypatch.setattr(kept_tables, "build_identity", lambda: "a later build")
    elif other:
        shutil.copy(lab.store.tables_path(other), path)
    checked, problem = lab.installer().choose()
    assert (checked.kept, problem) == (change == "none", None)
    assert checked.tables == tables
    assert lab.installer().choose()[0].kept


def test_tables_are_built_and_tested_for_the_cars_display(eyesup, lab):
    config = configure(lab.folder, STORE + UPLOAD + '[installation]\ndisplay = "hud"\n')
    answer = eyesup.json("install", lab.pack(), "--config", config, exit_code=1)
    assert answer["refused"] == "wrong_wiring"
    lab.install(lab.pack(replace(load_profile(), displays={"hud": SensorVariance(1, 0.02)})))
    plain = lab.installer().choose(writing=False)[0]
    checked, problem = configured_installer(load_config(config)).choose()
    assert (checked.kept, problem) == (False, None)
    assert checked.tables != plain.tables


def test_a_damaged_bundle_is_dropped_for_the_previous_one(eyesup, lab):
    old, new = lab.install(lab.pack()), lab.install(lab.pack())
    flip(lab.store.bundle_path(new))
    assert "DAMAGED" in eyesup("status", "--store", lab.store.folder, exit_code=1).out
    assert lab.installer().choose()[0].digest == old
    shown = eyesup.json("status", "--store", lab.store.folder)
    assert (shown["active"], shown["dropped"]["digest"]) == (old, new)
    lab.install(lab.pack())
    assert lab.store.slots().dropped is None


def test_where_no_bundle_fits_none_is_dropped(lab):
    lab.install(lab.pack())
    lab.install(lab.pack())
    before = lab.snapshot()
    for _ in range(MOST_STARTS + 1):
        checked, problem = lab.installer("A mistyped name").choose()
        assert (checked, problem.count("wrong_vehicle")) == (None, 2)
    assert lab.snapshot() == before


def test_a_bundle_that_never_gets_going_is_dropped(lab):
    old, new = lab.install(lab.pack(), proven=True), lab.install(lab.pack())
    chosen = [lab.installer().choose()[0].digest for _ in range(MOST_STARTS + 5)]
    assert chosen == [new] * MOST_STARTS + [old] * 5
    assert "failed_to_start" in lab.store.slots().dropped.reason


def test_damaged_slots_are_read_from_their_copy_and_mended_by_an_install(eyesup, lab):
    active = lab.install(lab.pack())
    lab.store.slots_path.write_bytes(b"\0" * 100)
    assert lab.digests() == [active]
    (lab.store.folder / "slots.copy.json").write_text("[]")
    assert "damaged" in eyesup.refusal("status", "--store", lab.store.folder)
    assert [lab.install(lab.pack())] == lab.digests()


@pytest.mark.parametrize("created_us", [10**30, -(10**30), "yesterday"])
def test_a_slot_with_an_impossible_date_counts_as_damaged(eyesup, lab, created_us):
    lab.store.folder.mkdir()
    slot = {"digest": "0" * 64, "vehicle": PLAN.name, "created_us": created_us}
    lab.store.slots_path.write_text(json.dumps({"format": 1, "slots": {"active": slot}}))
    assert "damaged" in eyesup.refusal("status", "--store", lab.store.folder)


def test_the_store_of_a_later_release_is_not_overwritten(eyesup, lab):
    lab.store.folder.mkdir()
    lab.store.slots_path.write_text('{"format": 2}')
    assert "format: is 2" in eyesup.refusal("install", lab.pack(), *lab.options)
    assert list(lab.snapshot()) == ["slots.json"]
