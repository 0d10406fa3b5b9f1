"""Baum-Welch beside hmmlearn: the same logs, start and ten iterations, in CPU time."""

import time

import pytest

from calibration.supervisor.fitting import Corpus
from tests.supervisor.models import hmm_case

ITERATIONS = 10


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize(
    ("states", "logs", "steps"), [(2, 1, 1000), (4, 200, 600), (4, 1, 120_000), (16, 200, 600)]
)
def test_fitting(benchmark, capsys, states, logs, steps):
    lengths = [steps // 10 if benchmark.disabled else steps] * logs
    structure, logs, start, peer, given = hmm_case(states, 20, lengths, ITERATIONS)
    fit = benchmark.pedantic(
        lambda: Corpus(structure, logs).fit(start, ITERATIONS, 0, prior_steps=0), rounds=5
    )
    started_s = time.process_time()
    peer.fit(*given)
    peer_ms = (time.process_time() - started_s) * 1e3
    assert fit.log_likelihood == pytest.approx(peer.monitor_.history[-1])
    if not benchmark.disabled:
        ours_ms = benchmark.stats["median"] * 1e3
        with capsys.disabled():
            print(f"\n{ours_ms:.1f} ms; hmmlearn {peer_ms:.1f} ms; {peer_ms / ours_ms:.1f}x")
