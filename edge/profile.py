"""Profiles: the calibrated parameters that the car runs."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from cython_core.gaze_model import GazeModel
from cython_core.limits import require_within
from cython_core.parameters import ModelParameters, SensorVariance
from cython_core.risk_model import RiskModel
from edge.supervisor.driving import require_fit_for_car
from edge.supervisor.model import Model, load_model
from firmware_bridge.errors import InputError, printable
from firmware_bridge.files import atomic_write
from firmware_bridge.settings import load_settings, to_table, to_toml

FORMAT_VERSION = 1
BUILT_IN = ("motorway", "test-track", "thesis")
DEFAULT = "motorway"


@dataclass(frozen=True)
class WarningSettings:
    """`index` is the share of model drivers who must have looked back before a warning."""

    index: float = 0.96

    def __post_init__(self) -> None:
        require_within(self, 0.01, 0.999999, "index")


@dataclass(frozen=True)
class Profile(ModelParameters):
    """`displays` holds the sensing off the road for each named display, where it was fitted."""

    warning: WarningSettings = WarningSettings()
    gaze: GazeModel = GazeModel()
    risk: RiskModel = RiskModel()
    displays: dict[str, SensorVariance] = field(default_factory=dict, hash=False)
    supervisor: Model | None = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.supervisor:
            require_fit_for_car(self.supervisor)


def load_profile(source: str | Path | None = None, supervisor: Path | None = None) -> Profile:
    """A built-in profile by name, or a TOML file. What a file leaves out is `motorway`'s.

    `supervisor` is a solved model's file, which becomes part of the profile.
    """
    if supervisor is not None:
        profile, model = load_profile(source), load_model(supervisor)
        try:
            return replace(profile, supervisor=model)
        except ValueError as error:
            raise InputError(f"{supervisor}: {error}") from None
    name = DEFAULT if source is None else str(source)
    if name.lower() in BUILT_IN:
        return _built_in(name.lower())
    if not Path(name).exists():
        raise InputError(f"{name}: no such file, nor a built-in profile ({', '.join(BUILT_IN)})")
    return load_settings(Profile, Path(name), version=FORMAT_VERSION, base=_built_in(DEFAULT))


def save_profile(profile: Profile, path: Path, comment: str = "") -> None:
    """Write every value, so that the file does not depend on a release's defaults."""
    heading = "".join(f"# {printable(line)}\n" for line in comment.splitlines())
    with atomic_write(path) as file:
        file.write((heading + to_toml({"format": FORMAT_VERSION, **to_table(profile)})).encode())


def profile_digest(profile: Profile) -> bytes:
    """SHA-256 of the values, whatever the file's layout and however a number was spelled."""
    as_floats = json.loads(json.dumps(to_table(profile)), parse_int=float)
    return hashlib.sha256(json.dumps(as_floats, sort_keys=True).encode()).digest()


@cache
def _built_in(name: str) -> Profile:
    return load_settings(Profile, Path(__file__).with_name("profiles") / f"{name}.toml")
