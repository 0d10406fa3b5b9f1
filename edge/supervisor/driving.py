"""What a supervisor of drivers sees and does. supervision.pxd measures these levels."""

from edge.supervisor.model import ACTION, HIDDEN, Model, Reward, Variable

_STAGES = ("none", "visual", "chime", "urgent")
_RELATIVE = ("low", "usual", "high")
_GLANCES = ("none", "under 0.5 s", "under 1 s", "under 1.5 s", "under 2 s", "under 3 s", "longer")
_AWAY = ("never", "checks only", "under 40 %", "under 80 %", "more")

PHYSIOLOGY = ("heart_rate", "heart_rate_variability")

# A warning takes half a second to work and holds until the glance ends, hence "last warned".
DRIVING = Model(
    task="driving",
    actions=_STAGES,
    variables=(
        Variable("pace", ("under 80 km/h", "faster"), ("last pace",)),
        Variable("glance", _GLANCES, ("last glance", "last warned", ACTION, HIDDEN)),
        Variable("away", _AWAY, ("last glance", "glance", HIDDEN)),
        Variable("warned", _STAGES, ("last glance", ACTION, "last warned", "glance", "last pace")),
        Variable("steering", _RELATIVE, (HIDDEN, "away"), optional=True),
        *(Variable(name, _RELATIVE, (HIDDEN,), optional=True) for name in PHYSIOLOGY),
    ),
    hidden=Variable(HIDDEN, ("1",), (HIDDEN, "warned")),
    rewards=(
        Reward("long_glance", ("glance",), (0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0), -1.0),
        Reward("visual", ("warned",), (0.0, 1.0, 0.0, 0.0), -0.02),
        Reward("chime", ("warned",), (0.0, 0.0, 1.0, 0.0), -0.1),
        Reward("urgent", ("warned",), (0.0, 0.0, 0.0, 1.0), -0.3),
    ),
)


def require_fit_for_car(model: Model) -> None:
    """Raise ValueError unless the tick can run this model. Parents and rewards are free."""
    if _interface(model) != _interface(DRIVING):
        raise ValueError(
            f"the supervisor (task {model.task!r:.40}) lacks the actions and variables of driving"
        )
    if model.strategy is None:
        raise ValueError("the supervisor is not solved; run `eyesup supervisor solve` on it")


def _interface(model: Model) -> object:
    return model.actions, [(v.name, v.levels, v.optional) for v in model.variables]
