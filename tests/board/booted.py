"""`make board-test`: builds the image, boots it in QEMU, and tests it from outside.

The steps share one board and run in order, as an engineer would take them. Everything is kept in
build/board-test, the console's log included.
"""

import json
import mmap
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from deploy.arm64 import debian, flash, image, kernel, package
from deploy.arm64.boards import BOARDS
from deploy.arm64.emulator import EmulatedBoard, wait_until
from deploy.arm64.keys import open_keys
from deploy.arm64.stages import CHECKOUT, run
from edge.recording.reader import is_recording
from firmware_bridge.errors import InputError
from hil.reports import as_text
from tests.board.bench import ANSWERING, EYESUP, LISTENING, SENDING, Bench, eyesup

FOLDER = CHECKOUT / "build/board-test"


def new_keys(name):
    run(*EYESUP, "keygen", FOLDER / name)
    return open_keys(FOLDER / name)


@pytest.fixture(scope="module")
def keys():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    return new_keys("keys")


@pytest.fixture(scope="module")
def root(keys):
    return image.root_image(keys)


@pytest.fixture(scope="module")
def disks(root):
    paths = {name: FOLDER / f"{name}.img" for name in BOARDS}
    for name, path in paths.items():
        image.write_disk(BOARDS[name], root, path)
    return paths


@pytest.fixture(scope="module")
def board(disks, keys):
    board = EmulatedBoard(disks["qemu"], keys, FOLDER)
    try:
        board.power_on()
        board.wait_for("systemctl is-active multi-user.target")
        yield board
    finally:
        board.cut_power()


@pytest.fixture(scope="module")
def bench(board, root):
    return Bench(board, root)


@pytest.fixture(scope="module")
def seen():
    """What one step leaves for a later one."""
    return {}


def partition_start_bytes(disk, number):
    table = json.loads(run("sfdisk", "--json", disk))["partitiontable"]
    return table["partitions"][number - 1]["start"] * table["sectorsize"]


def median_threshold_s(result):
    print(as_text(result, True))
    assert result.passed, result.causes
    return float(np.nanmedian(result.evidence.ticks["threshold_s"]))


def test_the_image_holds_no_secret_and_nothing_of_the_build_machine(root, keys):
    private = (keys.folder / "private.pem", keys.ssh_private, keys.update_private)
    unwanted = [max(path.read_text().splitlines()[1:-1][-3:], key=len) for path in private]
    unwanted += [f"{CHECKOUT}/"]
    hosts = {urlsplit(url).hostname or url for url, _ in debian.package_sources()}
    unwanted += [host for host in hosts if not host.endswith(".debian.org")]
    with root.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        assert content.find(keys.bundle_public.read_bytes()) > 0
        assert [text for text in unwanted if content.find(text.encode()) >= 0] == []
    assert "ssh_host_" not in run("debugfs", "-R", "ls /etc/ssh", root)
    assert "apt" not in run("debugfs", "-R", "ls /etc", root).split()
    accounts = run("debugfs", "-R", "cat /etc/shadow", root).splitlines()
    assert {line.split(":")[1] for line in accounts} <= {"*", "!", "!*"}


def test_the_raspberry_pi_gets_the_same_root_file_system(disks, root):
    for disk in disks.values():
        skip = f"--ignore-initial=0:{partition_start_bytes(disk, 2)}"
        run("cmp", skip, f"--bytes={root.stat().st_size}", root, disk)
    boot = f"{disks['rpi4']}@@{partition_start_bytes(disks['rpi4'], 1)}"
    lines = run("mtype", "-i", boot, "::config.txt").splitlines()
    settings = dict(line.split("=") for line in lines if line and not line.startswith("#"))
    for name in (settings["kernel"], settings["device_tree"], "start4.elf", "boot.scr"):
        run("mcopy", "-o", "-i", boot, f"::{name}", FOLDER / "file")
    run("mcopy", "-o", "-i", boot, f"::{settings['device_tree']}", FOLDER / "file")
    assert "mcp2515" in run("fdtget", FOLDER / "file", "/soc/spi@7e204000/can@0", "compatible")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a loop device")
