"""The flash command, on files. booted.py runs it on a loop device."""

import io
import os
import random

import pytest

from deploy.arm64 import flash
from deploy.arm64.__main__ import main
from firmware_bridge.errors import InputError

IMAGE_BYTES = (9 << 20) + 512
CARD_BYTES = 16 << 20


def lsblk_entry(path="/dev/example", **changes):
    entry = {"path": path, "type": "disk", "size": 32 * 10**9, "ro": False, "rm": True}
    entry |= {"hotplug": True, "model": "Reader ", "label": None, "fstype": None}
    return entry | {"mountpoints": [None]} | changes


def holding(mount):
    volume = lsblk_entry("/dev/example-volume", type="lvm", mountpoints=[mount])
    return [lsblk_entry("/dev/example1", type="part", children=[volume])]


@pytest.fixture
def image(tmp_path):
    content = bytearray(random.Random(0).randbytes(IMAGE_BYTES))
    content[440:512] = flash.DISK_SIGNATURE + bytes(66) + b"\x55\xaa"
    content[502:510] = (1).to_bytes(4, "little") + (IMAGE_BYTES // 512 - 1).to_bytes(4, "little")
    (tmp_path / "board.img").write_bytes(content)
    return tmp_path / "board.img"


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A file that passes for a card, so that no privilege is needed."""
    path = tmp_path / "card"
    path.write_bytes(b"\xee" * CARD_BYTES)
    monkeypatch.setattr(flash, "inspect", lambda _: flash.Disk(path, path.stat().st_size, "a file"))
    return path


def flash_answering(answer, image, device, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    return main(["flash", "--image", str(image), "--device", str(device)])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"children": holding("/")}, "the system's own disk"),
        ({"children": holding("[SWAP]")}, "the system's own disk"),
        ({"children": holding("/media/photos")}, "mounted at /media/photos"),
        ({"mountpoints": ["/mnt"]}, "mounted at /mnt"),
        ({"type": "part"}, "name the whole card"),
        ({"rm": False, "hotplug": False}, "a fixed disk"),
        ({"ro": True}, "write-protected"),
    ],
)
def test_disks_in_use_are_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        flash.judge(lsblk_entry(**changes))


def test_the_question_says_what_would_be_lost():
    photos = lsblk_entry(type="part", label="PHOTOS\x1b", fstype="vfat")
    disk = flash.judge(lsblk_entry(children=[photos]))
    assert disk.description == r"Reader, 32.0 GB, holding 'PHOTOS\x1b'"


def test_writes_the_image_and_wipes_an_old_backup_table(image, card, monkeypatch):
    assert flash_answering(f"{card}\n", image, card, monkeypatch) == 0
    content = card.read_bytes()
    assert len(content) == CARD_BYTES
    assert content.startswith(image.read_bytes())
    assert content.endswith(bytes(flash.BACKUP_TABLE_BYTES))


@pytest.mark.parametrize("answer", ["", "\n", "y\n", "yes\n"])
def test_only_the_cards_name_confirms(image, card, monkeypatch, answer):
    assert flash_answering(answer, image, card, monkeypatch) == 2
    assert card.read_bytes() == b"\xee" * CARD_BYTES


def test_a_card_that_loses_a_byte_fails(image, card, monkeypatch, capsys):
    sync = os.fsync

    def lossy_sync(descriptor):
        os.pwrite(descriptor, b"?", IMAGE_BYTES - 1)
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", lossy_sync)
    assert flash_answering(f"{card}\n", image, card, monkeypatch) == 1
    assert "does not hold what was written" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("image_bytes", "card_bytes", "reason"),
    [
        (0, CARD_BYTES, "not a disk image"),
        (IMAGE_BYTES - 1, CARD_BYTES, "cut short"),
        (IMAGE_BYTES, IMAGE_BYTES - 512, "the image needs"),
    ],
)
def test_refuses_before_asking(image, card, image_bytes, card_bytes, reason):
    os.truncate(image, image_bytes)
    os.truncate(card, card_bytes)
    with pytest.raises(InputError, match=reason):
        flash.flash(image, card, lambda disk: pytest.fail("asked"))


def test_an_ordinary_file_is_no_card(image, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a disk"):
        flash.flash(image, tmp_path / "notes", lambda disk: True)
    assert (tmp_path / "notes").read_text() == "mine"
