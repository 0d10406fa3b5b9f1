"""The `qemu` board: its card, power switch, two serial lines and SSH. It reaches no network."""

import os
import re
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from deploy.arm64 import kernel
from deploy.arm64.keys import Keys
from deploy.arm64.stages import run

CARD_BYTES = 2 << 30
PATIENCE_S = 600
MACHINE = (
    *("qemu-system-aarch64", "-machine", "virt,acpi=off", "-cpu", "cortex-a72", "-m", "1024"),
    *("-nodefaults", "-display", "none"),
)


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = PATIENCE_S) -> None:
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"waited {timeout_s:.0f} s for {what}")
        time.sleep(0.5)


class EmulatedBoard:
    """Runs a copy of `image` in `folder`.

    `can` is the far end of the board's slcan0 and `tracker` that of its /dev/ttyS1. Its can0 and
    can1 are two emulated Kvaser controllers that share a bus.
    """

    def __init__(self, image: Path, keys: Keys, folder: Path) -> None:
        self.keys, self.folder = keys, folder
        self.card, self.console = folder / "card.img", folder / "console.log"
        self.can, self.tracker = folder / "can", folder / "tracker"
        self._process: subprocess.Popen[bytes] | None = None
        self._tracker_descriptor = -1
        # Not in `folder`, whose name may be too long for a socket's.
        self._sockets = tempfile.TemporaryDirectory()
        run("cp", "--sparse=always", image, self.card)
        os.truncate(self.card, CARD_BYTES)

    def power_on(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._write_ssh_config(port)
        loader = kernel.boot_packages() / "usr/lib/u-boot/qemu_arm64/u-boot.bin"
        log = self.folder / "qemu.log"
        command: list[str | Path] = [
            *(*MACHINE, "-smp", "2", "-bios", loader, "-device", "i6300esb"),
            *("-chardev", "file,id=console,path=console.log,append=on"),
            *("-serial", "chardev:console"),
            *("-drive", "file=card.img,format=raw,if=virtio"),
            *("-netdev", f"user,id=cable,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
            *("-device", "virtio-net-pci,netdev=cable,romfile="),
            *("-chardev", "pty,id=can", "-device", "pci-serial,chardev=can"),
            *("-chardev", "pty,id=tracker", "-device", "pci-serial,chardev=tracker"),
            *("-object", "can-bus,id=bus", *("-device", "kvaser_pci,canbus=bus") * 2),
        ]
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        wait_until(lambda: self._running() and "label tracker" in log.read_text(), "QEMU")
        for terminal, name in re.findall(r"redirected to (\S+) \(label (\w+)\)", log.read_text()):
            (self.folder / name).unlink(missing_ok=True)
            (self.folder / name).symlink_to(terminal)
        # QEMU takes up to a second to notice that a terminal was opened, so this one stays open.
        self._tracker_descriptor = os.open(self.tracker, os.O_RDWR | os.O_NOCTTY)

    def cut_power(self) -> None:
        """Whatever the board has not yet written to its card is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
        if self._tracker_descriptor >= 0:
            os.close(self._tracker_descriptor)
            self._tracker_descriptor = -1

    def attempt(self, command: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        self._running()
        return subprocess.run(
            [*self.ssh_command(), command], input=stdin, capture_output=True, timeout=PATIENCE_S
        )

    def ssh(self, command: str, stdin: bytes = b"") -> str:
        done = self.attempt(command, stdin)
        if done.returncode:
            raise RuntimeError(f"`{command}` failed: {(done.stdout + done.stderr).decode()}")
        return done.stdout.decode().strip()

    def put(self, source: Path, target: str) -> None:
        self.ssh(f"cat > {shlex.quote(target)} && sync", source.read_bytes())

    def wait_for(self, command: str) -> None:
        """Until the board answers and the command succeeds."""
        wait_until(lambda: self.attempt(command).returncode == 0, f"`{command}`")

    def ssh_command(self) -> list[str]:
        return ["ssh", "-F", str(self.folder / "ssh_config"), "board"]

    def _running(self) -> bool:
        if self._process is None or self._process.poll() is not None:
            raise RuntimeError(f"the board is off: {(self.folder / 'qemu.log').read_text()}")
        return True

    def _write_ssh_config(self, port: int) -> None:
        # The host key is learnt once, so a board that forgot its own would be refused.
        (self.folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {port}\nUser eyesup\nHostKeyAlias board\n"
            f'IdentityFile "{self.keys.ssh_private}"\nIdentitiesOnly yes\nIdentityAgent none\n'
            f'UserKnownHostsFile "{self.folder / "known_hosts"}"\n'
            "StrictHostKeyChecking accept-new\nBatchMode yes\nLogLevel ERROR\n"
            "ConnectTimeout 30\nServerAliveInterval 10\n"
            # Each new login costs the emulated CPU seconds, so commands share one.
            f"ControlMaster auto\nControlPersist 60\nControlPath {self._sockets.name}/{port}\n"
        )