def test_flashing_a_loop_device(disks, tmp_path):
    backing = tmp_path / "card"
    run("mke2fs", "-q", "-t", "ext4", backing, "2G")
    device = Path(run("losetup", "--find", "--show", backing).strip())
    try:
        (tmp_path / "mounted").mkdir()
        run("mount", device, tmp_path / "mounted")
        try:
            with pytest.raises(InputError, match="is mounted"):
                flash.flash(disks["rpi4"], device, lambda disk: True)
        finally:
            run("umount", device)
        flash.flash(disks["rpi4"], device, lambda disk: True)
    finally:
        run("losetup", "--detach", device)
    run("cmp", f"--bytes={disks['rpi4'].stat().st_size}", disks["rpi4"], backing)
    backing.unlink()


def test_a_blank_board_starts(board):
    assert "PREEMPT_RT" in board.ssh("uname -v")
    assert board.ssh("systemctl is-system-running --wait") == "running"
    assert board.ssh("findmnt --noheadings --output OPTIONS /").startswith("ro,")
    assert int(board.ssh("findmnt --noheadings --bytes --output SIZE /data")) > 400e6
    assert "Watchdog running with a hardware timeout of 15s" in board.ssh("journalctl --boot")


def test_only_the_owners_key_logs_in(board):
    program, *options = board.ssh_command()
    options = ["-o", "ControlPath=none", *options]
    for change in (["-o", "PubkeyAuthentication=no"], ["-l", "root"]):
        done = subprocess.run([program, *change, *options, "true"], capture_output=True, text=True)
        assert "Permission denied (publickey)." in done.stderr
    assert board.attempt("sudo -n id").returncode == 1


def test_can_is_listen_only_until_sending_is_configured(bench, board, seen):
    bundle, seen["first"] = bench.pack("motorway", "first.bundle")
    board.put(bundle, bundle.name)
    board.ssh(f"eyesup install {bundle.name} --store store --trust /etc/eyesup/public.pem")

    def mode():
        (link,) = json.loads(board.ssh("ip -json -details link show can0"))
        details = link["linkinfo"]["info_data"]
        assert (link["operstate"], details["restart_ms"]) == ("UP", 100)
        return details["bittiming"]["bitrate"], details.get("ctrlmode", [])

    bench.configure(LISTENING)
    assert mode() == (250000, ["LISTEN-ONLY"])
    bench.configure(SENDING.replace("slcan0", "can0"))
    assert mode() == (500000, [])


def test_the_service_is_real_time_and_unprivileged(bench, board):
    bench.configure(SENDING)
    pid = bench.service("MainPID")
    status = dict(line.split(":", 1) for line in board.ssh(f"cat /proc/{pid}/status").splitlines())
    assert status["Uid"].split() == ["900"] * 4
    assert [int(status[key], 16) for key in ("CapBnd", "NoNewPrivs", "Seccomp")] == [0, 1, 2]
    assert "SCHED_FIFO" in board.ssh(f"chrt --pid {pid}")
    unexpected = {"not_real_time", "output_failed", "can_link_down", "tracker_link_down"}
    wait_until(lambda: not unexpected & set(bench.state()["faults"]), "no fault", timeout_s=60)


def test_a_hil_drive_over_can_and_serial(bench, seen):
    seen["threshold_s"] = median_threshold_s(bench.drive("motorway"))


def test_an_uploaded_calibration_moves_the_threshold(bench, seen):
    drives, profile = FOLDER / "study.csv", FOLDER / "study.toml"
    driver = ("--driver", "model", "--profile", "thesis", "--tracker", "zone", "--no-lead")
    eyesup("simulate", "-o", drives, *driver, "--duration", 120, "--drives", 8)
    eyesup("calibrate", drives, "-o", profile, "--fixed-sensing", "--jobs", 1)
    bundle, seen["calibrated"] = bench.pack(profile, "study.bundle")
    started = bench.service("InvocationID")
    with bench.parked():
        answer = eyesup(*bench.upload_arguments(bundle, "--key", bench.keys.folder))
    assert (answer["active"], answer["previous"]) == (seen["calibrated"], seen["first"])
    assert bench.service("InvocationID") == started

    threshold_s = median_threshold_s(bench.drive(profile))
    print(f"the threshold went from {seen['threshold_s']:.2f} s to {threshold_s:.2f} s")
    assert abs(threshold_s - seen["threshold_s"]) > 0.15


