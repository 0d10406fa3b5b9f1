"""The parts of the image build that need no cross-compiler."""

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from deploy.arm64 import stages
from deploy.arm64.__main__ import main
from deploy.arm64.keys import open_keys
from firmware_bridge.errors import InputError


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Runs a stage over the folder `source`, and gives how often it has been made."""
    monkeypatch.setattr(stages, "BUILD", tmp_path / "build")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/script").write_text("one")
    made = []

    def build(make=made.append):
        stages.stage("example", [tmp_path / "source"], make)
        return len(made)

    return build


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text("two"),
        lambda path: path.rename(path.with_name("other")),
        lambda path: path.chmod(0o755),
        lambda path: path.unlink(),
    ],
)
def test_a_stage_is_made_again_only_after_a_change(build, tmp_path, change):
    assert (build(), build()) == (1, 1)
    change(tmp_path / "source/script")
    assert build() == 2
    assert len(list(stages.BUILD.glob("example@*"))) == 1


def test_a_stage_that_failed_is_not_taken_as_made(build):
    with pytest.raises(stages.BuildError, match="half done"):
        build(lambda folder: stages.run("sh", "-c", "echo half done; exit 1", cwd=folder))
    assert build() == 1


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["image"], "there is no default key"),
        (["update", "--keys", "absent"], "`eyesup keygen absent` makes it"),
        (["image", "--board", "rpi"], "did you mean rpi4?"),
        (["flash", "--board", "rpi4"], "name the board and the card"),
    ],
)
def test_refusals(capsys, arguments, reason):
    assert main(arguments) == 2
    assert reason in capsys.readouterr().err


def test_a_public_key_that_the_service_could_not_use_is_refused(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1()).public_key()
    pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    (tmp_path / "public.pem").write_bytes(pem)
    with pytest.raises(InputError, match="not an Ed25519 public key"):
        open_keys(tmp_path)


def test_a_private_key_in_place_of_the_public_one_is_refused(eyesup, tmp_path):
    eyesup("keygen", tmp_path / "keys")
    (tmp_path / "keys/private.pem").replace(tmp_path / "keys/public.pem")
    with pytest.raises(InputError, match="is a private key"):
        open_keys(tmp_path / "keys")
