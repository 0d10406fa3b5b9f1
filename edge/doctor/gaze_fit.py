"""From a parked driver's looks at known targets to the tracker's axes, signs and zones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cython_core.gaze_model import GazeZones, Region
from edge.doctor.findings import FLIP
from firmware_bridge.trackers.codec import TrackerFrame

# Each target's frames: a row for each, with the fields of a TrackerFrame, and NaN for None.
Looks = Mapping[str, NDArray[np.float64]]

MIRRORS = ("left_mirror", "centre_mirror", "right_mirror")
_AXES = ("yaw", "pitch", "roll")
_LEAST_FRAMES = 4
_LEAST_QUALITY = 0.2
_CLEAR_TURN_DEG = 6.0
_MOST_DRIFT_DEG = 8.0
# The tick finds a road up to this far from zero by itself.
_LEARNABLE_DEG = 20.0
# The tick takes a head's turn to be this share of the gaze's.
_HEAD_SHARE = 0.75
# The road's region reaches this share of the way to the nearest target, but keeps a least size.
_REACH, _LEAST_SIDE_DEG, _LEAST_DOWN_DEG = 0.6, 12.0, 8.0
_HALF_WIDTH_DEG, _HALF_HEIGHT_DEG = 12.0, 8.0


class UnusableLooksError(Exception):
    """The message says what to do differently."""


@dataclass(frozen=True)
class GazeFit:
    """`tracker` holds keys of the config's table of that name. `targets_deg` are (yaw, pitch)."""

    tracker: dict[str, Any]
    zones: GazeZones
    driver_side: Literal["left", "right"]
    targets_deg: dict[str, tuple[float, float]]
    notes: list[str]

    def require_car_axes(self) -> None:
        """For gaze on CAN, whose axes and signs only the vehicle file can change."""
        for axis in ("yaw", "pitch"):
            if self.tracker[f"{axis}_axis"] != axis:
                raise UnusableLooksError("head_yaw and head_pitch are swapped in the vehicle file")
            if self.tracker[f"{axis}_sign"] < 0:
                raise UnusableLooksError(f"the {axis} of gaze and head has the wrong sign; {FLIP}")
        for key, offset_deg in self.tracker.items():
            if key.endswith("_offset_deg") and abs(offset_deg) > _LEARNABLE_DEG:
                name = key.removesuffix("_offset_deg")
                raise UnusableLooksError(
                    f"the road is far from zero; add {offset_deg:g} degrees to the offset of "
                    f"{name if '_' in name else 'head_' + name} in the vehicle file"
                )


def fit_gaze(
    looks: Looks, zones: GazeZones, driver_side: Literal["left", "right"] = "left"
) -> GazeFit:
    """`zones`, for left-hand drive, stand in for targets at which the tracker lost the driver."""
    turns = _Turns(looks)
    part = "gaze" if turns.saw("gaze_yaw", "road") else "head"
    if not turns.saw(f"{part}_yaw", "road"):
        raise UnusableLooksError("the tracker did not see the driver looking at the road")
    yaw_axis, yaw_sign = _axis(turns, part, "yaw", _AXES)
    pitch_axis, pitch_sign = _axis(turns, part, "pitch", tuple(a for a in _AXES if a != yaw_axis))
    fields = {
        "gaze": ("gaze_yaw", "gaze_pitch"),
        "head": (f"head_{yaw_axis}", f"head_{pitch_axis}"),
    }

    def directions(of: str) -> dict[str, tuple[float, float]]:
        yaw, pitch = fields[of]
        return {
            target: (yaw_sign * turns.turn(yaw, target), pitch_sign * turns.turn(pitch, target))
            for target in looks
            if turns.saw(yaw, target) and turns.saw(pitch, target)
        }

    measured = directions(part)
    if (drift_deg := float(np.hypot(*measured.pop("road_again", (0, 0))))) > _MOST_DRIFT_DEG:
        raise UnusableLooksError(
            f"the road was {drift_deg:.0f} degrees off at the end; the tracker drifts or has moved"
        )
    share = 1.0 if part == "gaze" else _HEAD_SHARE
    targets = {name: (yaw / share, pitch / share) for name, (yaw, pitch) in measured.items()}
    if "centre_mirror" in targets and abs(targets["centre_mirror"][0]) > _CLEAR_TURN_DEG:
        driver_side = "left" if targets["centre_mirror"][0] < 0 else "right"
    zones = zones.mirrored() if driver_side == "right" else zones
    zones = replace(
        zones,
        road=_road(zones.road, targets),
        head_road=zones.head_road if part == "gaze" else _road(zones.head_road, measured),
        **{name: _box(*targets[name]) for name in (*MIRRORS, "cluster") if name in targets},
    )
    if "lap" in measured:
        road = zones.road if part == "gaze" else zones.head_road
        if measured["lap"][1] > road.pitch_deg[0] - 2:
            raise UnusableLooksError(
                f"the lap is only {-measured['lap'][1]:.0f} degrees below the road, so a look at "
                "a phone would be missed; try again, looking as one naturally would"
            )
        zones = replace(zones, cluster=_above(zones.cluster, targets["lap"][1] + 4))
    tracker: dict[str, Any] = {
        "yaw_axis": yaw_axis,
        "pitch_axis": pitch_axis,
        "yaw_sign": yaw_sign,
        "pitch_sign": pitch_sign,
    }
    for prefix, of in (("", "head"), ("gaze_", "gaze")):
        for axis, field, sign in zip(_AXES, fields[of], (yaw_sign, pitch_sign), strict=False):
            if turns.saw(field, "road"):
                tracker[f"{prefix}{axis}_offset_deg"] = round(-sign * turns.ahead_deg[field], 1)
    lost = [name for name in looks if name not in measured and name != "road_again"]
    notes = [f"the tracker lost the driver at the {name.replace('_', ' ')}" for name in lost]
    return GazeFit(tracker, zones, driver_side, targets, notes)


