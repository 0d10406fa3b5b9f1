"""The `[upload]` table of a config. docs/bundles.md describes each key."""

from dataclasses import dataclass

from cython_core.limits import require_within
from firmware_bridge.canbus.plan import EXTENDED

MOST_BLOCK_FRAMES = 96


@dataclass(frozen=True)
class UploadSettings:
    """The ids have no default: on a car's bus any id may already belong to another unit.

    `block_frames` is how many frames the tester may send in one tick.
    """

    request_id: int
    response_id: int
    bus: str | None = None
    extended: bool = False
    block_frames: int = 32

    def __post_init__(self) -> None:
        highest = 0x1FFF_FFFF if self.extended else 0x7FF
        for name, value in (("request_id", self.request_id), ("response_id", self.response_id)):
            if not 0 <= value <= highest:
                raise ValueError(f"{name} is {value:#x}, but must be from 0 to {highest:#x}")
        if self.request_id == self.response_id:
            raise ValueError("request_id and response_id must differ")
        require_within(self, 1, MOST_BLOCK_FRAMES, "block_frames")

    @property
    def ids(self) -> tuple[int, int]:
        return self.request_id, self.response_id

    @property
    def request_key(self) -> int:
        return self.request_id | (EXTENDED if self.extended else 0)

    @property
    def response_key(self) -> int:
        return self.response_id | (EXTENDED if self.extended else 0)
