"""The parameters of the lane and headway risk. See docs/risk.md."""

from dataclasses import dataclass

from cython_core.limits import require_within


@dataclass(frozen=True)
class RiskModel:
    """Each `_chance` is how likely a look back may be to come too late; 1 turns that part off.

    A glance at a mirror, a window or the cluster counts as `side_glance_weight` of its length.
    """

    lane_chance: float = 0.8
    headway_chance: float = 0.004
    reaction_s: float = 0.7
    shortest_glance_s: float = 0.8
    braking_mps2: float = 4.0
    lead_braking_mps2: float = 0.1
    car_width_m: float = 1.8
    side_glance_weight: float = 0.8

    def __post_init__(self) -> None:
        require_within(self, 1e-6, 1, "lane_chance", "headway_chance")
        require_within(self, 0, 3, "reaction_s")
        require_within(self, 0.2, 3, "shortest_glance_s")
        require_within(self, 0.5, 10, "braking_mps2")
        require_within(self, 0, 10, "lead_braking_mps2")
        require_within(self, 0.5, 3, "car_width_m")
        require_within(self, 0, 1, "side_glance_weight")
