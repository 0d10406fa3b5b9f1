"""Each policy at several sensitivities, from least to most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from edge.monitor import Installation, Monitor, Policy, build_tables, create_monitor
from edge.profile import Profile, WarningSettings

TIMERS_S = (3.0, 2.5, 2.0, 1.75, 1.5, 1.25, 1.0)
# The powers to which `default`'s two chances and `agb`'s chance of still looking away are raised.
RISK_POWERS = (0.0, 0.6, 0.8, 1.0, 1.15, 1.3, 1.6)
SURVIVAL_POWERS = (2.0, 1.0, 0.7, 0.5, 0.35, 0.25, 0.15)


@dataclass(frozen=True)
class Variant:
    """`as_set` marks the one with the profile's own settings, or with two seconds."""

    policy: Policy
    setting: str
    as_set: bool
    monitor: Monitor


def variants_of(
    policies: Sequence[Policy], profile: Profile, installation: Installation
) -> list[Variant]:
    """No two share tables, so each can run in a thread of its own."""
    stored = bytes(build_tables(profile, installation))
    variants = []
    for policy in policies:
        for setting, as_set, varied, timer_s in _settings(policy, profile):
            tables = build_tables(varied, installation, stored)
            monitor = create_monitor(varied, policy, installation, tables, timer_s=timer_s)
            variants.append(Variant(policy, setting, as_set, monitor))
    return variants


def _settings(policy: Policy, profile: Profile) -> Iterator[tuple[str, bool, Profile, float]]:
    if policy is Policy.DEFAULT:
        for power in RISK_POWERS:
            lane = max(profile.risk.lane_chance**power, 1e-6)
            headway = max(profile.risk.headway_chance**power, 1e-6)
            risk = replace(profile.risk, lane_chance=lane, headway_chance=headway)
            setting = f"lane_chance {lane:.2g}, headway_chance {headway:.2g}"
            yield setting, power == 1, replace(profile, risk=risk), 2.0
    elif policy is Policy.AGB:
        for power in SURVIVAL_POWERS:
            index = min(max(1 - (1 - profile.warning.index) ** power, 0.01), 0.999999)
            varied = replace(profile, warning=WarningSettings(index))
            yield f"index {index:.4g}", power == 1, varied, 2.0
    else:
        for timer_s in TIMERS_S:
            yield f"{timer_s:g} s", timer_s == 2, profile, timer_s
