"""A profile and a plan, made ready to run."""

from cython_core.tables import Tables
from edge.config import Config
from edge.monitor import create_monitor
from edge.profile import Profile, profile_digest
from edge.recording.layout import Record
from edge.service.wiring import check_wiring, installation_for
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.plan import Plan, plan_digest
from firmware_bridge.settings import to_table


def describe(config: Config, profile: Profile, plan: Plan) -> Record:
    """What a recording needs to repeat the decisions, as plain data."""
    return {
        "profile": to_table(profile),
        "profile_digest": profile_digest(profile),
        "policy": to_table(config.policy),
        "installation": to_table(installation_for(config, plan)),
        "vehicle": plan.name,
        "plan_digest": plan_digest(plan),
        "shadow": config.shadow,
    }


class Calibration:
    """All the slow work of a change, so that `Service.activate` has none left.

    `tables` and `description` may come from another process. Raises ValueError where the plan
    does not fit the config.
    """

    def __init__(
        self,
        config: Config,
        profile: Profile,
        plan: Plan,
        tables: Tables | None = None,
        description: Record | None = None,
    ) -> None:
        check_wiring(config, plan)
        installation = installation_for(config, plan)
        self.plan = plan
        self.decoder = Decoder(plan)
        self.monitor = create_monitor(profile, config.policy, installation, tables)
        self.description = description or describe(config, profile, plan)
        self.profile_digest: bytes = self.description["profile_digest"]
