import operator
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import SAMPLE_FIELDS, Signal, Zone
from edge.decision import DECISION_FIELDS, Fault, Stage, fault_names
from edge.monitor import TICK_NS, Installation, Policy
from edge.workloads import tick_workload
from tests.drives import Drive, at, fault_spans_s, monitor_for, run

ANGLES = Signal.GAZE_YAW, Signal.GAZE_PITCH, Signal.HEAD_YAW, Signal.HEAD_PITCH


def test_without_input_nothing_reads_as_attentive_or_zero():
    decision = monitor_for().tick(0, b"")
    assert fault_names(decision.faults) == ["gaze_unavailable", "speed_unavailable"]
    assert decision.zone == Zone.UNKNOWN
    unknown = decision.glance_s, decision.away_probability, decision.warning_index
    assert np.isnan([*unknown, decision.speed_mps, decision.lane_offset_m]).all()


@pytest.mark.parametrize("bad_value", [None, np.nan, np.inf, 500])
@pytest.mark.parametrize(
    ("signal", "fault"),
    [(Signal.SPEED, Fault.SPEED_UNAVAILABLE), (Signal.GAZE_ZONE, Fault.GAZE_UNAVAILABLE)],
)
def test_a_lost_signal_is_reported_within_a_second_and_recovers(signal, fault, bad_value):
    drive = Drive(20, 100, [(12, 4)])
    drive.set(signal, drive.signals[signal])
    if bad_value is None:
        drive.silence(5, 4, signal)
    else:
        drive.signals[signal][drive.during(5, 4)] = bad_value
    ((start_s, end_s),) = fault_spans_s(drive.decide(), fault)
    assert 5.3 < start_s <= 6
    assert end_s == 9
    assert drive.monitor.invalid_counts() == ({} if bad_value is None else {signal: 240})
    assert drive.starts_s(Policy.EOR) == [14]


def test_a_glance_of_unknown_speed_counts_as_fast():
    assert Drive(12, None, [(5, 4)]).starts_s() == Drive(12, 130, [(5, 4)]).starts_s() != []


def test_each_signal_has_its_own_timeout():
    drive = Drive(12).silence(5, 4, Signal.SPEED)
    decisions = drive.decide(installation=Installation(timeouts_s={Signal.SPEED: 2}))
    assert fault_spans_s(decisions, Fault.SPEED_UNAVAILABLE) == [(7, 9)]


def test_a_frozen_tracker_counts_as_missing():
    drive = Drive(20).as_angles()
    for signal in ANGLES:
        drive.signals[signal][drive.during(8, 5)] = 0.01
    decisions = drive.decide()
    assert fault_spans_s(decisions, Fault.TRACKER_FROZEN) == [(8.8, 13)]
    assert fault_spans_s(decisions, Fault.GAZE_UNAVAILABLE) == [(8.8, 13)]


def test_a_tracker_that_never_moves_is_frozen_after_two_minutes():
    drive = Drive(130).as_angles()
    for signal in ANGLES:
        drive.set(signal, 0)
    assert fault_spans_s(drive.decide(), Fault.TRACKER_FROZEN) == [(120, 130)]


@pytest.mark.parametrize("jump_s", [-3600, 3600])
def test_a_clock_jump_is_reported_and_warnings_go_on(jump_s):
    monitor = monitor_for(Policy.EOR)
    run(monitor, Drive(10, 100, [(9, 1)]).samples(), 10)
    samples, decisions = Drive(10, 100, [(0, 4)]).samples(), np.zeros(250, DECISION_FIELDS)
    samples["time_ns"] += jump_s * 10**9
    monitor.run(samples, jump_s * 10**9, decisions)
    assert fault_spans_s(decisions, Fault.CLOCK_JUMP) == [(0, 1)]
    assert np.flatnonzero(decisions["stage"])[0] == 50


def test_missed_ticks_do_not_delay_a_warning():
    monitor, samples = monitor_for(Policy.EOR), Drive(10, 100, [(5, 4)]).samples()
    taken = 0
    for tick in [*range(140), *range(155, 250)]:
        due = np.searchsorted(samples["time_ns"], tick * TICK_NS, "right")
        if monitor.tick(tick * TICK_NS, samples[taken:due]).stage:
            break
        taken = due
    assert tick == 175


def test_one_wild_speed_is_ignored_and_a_lasting_step_is_followed():
    drive = Drive(10, rate_hz=10)
    drive.set(Signal.SPEED, np.where(drive.times_s < 6, 10, 30)).signals[Signal.SPEED][30] = 80
    decisions = drive.decide()
    assert decisions["speed_mps"][:150] == pytest.approx(10)
    assert at(decisions, 6.12)["speed_mps"] == pytest.approx(30)
    assert decisions["acceleration_mps2"] == pytest.approx(0)


def test_tick_run_and_a_reset_monitor_decide_alike():
    ticks, monitor = tick_workload(1500), monitor_for()
    one_by_one = b"".join(bytes(monitor.tick(*tick)) for tick in ticks)
    monitor.reset()
    at_once = run(monitor, b"".join(samples for _, samples in ticks), len(ticks) / 25)
    assert at_once.tobytes() == one_by_one
    assert at_once["stage"].any()


def test_ticks_allocate_nothing():
    ticks, monitor = tick_workload(1000), monitor_for()
    monitor.tick(*ticks.pop(0))

    def peak_bytes(tick):
        tracemalloc.start()
        for now_ns, samples in ticks:
            tick(now_ns, samples)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    peak_bytes(monitor.tick)
    assert peak_bytes(monitor.tick) == peak_bytes(operator.is_)


wild_samples = st.lists(
    st.tuples(
        st.integers(-TICK_NS, 0) | st.integers(-(2**61), 2**61),
        st.floats() | st.floats(-2, 7),
        st.integers(-1, len(Signal)),
    ),
    max_size=30,
)


@given(st.lists(st.tuples(st.integers(-1, 30), wild_samples), max_size=30))
def test_no_input_keeps_the_tick_from_warning_afterwards(steps):
    monitor, now_ns = monitor_for(), 0
    for ticks, samples in steps:
        now_ns += ticks * TICK_NS
        packed = np.array(samples, SAMPLE_FIELDS)
        packed["time_ns"] += now_ns
        assert not monitor.tick(now_ns, packed).faults >> Fault.SOLVER_FAILED & 1
    samples, decisions = Drive(25, 100, [(20, 4)]).samples(), np.zeros(625, DECISION_FIELDS)
    samples["time_ns"] += now_ns + TICK_NS
    monitor.run(samples, now_ns + TICK_NS, decisions)
    assert at(decisions, 20)["stage"] == Stage.SILENT
    assert at(decisions, 23.5)["stage"] >= Stage.CHIME


def test_cut_records_are_refused():
    with pytest.raises(ValueError, match="whole records"):
        monitor_for().tick(0, bytes(25))


def test_a_number_that_is_no_signal_is_passed_over():
    def decisions(signal):
        samples = Drive(10, 100, [(5, 4)]).samples()
        samples["signal"][::7] = signal
        return run(monitor_for(), samples, 10).tobytes()

    assert decisions(-1) == decisions(-30) == decisions(len(Signal)) == decisions(2**32)
