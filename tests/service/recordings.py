import numpy as np

from cython_core.samples import SAMPLE_FIELDS
from edge.decision import DECISION_FIELDS
from edge.monitor import create_monitor
from edge.recording.reader import Setup, Ticks, read_recording


def replayed_exactly(path):
    """The recording's decisions, once a fresh monitor has repeated each of them bit for bit."""
    decisions = b""
    for part in read_recording(path):
        if isinstance(part, Setup):
            monitor = create_monitor(part.profile, part.policy, part.installation)
        elif isinstance(part, Ticks):
            for now_ns, samples, decision in part:
                assert bytes(monitor.tick(now_ns, samples)) == decision
            decisions += part.decisions
    return np.frombuffer(decisions, DECISION_FIELDS)


def recorded_samples(path):
    blocks = [part.samples for part in read_recording(path) if isinstance(part, Ticks)]
    return np.frombuffer(b"".join(blocks), SAMPLE_FIELDS)
