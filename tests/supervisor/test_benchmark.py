from dataclasses import replace

import numpy as np
import pytest

from calibration.supervisor.learning import learn
from calibration.supervisor.solving import solve
from edge.profile import load_profile
from hil.supervisor import driving, firefighter
from hil.supervisor.benchmark import standard_error


def test_every_strategy_is_judged_and_labelled_simulated(eyesup, tmp_path, monkeypatch):
    monkeypatch.setattr(driving, "DRIVE_S", 40)
    options = "--task", "driving", "--scale", 0, "--jobs", 1, "--keep", tmp_path
    results = eyesup.json("supervisor", "benchmark", *options)["driving"]
    assert list(results) == ["fixed", "mdp", "types", "pomdp", "pomdp_physiology"]
    for result in results.values():
        assert result["simulated"]
        assert result["mean"] < 0 < result["stderr"]
        assert result["over_mdp"] == pytest.approx(result["mean"] - results["mdp"]["mean"])
    plain, wired = (
        load_profile(None, tmp_path / f"driving-{name}.json").supervisor.variables[-1].table
        for name in ("pomdp", "pomdp_physiology")
    )
    assert len(set(plain)) == 1 < len(set(wired))


def test_the_drivers_can_be_had_without_drowsiness(monkeypatch):
    monkeypatch.setattr(driving, "DRIVE_S", 20)
    met, simulation = [], driving.Simulation

    def watched(habits, *others, **options):
        met.append(habits)
        return simulation(habits, *others, **options)

    monkeypatch.setattr(driving, "Simulation", watched)
    for task in (driving.TASK, driving.WITHOUT_DROWSINESS):
        task.run(None, range(1), False)
    assert met[0] != met[1] == replace(met[0], drowsiness=None)


def test_in_the_mission_the_pomdp_beats_the_mdp_which_beats_the_rules():
    task = firefighter.TASK
    logs = task.run(None, range(600), False).logs
    pomdp, mdp = (solve(learn(task.structure, logs, states=n).model).model for n in (3, 1))
    returns = [
        task.run(model, range(1000, 2000), False).returns
        for model in (pomdp, mdp, task.rules["tuned_rule"], task.rules["fixed"])
    ]
    for gains in -np.diff(returns, axis=0):
        assert gains.mean() > 3 * standard_error(gains)


def test_the_standard_error_is_the_spread_of_a_stratified_mean():
    random = np.random.default_rng(0)
    studies = np.repeat(np.arange(50), 2) + random.normal(0, 2, (2000, 100))
    errors = [standard_error(returns) for returns in studies]
    assert np.mean(errors) == pytest.approx(studies.mean(1).std(), rel=0.05)
