"""Where a driver looks, and how trackers and glances behave. See docs/warnings.md."""

from dataclasses import dataclass

from cython_core.limits import require_within

# The dwell times at which `GlanceDynamics` gives its rates: linear between, constant beyond.
DWELL_KNOTS_S = (0.1, 0.2, 0.4, 0.6)


@dataclass(frozen=True)
class Region:
    """A rectangle of directions from straight ahead, as (least, most). Left and up are positive."""

    yaw_deg: tuple[float, float]
    pitch_deg: tuple[float, float]

    def __post_init__(self) -> None:
        for name, (least, most) in (("yaw_deg", self.yaw_deg), ("pitch_deg", self.pitch_deg)):
            if not -180 <= least < most <= 180:
                raise ValueError(f"{name} must be [least, most], from -180 to 180")

    def mirrored(self) -> "Region":
        return Region((-self.yaw_deg[1], -self.yaw_deg[0]), self.pitch_deg)


@dataclass(frozen=True)
class GazeZones:
    """Regions of gaze, and `head_road` of the head. The defaults are for left-hand drive.

    Any other direction is a window if it is level with the road's region, and else the cabin.
    """

    road: Region = Region((-20, 20), (-12, 18))
    head_road: Region = Region((-17, 17), (-11, 18))
    left_mirror: Region = Region((33, 62), (-20, 3))
    centre_mirror: Region = Region((-45, -20), (4, 25))
    right_mirror: Region = Region((-75, -48), (-16, 3))
    cluster: Region = Region((-14, 14), (-27, -12))

    def __post_init__(self) -> None:
        # EU 2023/2590 requires a warning for gaze more than 30 degrees down.
        for name, region in (("road", self.road), ("head_road", self.head_road)):
            if not -25 <= region.pitch_deg[0] < 0 < region.pitch_deg[1]:
                raise ValueError(f"{name} must hold pitch 0 and reach at most 25 degrees down")
            if not region.yaw_deg[0] < 0 < region.yaw_deg[1]:
                raise ValueError(f"{name} must hold yaw 0, which is straight ahead")

    def mirrored(self) -> "GazeZones":
        """The same cabin with the driver on the other side."""
        return GazeZones(
            road=self.road.mirrored(),
            head_road=self.head_road.mirrored(),
            left_mirror=self.right_mirror.mirrored(),
            centre_mirror=self.centre_mirror.mirrored(),
            right_mirror=self.left_mirror.mirrored(),
            cluster=self.cluster.mirrored(),
        )


@dataclass(frozen=True)
class GazeClassifier:
    """The log-odds of "away" are `bias` plus each slope times a distance outside the road's region.

    A distance is negative inside. `head_only_slope_per_deg` applies where the eyes are not seen.
    """

    bias: float = 0.0
    gaze_slope_per_deg: float = 1.0
    head_slope_per_deg: float = 0.1
    head_only_slope_per_deg: float = 0.6

    def __post_init__(self) -> None:
        require_within(self, -5, 5, "bias")
        require_within(self, 0.05, 20, "gaze_slope_per_deg", "head_only_slope_per_deg")
        require_within(self, 0, 20, "head_slope_per_deg")


@dataclass(frozen=True)
class GlanceDynamics:
    """How fast the gaze leaves and returns, by the dwell so far; and the share of wrong frames."""

    leave_rate_per_s: tuple[float, float, float, float] = (0.005, 0.02, 0.15, 0.4)
    return_rate_per_s: tuple[float, float, float, float] = (0.02, 0.1, 0.5, 0.7)
    error_share: float = 0.1

    def __post_init__(self) -> None:
        if not all(0.001 <= rate <= 4 for rate in self.leave_rate_per_s + self.return_rate_per_s):
            raise ValueError("leave_rate_per_s and return_rate_per_s must be from 0.001 to 4")
        if min(self.leave_rate_per_s[-1], self.return_rate_per_s[-1]) < 0.05:
            raise ValueError("the last leave and return rates must be at least 0.05 per s")
        require_within(self, 0.01, 0.2, "error_share")


@dataclass(frozen=True)
class GazeModel:
    zones: GazeZones = GazeZones()
    classifier: GazeClassifier = GazeClassifier()
    dynamics: GlanceDynamics = GlanceDynamics()
