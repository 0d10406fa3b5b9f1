"""Debian's PREEMPT_RT kernel, its modules and a small initramfs, as files for the root."""

import shutil
import tempfile
from pathlib import Path

from deploy.arm64 import debian
from deploy.arm64.stages import HERE, run, stage

# What every board needs to read its card and to have a watchdog from the first second.
EARLY_MODULES = (
    *("crc32c_generic", "ext4"),
    *("virtio_pci", "virtio_blk", "i6300esb"),
    *("fixed", "gpio-regulator", "sdhci-iproc", "bcm2835_wdt"),
)
# No board in a car needs these. A module that a kept one depends on stays.
UNWANTED_MODULES = (
    *("drivers/gpu", "drivers/media", "drivers/scsi", "drivers/infiniband", "drivers/iio"),
    *("drivers/ata", "drivers/target", "drivers/nvme", "drivers/bluetooth", "drivers/usb/gadget"),
    *("drivers/net/wireless", "drivers/net/ethernet", "drivers/net/dsa", "drivers/staging"),
    *("fs", "net", "sound/pci", "sound/soc"),
)
WANTED_MODULES = (
    *("drivers/net/ethernet/broadcom/genet", "net/can", "fs/ext4", "fs/squashfs", "fs/autofs"),
    *("fs/fat", "fs/nls", "drivers/staging/vc04_services/bcm2835-audio"),
)


def boot_packages() -> Path:
    """Unpacked, never installed: Debian's own initramfs takes many minutes under emulation."""
    packages = ["linux-image-rt-arm64", "busybox-static", "u-boot-qemu", "u-boot-rpi"]
    return debian.unpacked("boot-packages", [*packages, "raspi-firmware"])


def release() -> str:
    return next((boot_packages() / "lib/modules").iterdir()).name


def kernel_files() -> Path:
    source, init = boot_packages(), HERE / "image/init"

    def collect(folder: Path) -> None:
        run("depmod", "--basedir", source, release())
        _copy_modules(source / "lib/modules" / release(), folder / "usr/lib/modules" / release())
        run("depmod", "--basedir", folder / "usr", release())
        (folder / "boot").mkdir()
        shutil.copy(source / f"boot/vmlinuz-{release()}", folder / "boot/Image")
        write_initramfs(folder / "boot/initrd", {"init": init}, EARLY_MODULES)

    return stage("kernel", [source.name, init, Path(__file__)], collect)


def write_initramfs(target: Path, files: dict[str, Path], modules: tuple[str, ...]) -> None:
    """BusyBox, `files`, and `modules` with those they need, listed in /modules/order."""
    source = boot_packages()
    lookup = ("modprobe", "--dirname", source, "--set-version", release(), "--config", "/dev/null")
    lines = run(*lookup, "--all", "--show-depends", *modules).splitlines()
    needed = dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod"))
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for name in ("bin", "dev", "proc", "modules", "system"):
            (root / name).mkdir()
        for name, path in {**files, "bin/busybox": source / "bin/busybox"}.items():
            shutil.copy(path, root / name)
        for module in needed:
            shutil.copy(module, root / "modules")
        (root / "modules/order").write_text("".join(f"{module.name}\n" for module in needed))
        names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
        archive = ("cpio", "--quiet", "--create", "--format=newc", "--owner=0:0")
        run(*archive, "--file", target, cwd=root, stdin=names)


def _copy_modules(source: Path, target: Path) -> None:
    def within(module: str, folders: tuple[str, ...]) -> bool:
        return module.startswith(tuple(f"kernel/{folder}/" for folder in folders))

    kept = {path.name for path in source.glob("modules.*")}
    for line in (source / "modules.dep").read_text().splitlines():
        module, _, dependencies = line.partition(":")
        if within(module, WANTED_MODULES) or not within(module, UNWANTED_MODULES):
            kept.update([module, *dependencies.split()])
    for name in kept:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, target / name)
