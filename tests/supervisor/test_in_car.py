from dataclasses import replace
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.supervisor.drives import log_of
from calibration.supervisor.fitting import with_states
from cython_core.controller import Beliefs, Controller
from cython_core.samples import Signal, Zone
from edge.decision import Cause, Stage
from edge.monitor import Policy, create_monitor
from edge.profile import load_profile
from edge.supervisor.driving import DRIVING
from edge.supervisor.model import Strategy, load_model
from hil.supervisor.task import rule
from tests.drives import Drive, run, shared_tables, warnings_of
from tests.supervisor.models import flat, random_parameters

STRUCTURE = with_states(DRIVING, 3)
TABLES = random_parameters(STRUCTURE, np.random.default_rng(0)).into(STRUCTURE)
ALWAYS_URGENT = rule(DRIVING, lambda _: Stage.URGENT)


def decide(drive, model=None, policy=Policy.DEFAULT):
    profile = load_profile()
    monitor = create_monitor(
        replace(profile, supervisor=model), policy, tables=shared_tables(profile)
    )
    return run(monitor, drive.samples(), drive.duration_s)


def random_model(seed):
    random, counts = np.random.default_rng(seed), (2,) * prod(DRIVING.shape(DRIVING.visible))
    actions = tuple(random.integers(len(Stage), size=sum(counts)).tolist())
    return replace(
        TABLES, strategy=Strategy(counts, actions, flat(random.random((sum(counts), 3))))
    )


def levels(log, name):
    place, variable = next((i, v) for i, v in enumerate(DRIVING.variables, 1) if v.name == name)
    return [variable.levels[level] if level >= 0 else None for level in log[:, place]]


@pytest.fixture(scope="module")
def learnt(study):
    return load_model(study / "solved.json")


@given(
    glances=st.lists(
        st.tuples(st.floats(0, 35), st.floats(0.2, 6), st.sampled_from(Zone)), max_size=12
    ),
    speeds_kmh=st.tuples(st.floats(0, 180), st.floats(0, 180)),
    seed=st.integers(0, 2**16),
    kind=st.sampled_from(["learnt", "random", "silent", "imposed"]),
    spoilt=st.booleans(),
)
def test_no_supervisor_weakens_a_required_warning(learnt, glances, speeds_kmh, seed, kind, spoilt):
    drive = Drive(45, np.linspace(*speeds_kmh, 45 * 60), [*glances, (38, 6)], seed=seed)
    if spoilt:
        drive.spoil().silence(seed % 40, 2, Signal.SPEED).silence(seed % 37, 2, Signal.GAZE_ZONE)
    drive.set(Signal.HEART_RATE, drive.random.normal(70, 5, len(drive.times_s)))
    required = decide(drive)
    if kind == "imposed":
        drive.set(Signal.INTERVENTION, drive.random.integers(4, size=len(drive.times_s)))
    model = {"learnt": learnt, "silent": rule(DRIVING, lambda _: 0)}.get(kind) or random_model(seed)
    supervised = decide(drive, model)
    assert (supervised["stage"] >= required["stage"]).all()
    warned = required["stage"] > 0
    np.testing.assert_array_equal(supervised["cause"][warned], required["cause"][warned])
    np.testing.assert_array_equal(supervised["required_stage"], required["stage"])
    np.testing.assert_array_equal(supervised["faults"], required["faults"])


def test_without_a_model_the_fixed_stages_apply():
    decisions = decide(Drive(20, glances=[(5, 7)]))
    assert set(decisions["stage"].tolist()) == set(Stage)
    np.testing.assert_array_equal(decisions["stage"], decisions["required_stage"])


def test_an_armed_stage_starts_a_second_into_a_glance_and_ends_with_it():
    drive = Drive(20, 50, [(3, 0.8), (8.3, 1.6)])
    assert drive.warnings() == []
    ((start_s, end_s, cause),) = warnings_of(decide(drive, ALWAYS_URGENT))
    assert (start_s, end_s) == (pytest.approx(9.3, abs=0.1), pytest.approx(10.2, abs=0.2))
    assert cause == Cause.SUPERVISOR


@pytest.mark.parametrize(
    ("drive", "policy"),
    [
        (Drive(10, 15, [(3, 5)]), Policy.DEFAULT),
        (Drive(10, 50, [(3, 1.8, Zone.MIRROR)]), Policy.DEFAULT),
        (Drive(10, 50, [(3, 1.6)]), Policy.EOR),
    ],
    ids=["slow", "mirror check", "other policy"],
)
def test_it_adds_nothing_where_it_has_no_say(drive, policy):
    assert not decide(drive, ALWAYS_URGENT, policy)["stage"].any()


def test_a_second_is_summed_up_in_the_levels_that_the_model_names():
    log = log_of([decide(Drive(10.5, 100, [(2.3, 3.2), (8.2, 0.6, Zone.MIRROR)]))])
    assert set(levels(log, "pace")) == {"faster"}
    assert levels(log, "glance")[1:6] == ["none", "under 1 s", "under 2 s", "under 3 s", "none"]
    assert levels(log, "away")[1:6] == ["never", "under 80 %", "more", "more", "under 80 %"]
    assert levels(log, "away")[8] == "checks only"
    assert levels(log, "warned")[5] == "chime"
    assert set(levels(log, "heart_rate") + levels(log, "steering")) == {None}


def test_heart_rate_is_relative_to_the_drivers_own():
    drive = Drive(40)
    drive.set(Signal.HEART_RATE, np.where(drive.times_s < 30, 95, 105))
    seen = levels(log_of([decide(drive)]), "heart_rate")
    assert [seen[2], seen[20], seen[35]] == [None, "usual", "high"]


def test_seconds_without_gaze_are_no_steps():
    assert len(log_of([decide(Drive(30.5).silence(10, 10, Signal.GAZE_ZONE))])) in (20, 21)


def test_the_tick_arms_what_the_model_chooses_for_the_steps_that_it_logs():
    model = random_model(1)
    log = log_of([decide(Drive(60, glances=[(s, s / 20) for s in range(5, 55, 4)]), model)])
    beliefs, chosen = Beliefs(Controller(model), 1), []
    for step in log[:-1]:
        beliefs.update(step.tobytes())
        chosen += beliefs.actions()
    assert chosen == log[1:, 0].tolist()
    assert len(set(chosen)) > 2
