"""The `[tracker]` table of a config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cython_core.limits import require_within
from firmware_bridge.errors import suggest
from firmware_bridge.trackers.codec import Codec
from firmware_bridge.trackers.hatire import Hatire
from firmware_bridge.trackers.omron import Omron
from firmware_bridge.trackers.smarteye import SmartEye

CODECS: dict[str, type[Codec]] = {"hatire": Hatire, "omron": Omron, "smarteye": SmartEye}

Axis = Literal["yaw", "pitch", "roll"]


@dataclass(frozen=True)
class TrackerSettings:
    """docs/trackers.md describes each key."""

    protocol: str
    serial: Path | None = None
    tcp: str | None = None
    udp: str | None = None
    baud: int | None = None
    start_command: str = ""
    bridge: bool = False
    yaw_axis: Axis = "yaw"
    pitch_axis: Axis = "pitch"
    yaw_sign: int = 1
    pitch_sign: int = 1
    yaw_offset_deg: float = 0.0
    pitch_offset_deg: float = 0.0
    gaze_yaw_offset_deg: float = 0.0
    gaze_pitch_offset_deg: float = 0.0

    def __post_init__(self) -> None:
        protocol = self.protocol.strip().lower()
        if protocol not in CODECS:
            raise ValueError(f"protocol {self.protocol!r} is unknown; {suggest(protocol, CODECS)}")
        object.__setattr__(self, "protocol", protocol)
        if [self.serial, self.tcp, self.udp].count(None) != 2:
            raise ValueError("give exactly one of serial, tcp and udp")
        if self.serial is None:
            split_address(self.place)
            if self.bridge or self.baud is not None:
                raise ValueError("bridge and baud go only with serial")
        if self.udp is not None and (self.start_command or CODECS[protocol].REQUEST):
            raise ValueError("udp only listens, but this tracker must be sent commands")
        if self.baud is not None:
            require_within(self, 300, 4_000_000, "baud")
        if len(self.start_command.encode()) > 64:
            raise ValueError("start_command is longer than 64 bytes")
        if self.yaw_axis == self.pitch_axis:
            raise ValueError(f"yaw_axis and pitch_axis are both {self.yaw_axis}")
        if {self.yaw_sign, self.pitch_sign} - {1, -1}:
            raise ValueError("yaw_sign and pitch_sign must each be 1 or -1")
        require_within(self, -360, 360, "yaw_offset_deg", "pitch_offset_deg")
        require_within(self, -360, 360, "gaze_yaw_offset_deg", "gaze_pitch_offset_deg")

    @property
    def place(self) -> str:
        """The device or network address."""
        return str(self.serial or self.tcp or self.udp)

    @property
    def tracker_baud(self) -> int:
        return self.baud or CODECS[self.protocol].BAUD


def split_address(address: str) -> tuple[str, int]:
    """Host and port. Neither has a default, so nothing listens where the config does not say."""
    host, _, port = address.strip().rpartition(":")
    if not (host.strip("[]") and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 65536):
        raise ValueError(f"{address!r:.60} is no address; write it as in 192.168.0.2:5001")
    return host.strip("[]"), int(port)
