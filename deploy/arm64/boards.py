"""What differs between boards: the boot partition, and nothing else."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template

from deploy.arm64 import kernel
from deploy.arm64.stages import HERE, run

# Controller and crystal. The MCP251xFD's SPI clock must stay under 0.85 of half its crystal's.
CAN_HATS_MHZ = {"mcp2515": (8, 12, 16), "mcp251xfd": (20, 40)}
SPI_HZ = 8_000_000


@dataclass(frozen=True)
class Board:
    name: str
    kernel_arguments: str = ""
    add_boot_files: Callable[[Path], None] = lambda folder: None


def _add_rpi4_files(folder: Path) -> None:
    source = kernel.boot_packages()
    tree = source / f"usr/lib/linux-image-{kernel.release()}/broadcom/bcm2711-rpi-4-b.dtb"
    firmware = source / "usr/lib/raspi-firmware"
    loader = source / "usr/lib/u-boot/rpi_4/u-boot.bin"
    for path in (firmware / "start4.elf", firmware / "fixup4.dat", loader, tree):
        shutil.copy(path, folder)
    shutil.copy(HERE / "rpi4/config.txt", folder)
    shutil.copy(source / "usr/share/doc/raspi-firmware/copyright", folder / "firmware-licence.txt")

    plain = run("dtc", "--quiet", "--in-format=dtb", "--out-format=dts", tree)
    hat = Template((HERE / "rpi4/can-hat.dts").read_text())
    for controller, crystals_mhz in CAN_HATS_MHZ.items():
        for mhz in crystals_mhz:
            nodes = hat.substitute(controller=controller, crystal_hz=mhz * 10**6, spi_hz=SPI_HZ)
            target = folder / f"{controller}-{mhz}mhz.dtb"
            run("dtc", "--quiet", "--out-format=dtb", "--out", target, stdin=plain + nodes)


BOARDS = {
    board.name: board
    for board in (
        # The host reaches the emulated board's CAN through a serial adapter on its first port.
        Board("qemu", kernel_arguments="systemd.wants=eyesup-slcan@ttyS0.service"),
        Board("rpi4", add_boot_files=_add_rpi4_files),
    )
}
