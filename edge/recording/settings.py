"""The `[recorder]` table of a config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cython_core.limits import require_within

MARKER_LIMIT_CHARACTERS = 500


@dataclass(frozen=True)
class RecorderSettings:
    """`limit_mb` bounds all the recordings in `folder` together."""

    folder: Path
    limit_mb: float = 2000.0
    when_full: Literal["stop", "delete_oldest"] = "stop"
    participant: int | str = ""
    condition: int | str = ""

    def __post_init__(self) -> None:
        require_within(self, 0.1, 10_000_000, "limit_mb")
        if max(len(str(self.participant)), len(str(self.condition))) > MARKER_LIMIT_CHARACTERS:
            raise ValueError(f"a marker may have at most {MARKER_LIMIT_CHARACTERS} characters")
