"""The bundle file: a msgpack envelope round a compressed, signed msgpack body.

Nothing in the body is unpacked before its signature has been checked.
"""

import hashlib
import zlib
from dataclasses import dataclass
from typing import Any

import msgpack
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from cython_core.limits import require_within
from edge.bundles.keys import fingerprint, is_signed_by
from edge.bundles.limits import FILE_LIMIT_BYTES, LATEST_US, UNPACKED_LIMIT_BYTES
from edge.bundles.selftest import SelfTest
from edge.profile import Profile, load_profile
from firmware_bridge.canbus.plan import Plan, plan_from_bytes, plan_to_bytes
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.errors import InputError
from firmware_bridge.settings import from_table, to_table

FORMAT_VERSION = 1
MARK = "eyesup_bundle"
_PURPOSE = b"eyesup bundle %d\0"


@dataclass(frozen=True)
class Bundle:
    """`created_us` is Unix time by the lab's clock, and says which of two bundles is older."""

    profile: Profile
    plan: Plan
    created_us: int
    provenance: dict[str, str]
    self_test: SelfTest


@dataclass(frozen=True)
class _Body:
    created_us: int
    provenance: dict[str, str]
    profile: Any
    plan: bytes
    self_test: SelfTest

    def __post_init__(self) -> None:
        require_within(self, 0, LATEST_US, "created_us")


def bundle_digest(content: bytes) -> str:
    """What `sha256sum` prints for the file."""
    return hashlib.sha256(content).hexdigest()


def seal(bundle: Bundle, key: Ed25519PrivateKey) -> bytes:
    plan = plan_to_bytes(bundle.plan)
    body = _Body(bundle.created_us, bundle.provenance, bundle.profile, plan, bundle.self_test)
    return sign_body(zlib.compress(msgpack.packb(to_table(body)), 9), key)


def sign_body(body: bytes, key: Ed25519PrivateKey) -> bytes:
    signature = key.sign(_PURPOSE % FORMAT_VERSION + body)
    return _envelope(FORMAT_VERSION, key.public_key().public_bytes_raw(), signature, body)


def unseal(content: bytes, trusted: Ed25519PublicKey) -> Bundle:
    """Raises RefusedError unless the bundle is whole, the owner's, and within every range."""
    table = _unpack(_inflate(signed_body(content, trusted)))
    try:
        body = from_table(_Body, table, "the bundle")
        plan = plan_from_bytes(body.plan, "the bundle's plan")
    except InputError as error:
        raise RefusedError(Refusal.BAD_FORMAT, str(error)) from None
    try:
        # Sections that the profile has gained since the bundle was made take their defaults.
        profile = from_table(Profile, body.profile, "the bundle's profile", base=load_profile())
    except InputError as error:
        unknown = ": unknown key;" in str(error)
        hint = " (a later release may have packed it)" if unknown else ""
        refusal = Refusal.BAD_FORMAT if unknown else Refusal.IMPLAUSIBLE
        raise RefusedError(refusal, f"{error}{hint}") from None
    return Bundle(profile, plan, body.created_us, body.provenance, body.self_test)


def signed_body(content: bytes, trusted: Ed25519PublicKey | None) -> bytes:
    """With no `trusted` key this shows only that the file is whole, not whose it is."""
    if len(content) > FILE_LIMIT_BYTES:
        raise RefusedError(Refusal.TOO_LARGE, f"larger than {FILE_LIMIT_BYTES:,} bytes")
    envelope = _unpack(content)
    version = envelope.get(MARK)
    if type(version) is int and version > FORMAT_VERSION:
        reason = f"its format is {version}; this release reads up to {FORMAT_VERSION}"
        raise RefusedError(Refusal.BAD_FORMAT, reason)
    signer, signature, body = (envelope.get(name) for name in ("signer", "signature", "body"))
    # One spelling only, so that a signed bundle has one digest.
    if not (
        isinstance(signer, bytes)
        and isinstance(signature, bytes)
        and isinstance(body, bytes)
        and len(signer) == 32
        and content == _envelope(FORMAT_VERSION, signer, signature, body)
    ):
        raise _not_a_bundle()
    if trusted is not None and signer != (own := trusted.public_bytes_raw()):
        reason = f"signed by key {fingerprint(signer)}, but the board trusts {fingerprint(own)}"
        raise RefusedError(Refusal.UNTRUSTED_SIGNER, reason)
    key = Ed25519PublicKey.from_public_bytes(signer)
    if not is_signed_by(key, signature, _PURPOSE % FORMAT_VERSION + body):
        raise RefusedError(Refusal.BAD_SIGNATURE, "damaged or altered since it was signed")
    return body


def _envelope(version: int, signer: bytes, signature: bytes, body: bytes) -> bytes:
    parts = {MARK: version, "signer": signer, "signature": signature, "body": body}
    return bytes(msgpack.packb(parts))


def _inflate(body: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        unpacked = inflater.decompress(body, UNPACKED_LIMIT_BYTES + 1)
    except zlib.error:
        raise _not_a_bundle() from None
    if len(unpacked) > UNPACKED_LIMIT_BYTES:
        raise RefusedError(Refusal.TOO_LARGE, f"unpacks to over {UNPACKED_LIMIT_BYTES:,} bytes")
    if not inflater.eof:
        raise _not_a_bundle()
    return unpacked


def _unpack(packed: bytes) -> dict[str, Any]:
    """Lists are sized before they are read, so a first pass makes sure that their items exist."""
    try:
        scout = msgpack.Unpacker(max_buffer_size=UNPACKED_LIMIT_BYTES)
        scout.feed(packed)
        scout.skip()
        table = msgpack.unpackb(packed)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise _not_a_bundle() from None
    if not isinstance(table, dict):
        raise _not_a_bundle()
    return table


def _not_a_bundle() -> RefusedError:
    return RefusedError(Refusal.BAD_FORMAT, "not a bundle, or cut short or damaged")
