"""What a check says."""

from typing import Literal, NamedTuple

Level = Literal["problem", "note", "ok"]

FLIP = "negate its scale and offset in the vehicle file"


class Finding(NamedTuple):
    """`signals` are those that it is about; for a problem, those that may be at fault."""

    level: Level
    check: str
    signals: tuple[str, ...]
    text: str
