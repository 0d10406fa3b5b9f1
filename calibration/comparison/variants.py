"""Each policy at several sensitivities, from least to most."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from edge.monitor import TICK_NS, Policy, PolicySettings, policy_settings
from edge.profile import Profile

TIMERS_TICKS = (75, 63, 50, 44, 38, 31, 25)
# The powers to which `default`'s two chances and `agb`'s chance of still looking away are raised.
RISK_POWERS = (0.0, 0.6, 0.8, 1.0, 1.15, 1.3, 1.6)
SURVIVAL_POWERS = (2.0, 1.0, 0.7, 0.5, 0.35, 0.25, 0.15)


@dataclass(frozen=True)
class Variant:
    """`as_set` marks the one with the profile's own settings, or with two seconds."""

    policy: Policy
    label: str
    as_set: bool
    settings: PolicySettings


def variants_of(policy: Policy, profile: Profile) -> Iterator[Variant]:
    own = policy_settings(policy, profile)
    if policy is Policy.DEFAULT:
        for power in RISK_POWERS:
            lane, headway = own.lane_chance**power, own.headway_chance**power
            label = f"lane_chance {lane:.2g}, headway_chance {headway:.2g}"
            varied = replace(own, lane_chance=lane, headway_chance=headway)
            yield Variant(policy, label, power == 1, varied)
    elif policy is Policy.AGB:
        for power in SURVIVAL_POWERS:
            index = own.warning_index if power == 1 else 1 - (1 - own.warning_index) ** power
            varied = replace(own, warning_index=index)
            yield Variant(policy, f"index {index:.4g}", power == 1, varied)
    else:
        for ticks in TIMERS_TICKS:
            varied = replace(own, timer_ticks=ticks)
            yield Variant(policy, f"{ticks * TICK_NS / 1e9:g} s", varied == own, varied)
