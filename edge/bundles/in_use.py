"""For tools that take a config: the profile and plan that its service would run."""

from edge.config import Config
from edge.profile import Profile, load_profile
from firmware_bridge.canbus.plan import Plan


def profile_and_plan(config: Config) -> tuple[Profile, Plan]:
    """The store's bundle, or else the config's own. The store is not changed."""
    if config.store is not None:
        from edge.bundles.installer import configured_installer

        checked, _ = configured_installer(config).choose(writing=False)
        if checked is not None:
            return checked.bundle.profile, checked.bundle.plan
    return load_profile(config.profile), config.load_plan()
