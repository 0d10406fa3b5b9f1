import numpy as np
import pytest

from firmware_bridge.outputs import status
from hil.observer import Observer
from hil.timing import measure_timing

MS = 1_000_000


def heard(delays_ms, first_tick=0, period_ms=40, admitted_ms=0.0):
    """An observer that got each tick this long after it was due. None is a tick that never came."""
    observer = Observer(1)
    for number, delay_ms in enumerate(delays_ms):
        if delay_ms is not None:
            time_ns, tick = round((7 + number * period_ms + delay_ms) * MS), first_tick + number
            observer.take(time_ns, status.STATUS, status.encode_status(tick, 0, 0, 0, 0, False))
            timing = status.encode_timing(tick, round(admitted_ms * 1000), 0)
            observer.take(time_ns, status.TIMING, timing)
    return observer


def timing_of(observer, silent_ms=10):
    return measure_timing(observer.ticks(), observer.last_ns + silent_ms * MS)


@pytest.mark.parametrize(("delay_ms", "misses"), [(39.9, 0), (40.1, 1), (None, 1)])
def test_a_miss_is_a_tick_over_40_ms_late_or_absent(delay_ms, misses):
    timing = timing_of(heard([0] * 100 + [delay_ms, 1] + [0] * 100))
    assert timing.misses == misses
    if misses:
        assert timing.lapses_ns == pytest.approx([4007 * MS])


def test_latency_does_not_rest_on_the_services_word():
    timing = timing_of(heard([0, 0, 0, 12] * 100))
    assert (timing.latency_ms.max, timing.wake_ms.max) == (pytest.approx(12), 0)


def test_a_steady_delay_that_the_service_admits_counts():
    assert timing_of(heard([3] * 100, admitted_ms=3)).latency_ms.p50 == pytest.approx(3)


def test_a_drifting_clock_and_a_wrapping_tick_number_are_no_misses():
    delays_ms = np.random.default_rng(0).exponential(0.2, 15_000)
    observer = heard(delays_ms, first_tick=60_000, period_ms=40.008)
    timing = timing_of(observer)
    assert (timing.misses, observer.restarts_ns) == (0, [])
    assert timing.period_ms == pytest.approx(40.008, abs=1e-4)
    np.testing.assert_allclose(timing.latencies_ms, delays_ms, atol=0.02)


def test_silence_at_the_end_counts():
    assert timing_of(heard([0] * 50), silent_ms=1010).misses == 24


def test_one_tick_is_enough_to_measure():
    assert timing_of(heard([0])).misses == 0


def test_a_restart_and_a_bad_checksum_are_noticed():
    observer = heard([0] * 50)
    observer.take(3000 * MS, status.STATUS, status.encode_status(0, 0, 0, 0, 0, False))
    observer.take(3040 * MS, status.STATUS, bytes(8))
    assert (observer.restarts_ns, observer.bad_frames) == ([3000 * MS], 1)
