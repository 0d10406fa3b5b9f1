"""Keys, packing, and what a board refuses."""

import random
import stat
import tracemalloc
import zlib
from collections import Counter
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import msgpack
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from edge.bundles import keys
from edge.bundles.bundle import seal, sign_body, signed_body, unseal
from edge.bundles.store import Store
from edge.profile import load_profile, save_profile
from firmware_bridge.canbus.plan import plan_to_bytes
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from tests.bundles.lab import digest, unsigned
from tests.service.car import PLAN, ZONE_RULE

SAMPLES = Path(__file__).with_name("samples")
KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))


@cache
def packed_body():
    return zlib.decompress(signed_body(seal(unsigned(), KEY), None))


def body_table():
    return msgpack.unpackb(packed_body())


def signed(table, key=KEY):
    return sign_body(zlib.compress(msgpack.packb(table)), key)


@pytest.fixture
def pack(eyesup, lab):
    (lab.folder / "car.plan").write_bytes(plan_to_bytes(PLAN))
    return "pack", "--vehicle", lab.folder / "car.plan", "--key", lab.keys


def test_keygen_keeps_the_private_key_private_and_never_replaces_it(eyesup, tmp_path):
    eyesup("keygen", tmp_path / "keys")
    private = tmp_path / "keys/private.pem"
    before = private.read_bytes()
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert keys.load_private_key(private).public_key() == keys.load_public_key(private.parent)
    assert "exists" in eyesup.refusal("keygen", tmp_path / "keys")
    assert private.read_bytes() == before


def test_an_encrypted_key_needs_its_passphrase(eyesup, pack, lab, monkeypatch):
    monkeypatch.setenv(keys.PASSPHRASE_VARIABLE, "correct horse")
    eyesup("keygen", lab.folder / "safe", "--encrypt")
    command = *pack, "--key", lab.folder / "safe", "-o", lab.folder / "out"
    eyesup(*command)
    monkeypatch.setenv(keys.PASSPHRASE_VARIABLE, "wrong")
    assert "passphrase is wrong" in eyesup.refusal(*command)


def test_a_board_is_never_given_the_private_key_or_no_key(eyesup, lab):
    command = "install", lab.pack(), "--store", lab.store.folder
    assert "off the board" in eyesup.refusal(*command, "--trust", lab.keys / "private.pem")
    assert "no default key" in eyesup.refusal(*command)
    assert "not an Ed25519 public key" in eyesup.refusal(*command, "--trust", lab.pack())
    assert not lab.store.folder.exists()


def test_pack_prints_the_thresholds_and_install_activates_that_bundle(eyesup, pack, lab):
    output = lab.folder / "car.bundle"
    packed = eyesup.json(*pack, "--profile", "test-track", "-o", output, "--note", "a\x1b[2Jb")
    assert packed["thresholds_s"] == eyesup.json("thresholds", "--profile", "test-track")
    assert packed["thresholds_s"]["130"] < packed["default_policy_s"]["130"] == 1
    assert eyesup.json("status", "--store", lab.store.folder)["active"] is None
    eyesup("install", output, *lab.options)
    shown = eyesup.json("status", "--store", lab.store.folder)
    assert shown["active"] == packed["digest"] == digest(output)
    assert shown["slots"]["active"]["provenance"]["note"] == "a [2Jb"
    opened = unseal(output.read_bytes(), lab.key.public_key())
    assert (opened.profile, opened.plan) == (load_profile("test-track"), PLAN)


def test_a_bundle_says_what_its_profile_was_fitted_to(eyesup, pack, lab):
    save_profile(load_profile(), lab.folder / "fitted.toml", "Fitted to\nthree drives.")
    eyesup(*pack, "--profile", lab.folder / "fitted.toml", "-o", lab.folder / "out")
    provenance = unseal((lab.folder / "out").read_bytes(), lab.key.public_key()).provenance
    assert provenance["profile"] == "fitted.toml"
    assert provenance["calibration"] == "Fitted to three drives."


def test_pack_replaces_only_a_bundle(eyesup, pack, lab):
    eyesup(*pack, "-o", lab.pack())
    before = (lab.keys / "private.pem").read_bytes()
    assert "is no bundle" in eyesup.refusal(*pack, "-o", lab.keys / "private.pem")
    assert (lab.keys / "private.pem").read_bytes() == before


def test_pack_refuses_a_profile_that_would_never_warn(eyesup, pack, lab):
    (lab.folder / "idle.toml").write_text("[reward]\noffset = 0\nlateral_speed = 0\noff_road = 5")
    output = lab.folder / "out"
    line = eyesup.refusal(*pack, "--profile", lab.folder / "idle.toml", "-o", output)
    assert "would warn never" in line
    assert not output.exists()


def test_the_first_format_still_installs_with_all_its_values(eyesup, tmp_path):
    bundle, trust = SAMPLES / "format-1.bundle", SAMPLES / "public.pem"
    eyesup("install", bundle, "--store", tmp_path, "--trust", trust)
    opened = unseal(bundle.read_bytes(), keys.load_public_key(trust))
    assert opened.plan == PLAN
    assert asdict(opened.profile.reward) == {
        **{"offset": -0.5, "lateral_speed": -8, "steering_angle": -11},
        **{"steering_rate": -200, "off_road": 0.07, "switch": -3.5},
    }
    assert opened.profile.displays["head-up"].offset == 4
    assert opened.provenance["note"] == "sample"
    assert Store(SAMPLES).slots().active.digest == digest(bundle)


