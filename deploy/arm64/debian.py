"""Debian's arm64 packages, from the sources that the build machine's own apt uses."""

import os
from collections.abc import Sequence
from pathlib import Path

from deploy.arm64.stages import HERE, run, stage
from firmware_bridge.errors import InputError

SUITE = "bookworm"
PYTHON = "python3.11"
SUITES = (SUITE, f"{SUITE}-updates", f"{SUITE}-security")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

SYSTEM_PACKAGES = (
    *("systemd-sysv", "systemd-resolved", "udev", "dbus", "kmod", "e2fsprogs", "fdisk", "mount"),
    *("python3", "libstdc++6", "iproute2", "can-utils", "alsa-utils"),
    *("rauc", "rauc-service", "libubootenv-tool"),
    *("openssh-server", "sudo", "procps", "less", "nano"),
)
UNWANTED_FOLDERS = ("doc", "man", "info", "locale")


def unpacked(name: str, packages: Sequence[str]) -> Path:
    """The files of these packages and of their dependencies. Nothing of them is run."""
    return stage(
        name, [SUITE, *packages], lambda folder: _bootstrap(folder, packages, "--variant=extract")
    )


def sysroot() -> Path:
    """Python and its headers, to compile against and to run under qemu-user."""
    return unpacked("sysroot", ["python3", "libpython3-dev", "libstdc++6", "libc6-dev"])


def base_system() -> Path:
    """An archive of Debian as installed for the board, without kernel and without eyesup."""
    forget = HERE / "image/forget-build-machine"

    def install(folder: Path) -> None:
        _bootstrap(
            folder / "base.tar",
            SYSTEM_PACKAGES,
            "--variant=essential",
            *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in UNWANTED_FOLDERS),
            "--dpkgopt=path-include=/usr/share/doc/*/copyright",
            # As text: without root, the hook runs as a user who may not see into the checkout.
            f"--customize-hook={forget.read_text()}",
            wrapper=_arm64_execution(),
        )

    return stage("base", [SUITE, *SYSTEM_PACKAGES, forget], install) / "base.tar"


def package_sources() -> list[tuple[str, str]]:
    """The address and suite of each Debian 12 source that apt has read on this machine."""
    listing = run("apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)")
    rows = (line.partition(" ") for line in listing.splitlines())
    origins = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian").split()
    sources = sorted({(url, suite) for url, _, suite in rows if suite in SUITES and url in origins})
    if not sources:
        raise InputError(f"apt knows no Debian {SUITE} source; on Debian 12, run `apt-get update`")
    return sources


def _bootstrap(
    target: Path, packages: Sequence[str], *options: str, wrapper: Sequence[str | Path] = ()
) -> None:
    # The Raspberry Pi's boot firmware is in non-free-firmware.
    sources = "".join(
        f"deb [signed-by={KEYRING}] {url} {suite} main non-free-firmware\n"
        for url, suite in package_sources()
    )
    proxies = run("apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https")
    extracting = "--variant=extract" in options
    run(
        *wrapper,
        "mmdebstrap",
        "--arch=arm64",
        f"--include={','.join(packages)}",
        *(f"--aptopt={line}" for line in proxies.splitlines()),
        '--aptopt=Dir::Etc::netrc "/etc/apt/auth.conf"',
        '--aptopt=Dir::Etc::netrcparts "/etc/apt/auth.conf.d"',
        # Extracted files stay the user's own in this mode, so that the user can delete them.
        *(["--mode=chrootless"] if extracting and os.geteuid() else []),
        *options,
        SUITE,
        target,
        "-",
        stdin=sources,
    )


def _arm64_execution() -> list[str | Path]:
    """A command prefix under which arm64 programs start, where they do not already."""
    if Path("/proc/sys/fs/binfmt_misc/qemu-aarch64").exists():
        return []
    if os.geteuid():
        raise InputError("arm64 programs do not start here; `make board-tools`, or build as root")
    return ["unshare", "--mount", HERE / "image/with-binfmt"]
