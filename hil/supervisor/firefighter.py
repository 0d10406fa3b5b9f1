"""The firefighter mission as a task for the supervisor, which has no car in it."""

import numpy as np

from calibration.supervisor.fitting import Log
from cython_core.controller import Beliefs, Controller
from edge.supervisor.model import ACTION, HIDDEN, Model, Reward, Variable
from hil.supervisor import mission
from hil.supervisor.task import Episodes, Task, rule

STEPS = 200

_FIRES = {"0": 0.0, "1": 1.0, "2": 2.0, "3 or 4": 3.4, "more": 7.0}
_AUTONOMOUS, _MANUAL, _ALARM = 0, 2, 1
_FINE, _LOW_BATTERY, _HOT, _NEARLY_FLAT, _BROKEN = range(5)

FIREFIGHTER = Model(
    task="firefighter",
    actions=("autonomous", "autonomous with alarm", "manual", "manual with alarm"),
    variables=(
        Variable("keys", ("few", "some", "many"), (HIDDEN, "last keys", ACTION)),
        Variable(
            "robot",
            ("fine", "low battery", "hot", "nearly flat", "broken"),
            ("last robot", ACTION, HIDDEN, "keys", "last water"),
        ),
        Variable("water", ("some", "none"), ("last water", "last tank", "robot", ACTION, "keys")),
        Variable("tank", ("filled", "low"), ("last tank", ACTION, "last water", "water", "keys")),
        Variable(
            "fires",
            tuple(_FIRES),
            ("last fires", "robot", "last water", ACTION, "keys", "last robot"),
        ),
        Variable("gaze", ("scanning", "still"), (HIDDEN,), optional=True),
        Variable("heart_rate", ("low", "usual", "high"), (HIDDEN,), optional=True),
    ),
    hidden=Variable(HIDDEN, ("1",), (HIDDEN, ACTION)),
    rewards=(Reward("safe_trees", ("fires",), tuple(9 - mean for mean in _FIRES.values())),),
    discount=0.98,
)


def run_missions(model: Model | None, seeds: range, physiology: bool) -> Episodes:
    """Returns are the mean number of safe trees. Without a model, actions are random."""
    count, random = len(seeds), np.random.default_rng([seeds.start, seeds.stop])
    chooser, missions = random.spawn(1)[0], mission.Missions(count, random)
    beliefs = Beliefs(Controller(model), count) if model else None
    steps = np.empty((STEPS, count, 1 + len(FIREFIGHTER.variables)), np.int8)
    safe_trees, manual = np.zeros(count), chooser.random(count) < 0.5
    for step in steps:
        if beliefs:
            step[:, 0] = np.frombuffer(beliefs.actions(), np.int8)
        else:
            manual ^= chooser.random(count) < np.where(manual, 0.06, 0.12)
            step[:, 0] = _MANUAL * manual + _ALARM * (chooser.random(count) < 0.2)
        missions.advance(step[:, 0] >= _MANUAL, step[:, 0] % 2 == _ALARM)
        step[:, 1:] = _observe(missions, physiology)
        safe_trees += (~missions.burning).sum(1) / STEPS
        if beliefs:
            beliefs.update(step.tobytes())
    return Episodes(list(steps.swapaxes(0, 1)), safe_trees, {"breakdowns": 1.0 * missions.broken})


def _observe(missions: mission.Missions, physiology: bool) -> Log:
    stares, rise_bpm = missions.operators.physiology()
    troubles = {
        _BROKEN: missions.broken,
        _NEARLY_FLAT: missions.battery < mission.LOW_BATTERY / 2,
        _HOT: missions.heat > mission.HOT,
        _LOW_BATTERY: missions.battery < mission.LOW_BATTERY,
    }
    levels = np.column_stack(
        [
            np.digitize(missions.keys, [2, 4]),
            np.select(list(troubles.values()), list(troubles), _FINE),
            missions.shots == 0,
            missions.tank_shots < mission.LOW_TANK_SHOTS,
            np.digitize(missions.burning.sum(1), [1, 2, 3, 5]),
            stares,
            np.digitize(rise_bpm, [-1, 5]),
        ]
    )
    if not physiology:
        levels[:, -2:] = -1
    return levels.astype(np.int8)


def switching_rule(takes_over: tuple[str, ...], alarms: tuple[str, ...]) -> Model:
    """Manual, but autonomous in any situation of `takes_over`; an alarm in any of `alarms`."""

    def choose(levels: dict[str, int]) -> int:
        holds = {
            "trouble": levels["robot"] != _FINE,
            "dry": levels["water"] and levels["tank"],
            "low tank": levels["tank"],
            "few keys": levels["keys"] == 0,
            "few fires": levels["fires"] == 0,
            "always": True,
        }
        mode = _AUTONOMOUS if any(holds[name] for name in takes_over) else _MANUAL
        return mode + _ALARM * any(holds[name] for name in alarms)

    return rule(FIREFIGHTER, choose)


TASK = Task(
    structure=FIREFIGHTER,
    unit="safe trees of 9",
    physiology=("gaze", "heart_rate"),
    run=run_missions,
    batch=1000,
    logs=1000,
    episodes=2000,
    rules={
        "fixed": switching_rule(("dry",), ("trouble",)),
        "tuned_rule": switching_rule(("trouble", "low tank"), ()),
    },
)