class _Turns:
    """Each raw angle's median turn from the road to each target, in degrees; NaN if not seen."""

    def __init__(self, looks: Looks) -> None:
        self.ahead_deg: dict[str, float] = {}
        self._turns: dict[tuple[str, str], float] = {}
        for column, name in enumerate(TrackerFrame._fields):
            if name.endswith("_rad"):
                quality = TrackerFrame._fields.index(f"{name[:4]}_quality")
                seen = {
                    target: _middle_deg(rows[:, column], rows[:, quality])
                    for target, rows in looks.items()
                }
                ahead_deg = self.ahead_deg[name[:-4]] = seen["road"]
                for target, angle_deg in seen.items():
                    self._turns[name[:-4], target] = (angle_deg - ahead_deg + 180) % 360 - 180

    def turn(self, field: str, target: str) -> float:
        return self._turns[field, target]

    def saw(self, field: str, target: str) -> bool:
        return not np.isnan(self._turns[field, target])

    def sweep(self, field: str, axis: str) -> float:
        """How far the angle rises between the outermost targets seen: leftwards, or upwards."""
        highs = ("left_mirror", "road") if axis == "yaw" else ("road",)
        lows = ("right_mirror", "road") if axis == "yaw" else ("lap", "cluster", "road")
        high, low = (
            next((self.turn(field, target) for target in each if self.saw(field, target)), 0.0)
            for each in (highs, lows)
        )
        return high - low


def _middle_deg(angles_rad: NDArray[np.float64], quality: NDArray[np.float64]) -> float:
    """A median that holds where angles wrap."""
    seen = angles_rad[np.isfinite(angles_rad) & ~(quality < _LEAST_QUALITY)]
    if len(seen) < max(_LEAST_FRAMES, len(angles_rad) / 3):
        return np.nan
    mean = np.exp(1j * seen).mean()
    return float(np.degrees(np.angle(mean) + np.median(np.angle(np.exp(1j * seen) / mean))))


def _axis(turns: _Turns, part: str, axis: str, choices: tuple[str, ...]) -> tuple[str, int]:
    """Which of the head's angles serves as this axis, and with what sign."""
    head = max(choices, key=lambda choice: abs(turns.sweep(f"head_{choice}", axis)))
    head_deg = turns.sweep(f"head_{head}", axis)
    swept_deg = turns.sweep(f"gaze_{axis}", axis) if part == "gaze" else head_deg
    between = "the side mirrors" if axis == "yaw" else "the road and the lap"
    if abs(swept_deg) < _CLEAR_TURN_DEG:
        raise UnusableLooksError(
            f"the {part} turned only {abs(swept_deg):.0f} degrees between {between}; "
            "check that the tracker follows the driver"
        )
    if abs(head_deg) < _CLEAR_TURN_DEG:
        head = axis if axis in choices else choices[0]
    elif head_deg * swept_deg < 0:
        raise UnusableLooksError(f"head and gaze turned opposite ways between {between}")
    return head, 1 if swept_deg > 0 else -1


def _road(region: Region, targets: Mapping[str, tuple[float, float]]) -> Region:
    """The region, drawn in where a target would lie in it or close by."""
    (right, left), (down, up) = region.yaw_deg, region.pitch_deg
    if "left_mirror" in targets:
        left = min(left, max(_REACH * targets["left_mirror"][0], _LEAST_SIDE_DEG))
    if "right_mirror" in targets:
        right = max(right, min(_REACH * targets["right_mirror"][0], -_LEAST_SIDE_DEG))
    if "cluster" in targets:
        down = max(down, min(_REACH * targets["cluster"][1], -_LEAST_DOWN_DEG))
    return Region((round(right, 1), round(left, 1)), (round(down, 1), up))


def _box(yaw_deg: float, pitch_deg: float) -> Region:
    def around(centre_deg: float, half_deg: float) -> tuple[float, float]:
        centre_deg = min(max(centre_deg, -160.0), 160.0)
        return round(centre_deg - half_deg, 1), round(centre_deg + half_deg, 1)

    return Region(around(yaw_deg, _HALF_WIDTH_DEG), around(pitch_deg, _HALF_HEIGHT_DEG))


def _above(region: Region, floor_deg: float) -> Region:
    """A look at the lap must never earn the cluster's allowance."""
    low, high = region.pitch_deg
    low = max(low, round(floor_deg, 1))
    return Region(region.yaw_deg, (low, max(high, low + 1)))