def test_a_power_cut_in_mid_upload_leaves_the_old_bundle(bench, board, seen):
    bundle, _ = bench.pack("test-track", "next.bundle")
    with bench.parked(), bench.start_upload(bundle) as upload:
        try:
            progress = (line.split() for line in upload.stderr if line.startswith("sent"))
            sent, size = next((int(words[1]), int(words[3])) for words in progress if int(words[1]))
            board.cut_power()
        finally:
            upload.kill()
    assert 0 < sent < size
    board.power_on()
    assert bench.active_bundle() == seen["calibrated"]
    assert "bundle_rejected" not in bench.state()["faults"]


def test_recordings_outlast_the_cut_and_can_be_fetched(board):
    run("scp", "-F", FOLDER / "ssh_config", "-r", "board:recordings", FOLDER)
    driven = max((FOLDER / "recordings").iterdir(), key=lambda path: path.stat().st_size)
    assert is_recording(driven)
    assert len(eyesup("replay", driven)["warnings"]) >= 4


def test_a_hung_service_is_restarted(bench, board, seen):
    # From here on without status frames, which are much of the emulator's work.
    bench.configure(ANSWERING)
    hung = bench.service("MainPID")
    board.ssh(f"kill -STOP {hung}")
    wait_until(lambda: bench.service("MainPID") not in ("0", hung), "a new process")
    assert "Watchdog timeout" in board.ssh("journalctl --boot --unit eyesup")
    assert bench.active_bundle() == seen["calibrated"]


def test_doctor_runs_beside_the_service(bench, board):
    with bench.parked():
        done = board.attempt("eyesup doctor --config ECU.toml --duration 5")
    assert b"speed" in done.stdout, done.stderr


def test_a_system_update_is_installed_and_kept(bench, board, seen):
    (FOLDER / "revision").write_text("updated\n")
    newer = bench.changed_root("cd /etc/eyesup", "rm revision", "write revision revision")
    assert bench.send_update(newer).returncode == 0
    bench.restart_into("B")
    assert board.ssh("cat /etc/eyesup/revision") == "updated"
    assert "marked slot system.1 as good" in board.ssh("journalctl --unit eyesup-trial")
    assert bench.active_bundle() == seen["calibrated"]


def test_an_update_whose_service_fails_is_dropped(bench, board, seen):
    tick = f"/{package.SITE}/edge/tick.cpython-311-aarch64-linux-gnu.so"
    assert bench.send_update(bench.changed_root(f"rm {tick}")).returncode == 0
    bench.restart_into("B")
    assert "the updated system does not work" in board.ssh("journalctl --unit eyesup-trial")
    assert bench.slots() == {"A": ("inactive", "bad"), "B": ("booted", "good")}
    assert bench.active_bundle() == seen["calibrated"]


def test_an_update_that_cannot_boot_is_dropped_and_a_strangers_refused(bench, board, seen):
    shutil.copytree(kernel.kernel_files() / "boot", FOLDER / "only-a-kernel/boot")
    hollow = FOLDER / "hollow.img"
    run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-d", FOLDER / "only-a-kernel", hollow, "64M")
    refused = bench.send_update(hollow, new_keys("stranger"))
    assert refused.returncode != 0
    assert b"signature verification failed" in refused.stdout + refused.stderr

    assert bench.send_update(hollow).returncode == 0
    bench.restart_into("B")
    assert board.console.read_text(errors="replace").count("Kernel panic") == 3
    assert bench.slots() == {"A": ("inactive", "bad"), "B": ("booted", "good")}
    assert bench.active_bundle() == seen["calibrated"]
