"""The owner's Ed25519 keys, as PEM files. A board holds only the public one."""

import hashlib
import os
import sys
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from firmware_bridge.errors import InputError
from firmware_bridge.files import atomic_write, read_bounded

PRIVATE_NAME, PUBLIC_NAME = "private.pem", "public.pem"
PASSPHRASE_VARIABLE = "EYESUP_PASSPHRASE"
_SIZE_LIMIT_BYTES = 65_536


def write_keys(folder: Path, passphrase: bytes | None = None) -> Ed25519PrivateKey:
    """A new pair. An existing key is never replaced, since boards may trust no other."""
    for path in (folder / PRIVATE_NAME, folder / PUBLIC_NAME):
        if os.path.lexists(path):
            raise InputError(f"{path}: exists, and boards may rely on it; choose another folder")
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder for the two keys")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    encryption = (
        serialization.BestAvailableEncryption(passphrase)
        if passphrase
        else serialization.NoEncryption()
    )
    with atomic_write(folder / PRIVATE_NAME, permissions=0o600) as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption))
    with atomic_write(folder / PUBLIC_NAME) as file:
        layout = serialization.PublicFormat.SubjectPublicKeyInfo
        file.write(key.public_key().public_bytes(pem, layout))
    return key


def private_key_path(source: Path) -> Path:
    return source / PRIVATE_NAME if source.is_dir() else source


def load_private_key(source: Path) -> Ed25519PrivateKey:
    """From a folder that `keygen` made, or from the file itself."""
    path = private_key_path(source)
    pem = read_bounded(path, _SIZE_LIMIT_BYTES)
    passphrase = ask_passphrase(path) if b"ENCRYPTED PRIVATE KEY" in pem else None
    try:
        key = serialization.load_pem_private_key(pem, passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        doubt = "the passphrase is wrong, or it is " if passphrase else ""
        raise InputError(f"{path}: {doubt}not an Ed25519 private key, as `eyesup keygen` makes")
    return key


def load_public_key(source: Path) -> Ed25519PublicKey:
    path = source / PUBLIC_NAME if source.is_dir() else source
    pem = read_bounded(path, _SIZE_LIMIT_BYTES)
    if b"PRIVATE KEY" in pem:
        raise InputError(f"{path}: is a private key, which must stay off the board")
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path}: not an Ed25519 public key, as `eyesup keygen` makes")
    return key


def ask_passphrase(path: Path) -> bytes:
    passphrase = os.environ.get(PASSPHRASE_VARIABLE)
    if not passphrase and sys.stdin is not None and sys.stdin.isatty():
        import getpass

        passphrase = getpass.getpass(f"Passphrase for {path}: ")
    if not passphrase:
        raise InputError(f"{path}: needs a passphrase; type it, or set {PASSPHRASE_VARIABLE}")
    return os.fsencode(passphrase)


def fingerprint(raw_public_key: bytes) -> str:
    """Enough for a person to tell keys apart."""
    return hashlib.sha256(raw_public_key).hexdigest()[:16]


def is_signed_by(key: Ed25519PublicKey, signature: bytes, message: bytes) -> bool:
    try:
        key.verify(signature, message)
    except InvalidSignature:
        return False
    return True
