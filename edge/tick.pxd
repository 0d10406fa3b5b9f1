from libc.stdint cimport int64_t

from cython_core.controller cimport Controller
from cython_core.gaze cimport Gaze, GazeSettings
from cython_core.model cimport Status, Symmetric
from cython_core.readings cimport Readings, SignalLimits
from cython_core.risk cimport RiskSettings
from cython_core.samples cimport SIGNAL_COUNT, Sample
from cython_core.tables cimport Tables
from cython_core.vehicle cimport Vehicle
from edge.decision cimport DecisionRecord
from edge.policy cimport Evidence, PolicySettings, PolicyState
from edge.supervisor.supervision cimport Supervision

# What a policy remembers. All zeros is the start of a drive.
cdef struct Judgement:
    PolicyState policy
    Supervision supervision

# All that changes during a drive.
cdef struct State:
    bint started
    int64_t last_tick_ns
    int clock_fault_ticks
    Readings readings
    Vehicle vehicle
    Gaze gaze
    Status solver_status
    double stay_probability
    Symmetric belief
    Evidence evidence
    Judgement judgement


cdef class Monitor:
    cdef readonly Tables tables
    cdef Controller supervisor
    cdef double profile_gain_per_m
    cdef SignalLimits limits[<int>SIGNAL_COUNT]
    cdef GazeSettings gaze_settings
    cdef RiskSettings risk_settings
    cdef PolicySettings policy_settings
    cdef State state
    cdef State fresh_state

    cdef void step(
        self, int64_t now_ns, const Sample* samples, Py_ssize_t count, DecisionRecord* decision
    ) noexcept nogil
    cdef void judge(
        self, const PolicySettings* settings, Judgement* judgement, int elapsed_ticks,
        DecisionRecord* decision,
    ) noexcept nogil
    cdef int follow_clock(self, int64_t now_ns) noexcept nogil
    cdef void take_tracker_frames(
        self, int64_t now_ns, const Sample* samples, Py_ssize_t count
    ) noexcept nogil
    cdef void estimate_vehicle(
        self, int64_t now_ns, const Sample* samples, Py_ssize_t count
    ) noexcept nogil
    cdef void solve(self) noexcept nogil
    cdef void weigh_evidence(self, int64_t now_ns) noexcept nogil
    cdef void report(self, int64_t now_ns, DecisionRecord* decision) noexcept nogil
