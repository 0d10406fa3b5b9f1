"""The root file system, the disk image round it, and the system update that carries it."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from deploy.arm64 import debian, kernel, package
from deploy.arm64.boards import Board
from deploy.arm64.keys import Keys
from deploy.arm64.stages import CHECKOUT, HERE, BuildError, run, stage
from firmware_bridge.errors import InputError

BOOT_SIZE_KIB = 32 * 1024
# It grows to the end of the card at the first start.
DATA_SIZE = "128M"
FIRST_BOOT_STATE = "BOOT_ORDER=A B\nBOOT_A_LEFT=9\nBOOT_B_LEFT=0\n"
BOOT_STATE_BYTES = 512


def revision() -> str:
    """The version, with the commit where this is a Git checkout."""
    try:
        commit = run("git", "describe", "--always", "--dirty", "--exclude=*", cwd=CHECKOUT)
    except (BuildError, InputError):
        return package.VERSION
    return f"{package.VERSION}+{commit.strip()}"


def root_image(keys: Keys) -> Path:
    """The one root file system of every board."""
    base, kernel_files, deb = debian.base_system(), kernel.kernel_files(), package.deb()
    owner = keys.bundle_public.read_bytes()
    added = {
        "eyesup/public.pem": owner,
        "eyesup/revision": f"{revision()}\n".encode(),
        "ssh/authorized_keys": keys.ssh_authorized.read_bytes(),
        "rauc/update-certificate.pem": keys.update_certificate.read_bytes(),
        # The journal is filed under this id, so it must outlast restarts and updates.
        "machine-id": f"{hashlib.sha256(owner).hexdigest()[:32]}\n".encode(),
    }
    script, overlay = HERE / "image/assemble-root", HERE / "image/root"

    def assemble(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as own:
            for name, content in added.items():
                path = Path(own, "etc", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            run("fakeroot", script, base, deb, folder / "root.img", kernel_files, overlay, own)

    stages = [base.parent.name, kernel_files.name, deb.parent.name]
    recipe = [script, overlay, Path(__file__)]
    return stage("root", [*stages, *recipe, repr(added)], assemble) / "root.img"


def write_disk(board: Board, root: Path, target: Path) -> None:
    """A whole card: boot partition, system A, an empty system B, and empty data."""
    with tempfile.TemporaryDirectory(dir=target.parent) as temporary:
        work = Path(temporary).resolve()
        (work / "root.img").symlink_to(root)
        _write_boot_partition(board, work)
        state = ("mkenvimage", "-p", "0", "-s", str(BOOT_STATE_BYTES), "-o", work / "state.bin")
        run(*state, "-", stdin=FIRST_BOOT_STATE)
        # The default for a small file system would stay when it grows: 1 KiB blocks, many inodes.
        data = ("mke2fs", "-q", "-t", "ext4", "-T", "default", "-L", "eyesup-data", "-m", "1")
        run(*data, "-E", "root_owner=0:0", work / "data.img", DATA_SIZE)
        (work / "empty").mkdir()
        run(
            *("genimage", "--config", HERE / "image/disk.cfg", "--inputpath", work),
            *("--outputpath", work, "--rootpath", work / "empty", "--tmppath", work / "tmp"),
        )
        (work / "disk.img").replace(target)


def write_update(root: Path, keys: Keys, target: Path) -> None:
    """A signed RAUC bundle that suits every board of this owner."""
    if not keys.update_private.is_file():
        raise InputError(f"{keys.update_private}: no such file, and an update is signed with it")
    with tempfile.TemporaryDirectory(dir=target.parent) as temporary:
        content, bundle = Path(temporary, "content"), Path(temporary, "update.raucb")
        content.mkdir()
        shutil.copy(root, content / "root.img")
        (content / "manifest.raucm").write_text(
            f"[update]\ncompatible=eyesup-arm64\nversion={revision()}\n"
            "[bundle]\nformat=verity\n"
            "[image.system]\nfilename=root.img\n"
        )
        run(
            *("rauc", "bundle", "--cert", keys.update_certificate, "--key", keys.update_private),
            *("--mksquashfs-args=-comp zstd -Xcompression-level 3", content, bundle),
        )
        bundle.replace(target)


def _write_boot_partition(board: Board, work: Path) -> None:
    files = work / "boot"
    files.mkdir()
    board.add_boot_files(files)
    script = (HERE / "image/boot.cmd").read_text()
    (work / "boot.cmd").write_text(script.replace("@BOARD_ARGUMENTS@", board.kernel_arguments))
    compile_script = ("mkimage", "-A", "arm64", "-T", "script", "-C", "none")
    run(*compile_script, "-d", work / "boot.cmd", files / "boot.scr")
    run("mkfs.vfat", "-n", "EYESUP", "-C", work / "boot.vfat", str(BOOT_SIZE_KIB))
    run("mcopy", "-i", work / "boot.vfat", *sorted(files.iterdir()), "::")
