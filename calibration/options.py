"""What can be chosen of a calibration."""

from dataclasses import dataclass
from typing import Literal

from edge.monitor import Policy
from firmware_bridge.errors import InputError, suggest

METHODS = ("exact", "srmce", "srmcl", "sropt", "stropt", "phatak", "golub")
# A snippet's own solve grows with the square of its length, and STRopt's much faster.
LONGEST_HORIZON_S = 60.0
LONGEST_STROPT_S = 8.0


@dataclass(frozen=True)
class Options:
    """docs/calibration.md describes each one, under the option of the same name."""

    method: str = "exact"
    snippet_s: float | None = None
    as_given: bool = False
    horizon: Literal["receding", "snippet"] = "receding"
    fixed_sensing: bool = False
    drop_attentive_s: float | None = None
    warning_rate: float | Literal["timer"] | None = None
    policy: Policy = Policy.DEFAULT
    driver_side: Literal["left", "right"] = "left"
    evaluate: bool = False
    jobs: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"--method {self.method}: {suggest(self.method, METHODS)}")
        limits = {
            "--snippet": (self.snippet_s, 0.2, self.longest_snippet_s),
            "--drop-attentive": (self.drop_attentive_s, 1, 3600),
            "--warning-rate": (self.warning_rate, 0.01, 3600),
            "--jobs": (self.jobs, 1, 1024),
        }
        for option, (value, least, most) in limits.items():
            if isinstance(value, int | float) and not least <= value <= most:
                raise InputError(f"{option} is {value:g}, but must be from {least:g} to {most:g}")
        if self.as_given and (self.drop_attentive_s or self.warning_rate):
            raise InputError("--as-given fits only the rewards, and to whole snippets")
        if self.policy not in (Policy.DEFAULT, Policy.AGB):
            raise InputError("--policy must be default or agb: no other has a warning index")

    @property
    def receding(self) -> bool:
        return self.horizon == "receding" and not self.as_given and self.method != "stropt"

    @property
    def fits_sensing(self) -> bool:
        return not (self.as_given or self.fixed_sensing)

    @property
    def longest_snippet_s(self) -> float:
        if self.method == "stropt":
            return LONGEST_STROPT_S
        return 3600.0 if self.receding else LONGEST_HORIZON_S

    @property
    def usual_snippet_s(self) -> float:
        return 2.0 if self.method == "stropt" else 30.0 if self.receding else 5.0
