"""A profile and a plan, made ready to run."""

from cython_core.tables import Tables
from edge.config import Config
from edge.monitor import create_monitor
from edge.profile import Profile, profile_digest
from edge.service.wiring import check_wiring, installation_for
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import Plan, plan_digest
from firmware_bridge.settings import to_table


class Calibration:
    """All the slow work of a change, so that `Service.activate` has none left.

    Raises ValueError where the plan does not fit the config.
    """

    def __init__(
        self,
        config: Config,
        profile: Profile,
        plan: Plan,
        tables: Tables | None = None,
        *,
        bundle_digest: str | None = None,
    ) -> None:
        check_wiring(config, plan)
        installation = installation_for(config, plan)
        self.plan = plan
        self.bundle_digest = bundle_digest
        self.decoder = Decoder(plan)
        self.monitor = create_monitor(profile, config.policy, installation, tables)
        self.profile_digest = profile_digest(profile)
        self.description = {
            "profile": to_table(profile),
            "policy": to_table(config.policy),
            "installation": to_table(installation),
            "vehicle": plan.name,
            "plan_digest": plan_digest(plan),
            "bundle_digest": bundle_digest,
            "shadow": config.shadow,
        }
