"""The owner's key folder. Only its public halves ever reach an image."""

import sys
from dataclasses import dataclass
from pathlib import Path

from deploy.arm64.stages import BuildError, run
from edge.bundles.keys import PUBLIC_NAME, load_public_key
from firmware_bridge.errors import InputError
from firmware_bridge.files import read_bounded

KEY_LIMIT_BYTES = 1 << 16
CERTIFICATE_DAYS = 30 * 365


@dataclass(frozen=True)
class Keys:
    folder: Path

    @property
    def bundle_public(self) -> Path:
        return self.folder / PUBLIC_NAME

    @property
    def ssh_private(self) -> Path:
        return self.folder / "ssh-key"

    @property
    def ssh_authorized(self) -> Path:
        return self.folder / "authorized_keys"

    # RAUC signs with X.509 and CMS, for which Debian 12's OpenSSL cannot use the Ed25519 key.
    @property
    def update_private(self) -> Path:
        return self.folder / "update-key.pem"

    @property
    def update_certificate(self) -> Path:
        return self.folder / "update-certificate.pem"


def open_keys(folder: Path) -> Keys:
    """Check a folder made by `eyesup keygen`, and add the SSH and update keys that it lacks."""
    keys = Keys(folder.expanduser().resolve())
    if not keys.bundle_public.is_file():
        raise InputError(f"{keys.bundle_public}: no such file; `eyesup keygen {folder}` makes it")
    load_public_key(keys.bundle_public)
    if not keys.ssh_authorized.exists():
        _add_ssh_key(keys)
    if not keys.update_certificate.exists():
        _add_update_key(keys)
    _check(keys.ssh_authorized, "a list of SSH public keys", "ssh-keygen", "-l", "-f")
    _check(keys.update_certificate, "a certificate", "openssl", "x509", "-noout", "-in")
    return keys


def _check(path: Path, expected: str, *reader: str) -> None:
    if b"PRIVATE KEY" in read_bounded(path, KEY_LIMIT_BYTES):
        raise InputError(f"{path}: holds a private key, which must not go into an image")
    try:
        run(*reader, path)
    except BuildError:
        raise InputError(f"{path}: not {expected}") from None


def _add_ssh_key(keys: Keys) -> None:
    if not keys.ssh_private.exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "eyesup", "-f", keys.ssh_private)
        print(f"made the SSH key {keys.ssh_private}", file=sys.stderr)
    keys.ssh_authorized.write_text(run("ssh-keygen", "-y", "-f", keys.ssh_private))


def _add_update_key(keys: Keys) -> None:
    if keys.update_private.exists():
        raise InputError(
            f"{keys.update_certificate}: missing beside its key; boards that have it accept no "
            "other, so restore it (each has a copy in /etc/rauc)"
        )
    run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-noenc", "-subj", "/CN=eyesup system updates", "-days", str(CERTIFICATE_DAYS)),
        *("-keyout", keys.update_private, "-out", keys.update_certificate),
    )
    print(f"made the update key {keys.update_private}; keep a copy of it", file=sys.stderr)
