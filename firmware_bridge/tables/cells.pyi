from collections.abc import Callable, Container
from enum import IntEnum
from typing import Self, final

TIME_MARK: int
LATEST_S: float

class Column(IntEnum):
    TIME = -1
    CLIP = -2
    IGNORED = -3
    UNNAMED = -4

class CellError(ValueError): ...

@final
class RowParser:
    def __new__(
        cls,
        columns: list[int],
        worded: Container[int],
        separator: str,
        line: int,
        interpret: Callable[[int, str], float | None],
    ) -> Self: ...
    @property
    def line(self) -> int: ...
    @property
    def clip(self) -> str: ...
    def parse(self, text: bytes, offset: int, out: bytearray) -> tuple[int, int]: ...
