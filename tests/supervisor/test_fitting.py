from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from calibration.supervisor.fitting import Corpus, Parameters
from calibration.supervisor.learning import learn, without_streams
from calibration.supervisor.tables import estimate
from cython_core.controller import Beliefs, Controller
from edge.supervisor.model import Strategy
from tests.supervisor.models import (
    OPERATOR,
    chance,
    hmm_case,
    operator_logs,
    random_parameters,
    sample_logs,
)


@pytest.mark.parametrize("states", [1, 2, 3, 4, 5, 6, 9])
def test_with_one_action_likelihood_and_updates_are_hmmlearns(states):
    structure, logs, start, peer, given = hmm_case(states, 7, [1, 2, 50, 3000], iterations=5)
    corpus = Corpus(structure, logs)
    assert corpus.log_likelihoods(start).sum() == pytest.approx(peer.score(*given), rel=1e-11)
    fit = corpus.fit(start, iterations=5, tolerance=0, prior_steps=0)
    peer.fit(*given)
    assert fit.log_likelihood == pytest.approx(peer.monitor_.history[-1], rel=1e-11)
    np.testing.assert_allclose(fit.parameters.initial, peer.startprob_, atol=1e-10)
    np.testing.assert_allclose(fit.parameters.transition, peer.transmat_, atol=1e-10)
    np.testing.assert_allclose(fit.parameters.tables[0], peer.emissionprob_, atol=1e-10)


def test_likelihood_and_the_cars_belief_match_a_sum_over_all_hidden_paths():
    truth = random_parameters(OPERATOR, np.random.default_rng(0))
    (log,) = sample_logs(OPERATOR, truth, [7], np.random.default_rng(1))
    log[[1, 4], -1] = -1
    ends = np.zeros(2)
    for path in product(range(2), repeat=len(log) + 1):
        ends[path[-1]] += chance(OPERATOR, truth, log, path)
    assert Corpus(OPERATOR, [log]).log_likelihoods(truth) == pytest.approx([np.log(ends.sum())])

    model = replace(truth.into(OPERATOR), strategy=Strategy((1, 1), (0, 0), (0.0,) * 4))
    beliefs = Beliefs(Controller(model), 1)
    for step in log:
        beliefs.update(step.tobytes())
    assert beliefs.hidden(0) == pytest.approx(ends / ends.sum(), rel=1e-4)


def test_no_update_lowers_the_likelihood():
    corpus = Corpus(OPERATOR, operator_logs(10))
    parameters, reached = random_parameters(OPERATOR, np.random.default_rng(2)), []
    for _ in range(20):
        parameters, log_likelihood = corpus.fit(parameters, 1, prior_steps=0)
        reached.append(log_likelihood)
    assert (np.diff(reached) > 0).all()


def test_a_stream_that_no_log_has_keeps_its_table():
    start = random_parameters(OPERATOR, np.random.default_rng(3))
    logs = without_streams(OPERATOR, operator_logs(10), ["pulse"])
    fitted = Corpus(OPERATOR, logs).fit(start).parameters
    np.testing.assert_array_equal(fitted.tables[1], start.tables[1])
    assert not np.allclose(fitted.tables[0], start.tables[0])


def test_a_stream_that_no_log_has_is_learnt_to_tell_nothing():
    logs = without_streams(OPERATOR, operator_logs(10), ["pulse"])
    assert learn(OPERATOR, logs, states=3).model.variables[1].table == (0.5,) * 6


def test_logs_without_a_stream_add_nothing_to_its_table():
    start = random_parameters(OPERATOR, np.random.default_rng(3))
    logs = operator_logs(12)
    mixed = logs[:2] + without_streams(OPERATOR, logs[2:], ["pulse"])
    few, many = (Corpus(OPERATOR, each).fit(start, 1).parameters for each in (logs[:2], mixed))
    np.testing.assert_allclose(many.tables[1], few.tables[1])


def test_held_out_logs_find_the_states_and_what_the_action_does():
    logs = operator_logs(120)
    model, scores = learn(OPERATOR, logs[:20] + without_streams(OPERATOR, logs[20:], ["pulse"]))
    assert len(model.initial) == 2
    assert scores[0].log_likelihood + 5 * scores[0].stderr < scores[1].log_likelihood
    found = Parameters.of(model)
    alert, drowsy = np.argsort(found.tables[0][:, 0, 1])
    assert found.transition[drowsy, :, alert] == pytest.approx([0.03, 0.5], abs=0.04)
    assert found.tables[1][[alert, drowsy], 0] == pytest.approx([0.2, 0.8], abs=0.04)


def test_no_hidden_state_is_found_in_noise():
    noise = np.random.default_rng(4).integers(2, size=(40, 300, 3), dtype=np.int8)
    assert len(learn(OPERATOR, list(noise)).model.initial) == 1


def test_one_long_log_is_cut_up_to_hold_some_out():
    assert len(learn(OPERATOR, [np.concatenate(operator_logs(30))]).model.initial) == 2


def test_an_mdp_is_a_ratio_of_counts():
    log = np.array([[0, slip, -1] for slip in (0, 0, 1, 1, 1, 0, 1)], np.int8)
    model = learn(OPERATOR, [log], "mdp", prior_steps=0).model
    assert model.variables[0].table == pytest.approx([1 / 2, 1 / 2, 1 / 3, 2 / 3], abs=1e-6)


def test_types_cluster_whole_logs():
    random = np.random.default_rng(5)
    logs = [np.full((200, 3), -1, np.int8) for _ in range(60)]
    for number, log in enumerate(logs):
        log[:, 0], log[:, 1] = 0, random.random(200) < (0.1, 0.4, 0.8)[number % 3]
    found = Parameters.of(learn(OPERATOR, logs, "types").model)
    assert np.sort(found.tables[0][:, 0, 1]) == pytest.approx([0.1, 0.4, 0.8], abs=0.04)
    assert np.einsum("hah->ha", found.transition).min() > 0.9999


def test_a_situation_never_seen_behaves_like_its_neighbours():
    counts = np.array([[[900, 100], [0, 0]], [[100, 900], [0, 0]]], float)
    np.testing.assert_allclose(estimate(counts, 10)[:, 1], [[0.9, 0.1], [0.1, 0.9]], atol=0.01)


@pytest.mark.parametrize("rows", [[[2, 0, 0]], [[0, -1, 0]], [[0, 0, -2]], [[0, 0]], []])
def test_levels_outside_the_model_are_refused(rows):
    with pytest.raises(ValueError, match="log"):
        Corpus(OPERATOR, [np.array(rows, np.int8)])
