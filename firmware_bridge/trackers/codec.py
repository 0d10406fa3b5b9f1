"""What every tracker codec gives and takes."""

from typing import NamedTuple

from firmware_bridge.splitter import Splitter


class TrackerFrame(NamedTuple):
    """Left and up are positive. None: the tracker has no such output. NaN: it has lost track."""

    head_yaw_rad: float | None = None
    head_pitch_rad: float | None = None
    head_roll_rad: float | None = None
    head_quality: float | None = None
    gaze_yaw_rad: float | None = None
    gaze_pitch_rad: float | None = None
    gaze_quality: float | None = None
    eye_closure: float | None = None
    counter: int | None = None
    clock_ns: int | None = None


class Codec(Splitter):
    """A new tracker sets SYNC, and writes `take`, which appends to `frames`, and `encode`."""

    BAUD = 115_200
    COUNTER_MODULUS = 1 << 32
    # What a polled tracker must be sent for each frame.
    REQUEST = b""

    def __init__(self) -> None:
        super().__init__()
        self.frames: list[TrackerFrame] = []
        self.device_errors = 0

    def feed(self, data: bytes) -> list[TrackerFrame]:
        """The frames that `data` completes."""
        self.frames = []
        self.split(data)
        return self.frames

    def encode(self, frame: TrackerFrame) -> bytes:
        """What the tracker would send."""
        raise NotImplementedError
