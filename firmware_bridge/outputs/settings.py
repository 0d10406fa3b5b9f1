"""The `[outputs]` tables of a config. docs/service.md describes each key."""

from dataclasses import dataclass
from pathlib import Path

from cython_core.limits import require_within
from firmware_bridge.outputs.status import FRAME_COUNT


@dataclass(frozen=True)
class StatusSettings:
    """`id` has no default: on a car's bus any id may already mean a command."""

    id: int
    bus: str | None = None
    extended: bool = False

    def __post_init__(self) -> None:
        highest = (1 << (29 if self.extended else 11)) - FRAME_COUNT
        if not 0 <= self.id <= highest:
            raise ValueError(f"id is {self.id:#x}, but must be from 0 to {highest:#x}")

    @property
    def ids(self) -> range:
        return range(self.id, self.id + FRAME_COUNT)


@dataclass(frozen=True)
class SoundSettings:
    device: str = "default"
    volume: float = 0.8

    def __post_init__(self) -> None:
        require_within(self, 0.05, 1, "volume")


@dataclass(frozen=True)
class GpioSettings:
    """Lamps and buzzer are line numbers on the chip."""

    chip: Path = Path("/dev/gpiochip0")
    lamp: int | None = None
    buzzer: int | None = None
    fault_lamp: int | None = None
    active_low: bool = False

    def __post_init__(self) -> None:
        names = [key for key in ("lamp", "buzzer", "fault_lamp") if getattr(self, key) is not None]
        if not names:
            raise ValueError("give a line for lamp, buzzer or fault_lamp")
        require_within(self, 0, 65_535, *names)
        if len({getattr(self, name) for name in names}) < len(names):
            raise ValueError("lamp, buzzer and fault_lamp must be different lines")


@dataclass(frozen=True)
class OutputSettings:
    status: StatusSettings | None = None
    sound: SoundSettings | None = None
    gpio: GpioSettings | None = None
    bridge: bool = False

    @property
    def can_warn(self) -> bool:
        """Whether any output carries warnings. A fault lamp alone does not."""
        wired = self.gpio is not None and (self.gpio.lamp, self.gpio.buzzer) != (None, None)
        return bool(self.status or self.sound or self.bridge or wired)
