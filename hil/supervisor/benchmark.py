"""Compares ways of choosing interventions, on simulated people who are not the learnt model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calibration.supervisor.fitting import Log
from calibration.supervisor.learning import Method, learn, without_streams
from calibration.supervisor.solving import solve
from calibration.workers import Workers
from cython_core.arrays import Floats
from edge.supervisor.model import Model
from hil.supervisor.task import Episodes, Task

# Each benchmark seed owns a block of episode seeds: logs from its start, judging from its middle.
SEED_BLOCK = 12_000_000
PHYSIOLOGY_SHARE = 0.2

# By strategy: how it learns, and whether it has physiology.
LEARNERS: dict[str, tuple[Method, bool]] = {
    "mdp": ("mdp", False),
    "types": ("types", False),
    "pomdp": ("pomdp", False),
    "pomdp_physiology": ("pomdp", True),
}


class Comparison(NamedTuple):
    results: dict[str, dict[str, Any]]
    models: dict[str, Model]


def compare(
    task: Task, seed: int, scale: float, workers: Workers, report: Callable[[str], None]
) -> Comparison:
    """Log random interventions, learn from that, and judge every strategy on the same new seeds."""
    report("logging random interventions")
    logs = _collect_logs(task, seed, _scaled(task, task.logs, scale), workers)
    report("learning and solving")
    trained = workers.map(_train, list(LEARNERS), task, logs, seed, holds_gil=True)
    learnt = dict(zip(LEARNERS, trained, strict=True))
    models = task.rules | learnt
    report("judging")
    judged = _judge(task, models, seed, _scaled(task, task.episodes, scale), workers)
    results = {
        name: {
            "mean": float(episodes.returns.mean()),
            "stderr": standard_error(episodes.returns),
            "over_mdp": float((episodes.returns - judged["mdp"].returns).mean()),
            "over_mdp_stderr": standard_error(episodes.returns - judged["mdp"].returns),
            "simulated": True,
            "unit": task.unit,
            "episodes": len(episodes.returns),
            "hidden_states": len(models[name].initial),
            **{figure: float(values.mean()) for figure, values in episodes.figures.items()},
        }
        for name, episodes in judged.items()
    }
    return Comparison(results, learnt)


def _collect_logs(task: Task, seed: int, count: int, workers: Workers) -> list[Log]:
    """Only the first few have physiology, as only people who come to the lab wear the sensors."""
    jobs = [(None, seeds, True) for seeds in _batches(task, seed * SEED_BLOCK, count)]
    logs = [log for part in workers.map(_run, jobs, task, holds_gil=True) for log in part.logs]
    wired = int(np.ceil(PHYSIOLOGY_SHARE * len(logs)))
    return logs[:wired] + without_streams(task.structure, logs[wired:], task.physiology)


def _judge(
    task: Task, models: Mapping[str, Model], seed: int, count: int, workers: Workers
) -> dict[str, Episodes]:
    batches = _batches(task, seed * SEED_BLOCK + SEED_BLOCK // 2, count)
    jobs = [
        (models[name], seeds, name == "pomdp_physiology") for name in models for seeds in batches
    ]
    parts = iter(workers.map(_run, jobs, task, holds_gil=True))
    return {name: _joined([next(parts) for _ in batches]) for name in models}


def standard_error(returns: Floats) -> float:
    """Of the mean, where episodes come in independent pairs, each pair from one stratum."""
    return float(np.linalg.norm(returns[::2] - returns[1::2]) / len(returns))


def _train(name: str, task: Task, logs: list[Log], seed: int) -> Model:
    method, physiology = LEARNERS[name]
    unmeasured = () if physiology else task.physiology
    logs = without_streams(task.structure, logs, unmeasured)
    model = learn(task.structure, logs, method, seed=seed).model
    origin = f"{method}, from {len(logs)} logs of simulated people"
    return solve(replace(model, origin=origin), unmeasured=unmeasured, seed=seed).model


def _run(job: tuple[Model | None, range, bool], task: Task) -> Episodes:
    episodes = task.run(*job)
    return episodes if job[0] is None else episodes._replace(logs=[])


def _scaled(task: Task, count: int, scale: float) -> int:
    return max(round(count * scale / task.batch), 1) * task.batch


def _batches(task: Task, first: int, count: int) -> list[range]:
    return [range(start, start + task.batch) for start in range(first, first + count, task.batch)]


def _joined(parts: list[Episodes]) -> Episodes:
    figures = {name: np.concatenate([p.figures[name] for p in parts]) for name in parts[0].figures}
    return Episodes([], np.concatenate([part.returns for part in parts]), figures)