def test_a_bundle_from_before_a_section_existed_installs(eyesup, lab):
    table = body_table()
    for section in ("gaze", "warning", "displays"):
        del table["profile"][section]
    (lab.folder / "old").write_bytes(signed(table, lab.key))
    assert eyesup.json("install", lab.folder / "old", *lab.options)["active"]


def with_wrong_probe(lab):
    test = unsigned().self_test
    probe = replace(test.probes[3], probability=test.probes[3].probability + 0.002)
    return lab.pack(self_test=replace(test, probes=(*test.probes, probe)))


def with_profile_value(lab, key, value):
    table = body_table()
    table["profile"][key] = value
    (lab.folder / "made").write_bytes(signed(table, lab.key))
    return lab.folder / "made"


def altered(lab):
    path = lab.pack()
    path.write_bytes(path.read_bytes()[:-4] + b"\0\1\2\3")
    return path


@pytest.mark.parametrize(
    ("refusal", "make"),
    [
        ("untrusted_signer", lambda lab: lab.pack(key=KEY)),
        ("bad_signature", altered),
        ("wrong_vehicle", lambda lab: lab.pack(plan=replace(PLAN, name="Another car"))),
        ("older_bundle", lambda lab: lab.pack(created_us=999_999)),
        ("implausible", lambda lab: lab.pack(plan=replace(PLAN, rules=(ZONE_RULE,)))),
        ("implausible", lambda lab: with_profile_value(lab, "steer_gain", -1.0)),
        ("self_test_failed", with_wrong_probe),
        ("self_test_failed", lambda lab: with_profile_value(lab, "warning", {"index": 0.5})),
    ],
)
def test_each_refusal_has_its_own_code_and_changes_nothing(eyesup, lab, refusal, make):
    lab.install(lab.pack())
    before = lab.snapshot()
    answer = eyesup.json("install", make(lab), *lab.options, exit_code=1)
    assert (answer["refused"], answer["code"]) == (refusal, Refusal[refusal.upper()])
    assert lab.snapshot() == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a bundle"),
        (b"steer_gain = 0.02\n", "not a bundle"),
        (b"\x91" * 100_000, "not a bundle"),
        (bytes(1_000_001), "larger than"),
        (msgpack.packb({"eyesup_bundle": 2}), "its format is 2"),
    ],
    ids=["empty", "text", "nested", "huge", "later"],
)
def test_what_is_no_bundle_is_bad_input(eyesup, lab, content, cause):
    (lab.folder / "file").write_bytes(content)
    assert cause in eyesup.refusal("install", lab.folder / "file", *lab.options)
    assert not lab.store.folder.exists()


def test_a_key_that_this_release_does_not_know_is_not_ignored(eyesup, lab):
    path = with_profile_value(lab, "telepathy", {"gain": 1})
    assert "a later release" in eyesup.refusal("install", path, *lab.options)


@pytest.mark.parametrize(
    "content",
    [
        sign_body(zlib.compress(bytes(30_000_000)), KEY),
        (b"\xdd" + (900_000).to_bytes(4)) * 1000 + bytes(900_000),
    ],
    ids=["compressed", "lists that promise more than there is"],
)
def test_unpacking_is_bounded(content):
    tracemalloc.start()
    try:
        with pytest.raises(RefusedError):
            unseal(content, KEY.public_key())
        assert tracemalloc.get_traced_memory()[1] < 15e6
    finally:
        tracemalloc.stop()


def corrupt(content, draw):
    at, size = draw.randrange(len(content)), draw.randint(1, 40)
    if draw.random() < 0.25:
        at %= 140  # The envelope, which no signature covers.
    return draw.choice(
        [
            content[:at] + bytes([content[at] ^ 1 << draw.randrange(8)]) + content[at + 1 :],
            content[:at] + draw.randbytes(size) + content[at + size :],
            content[:at] + draw.randbytes(size) + content[at:],
            content[:at] + content[at + size :],
            content[:at],
            content + draw.randbytes(size),
        ]
    )


def test_a_thousand_corruptions_all_leave_the_old_bundle(eyesup, lab):
    lab.install(lab.pack())
    before, new, draw = lab.snapshot(), lab.pack("thesis").read_bytes(), random.Random(1)
    installer, refusals = lab.installer(), Counter()
    while refusals.total() < 1000:
        if (damaged := corrupt(new, draw)) != new:
            with pytest.raises(RefusedError) as caught:
                installer.commit(installer.admit(damaged, True), True)
            refusals[caught.value.refusal] += 1
    assert set(refusals) == {Refusal.BAD_FORMAT, Refusal.BAD_SIGNATURE, Refusal.UNTRUSTED_SIGNER}
    assert lab.snapshot() == before
    assert installer.admit(new, False).digest not in lab.digests()


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.binary(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@given(st.randoms(use_true_random=False), VALUES)
def test_any_signed_body_opens_or_is_refused(draw, value):
    place = table = body_table()
    while True:
        key = draw.choice(list(place) if isinstance(place, dict) else range(len(place)))
        if not (isinstance(place[key], dict | list) and place[key]) or draw.random() < 0.3:
            break
        place = place[key]
    place[key] = value
    try:
        assert unseal(signed(table), KEY.public_key()).plan == PLAN
    except RefusedError as error:
        assert error.refusal in (Refusal.BAD_FORMAT, Refusal.IMPLAUSIBLE)  # noqa: PT017
