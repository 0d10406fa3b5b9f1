"""Several policies that judge one monitor's evidence, so that a drive is ticked only once."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memset

from cython_core.samples cimport Sample
from edge.decision cimport DecisionRecord, Stage
from edge.policy cimport PolicySettings
from edge.tick cimport Judgement, Monitor

from edge.tick import TICK_NS

cdef enum:
    MOST_POLICIES = 32


@cython.final
cdef class Panel:
    """Stands in for `monitor` in a replay.

    `warned` grows by a uint32 a tick, whose bit n is set while policy n warns.
    """

    cdef Monitor monitor
    cdef int count
    cdef PolicySettings settings[MOST_POLICIES]
    cdef Judgement judgements[MOST_POLICIES]
    cdef readonly bytearray warned

    def __cinit__(self, Monitor monitor not None, policies):
        if len(policies) > MOST_POLICIES:
            raise ValueError(f"a panel holds at most {MOST_POLICIES} policies")
        self.monitor, self.count = monitor, len(policies)
        for number, settings in enumerate(policies):
            self.settings[number] = vars(settings)
        self.reset()

    def reset(self):
        self.monitor.reset()
        memset(self.judgements, 0, sizeof(self.judgements))
        self.warned = bytearray()

    def run(self, samples, int64_t first_tick_ns, decisions):
        """As `Monitor.run`, for NumPy arrays."""
        cdef const uint8_t[::1] given = samples.view("u1")
        cdef uint8_t[::1] filled = decisions.view("u1")
        cdef Py_ssize_t sample_count = given.shape[0] // sizeof(Sample)
        cdef Py_ssize_t tick_count = filled.shape[0] // sizeof(DecisionRecord)
        cdef const Sample* sample = <const Sample*>&given[0] if sample_count else NULL
        cdef DecisionRecord* decision
        cdef Py_ssize_t tick, first = 0, last = 0, start = len(self.warned)
        cdef int64_t now_ns, period_ns = TICK_NS
        self.warned += bytes(tick_count * sizeof(uint32_t))
        cdef uint32_t* warned = <uint32_t*>(<char*>self.warned + start)
        for tick in range(tick_count):
            now_ns, decision = first_tick_ns + tick * period_ns, <DecisionRecord*>&filled[0] + tick
            while last < sample_count and sample[last].time_ns <= now_ns:
                last += 1
            self.monitor.step(now_ns, sample + first, last - first, decision)
            warned[tick] = self.poll(decision[0])
            first = last
        return last

    cdef uint32_t poll(self, DecisionRecord decision) noexcept:
        cdef uint32_t warned = 0
        cdef int number
        for number in range(self.count):
            self.monitor.judge(&self.settings[number], &self.judgements[number], 1, &decision)
            warned |= <uint32_t>(decision.stage != Stage.SILENT) << number
        return warned
