"""One check of a run, and how it can turn out."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum


class Outcome(Enum):
    """From worst to best. A run takes the worst outcome of its checks."""

    FAILED = "failed"
    INVALID = "invalid"
    NOT_RUN = "not run"
    PASSED = "passed"

    @classmethod
    def worst(cls, outcomes: Iterable["Outcome"]) -> "Outcome":
        return min(outcomes, key=list(cls).index)


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    detail: str

    @classmethod
    def that(cls, holds: object, name: str, detail: str) -> "Check":
        return cls(name, Outcome.PASSED if holds else Outcome.FAILED, detail)
