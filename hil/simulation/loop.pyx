"""The closed loop: driver, instruments, the car's own tick and the world, once every 40 ms."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from cython_core.samples cimport Sample, SampleBuffer, Signal
from edge.decision cimport Decision, DecisionRecord
from hil.simulation.driver cimport Driver
from hil.simulation.instruments cimport Instruments
from hil.simulation.world cimport LANE_WIDTH_M, STEP_S, World

TRUTH_FIELDS = [
    ("time_ns", "<i8"),
    *[(name, "u1") for name in ("target", "zone", "task", "stage")],
    *[(name, "?") for name in ("changing_lane", "out_of_lane", "conflict", "crashed")],
    *[
        (name, "<f4")
        for name in (
            "speed_mps", "lane_offset_m", "lane_heading_rad", "lane_curvature_per_m",
            "steering_angle_rad", "lead_distance_m", "time_to_collision_s", "annoyance",
            "drowsiness",
        )
    ],
]
# Nineteen signals of the car and five frames of a 120 Hz tracker, with room to spare.
MOST_SAMPLES_PER_TICK = 56

cdef double CAR_WIDTH_M = 1.8, CONFLICT_S = 1.5, CREEPING_MPS = 3

cdef packed struct Truth:
    int64_t time_ns
    uint8_t target, zone, task, stage
    uint8_t changing_lane, out_of_lane, conflict, crashed
    float speed_mps, lane_offset_m, lane_heading_rad, lane_curvature_per_m
    float steering_angle_rad, lead_distance_m, time_to_collision_s, annoyance, drowsiness


cdef void* rows_of(array, Py_ssize_t needed_bytes) except NULL:
    """The memory of a contiguous array, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void* memory = view.buf
    cdef Py_ssize_t size = view.len
    PyBuffer_Release(&view)
    if size < needed_bytes:
        raise ValueError("the array is too short")
    return memory


@cython.final
cdef class Loop:
    cdef World world
    cdef Driver driver
    cdef Instruments instruments
    cdef SampleBuffer measured
    cdef object tick
    cdef bint heard
    cdef int warning
    cdef int64_t now_ns

    def __init__(self, Instruments instruments, monitor, bint heard):
        self.world, self.driver = instruments.world, instruments.driver
        self.instruments, self.heard = instruments, heard
        self.tick = None if monitor is None else monitor.tick
        self.measured = SampleBuffer(MOST_SAMPLES_PER_TICK)

    def run(self, truth, decisions, samples, int intervention):
        """Fill `truth`, and `decisions` if there is a monitor. Returns the count of samples."""
        cdef Py_ssize_t ticks = len(truth), count = 0, row
        cdef Truth* truths = <Truth*>rows_of(truth, ticks * sizeof(Truth))
        cdef DecisionRecord* records = <DecisionRecord*>rows_of(
            decisions, 0 if self.tick is None else ticks * sizeof(DecisionRecord)
        )
        cdef Sample* written = <Sample*>rows_of(
            samples, ticks * self.measured.capacity * sizeof(Sample)
        )
        cdef int stage
        for row in range(ticks):
            stage = max(self.warning, intervention)
            self.driver.act(stage)
            self.measured.clear()
            self.instruments.measure(self.now_ns, self.measured)
            self.measured.add(self.now_ns, Signal.WARNING_ACTIVE, stage > 0)
            memcpy(written + count, self.measured.samples, self.measured.count * sizeof(Sample))
            count += self.measured.count
            if self.tick is not None:
                records[row] = (<Decision?>self.tick(self.now_ns, self.measured)).record
                self.warning = records[row].stage if self.heard else 0
            self._note(truths + row, stage)
            self.world.advance(self.driver.steering_rate, self.driver.acceleration)
            self.now_ns += <int64_t>(STEP_S * 1e9 + 0.5)
        return count

    cdef void _note(self, Truth* truth, int stage) noexcept:
        cdef World world = self.world
        cdef Driver driver = self.driver
        cdef double closing = world.speed - world.lead_speed
        truth.time_ns, truth.stage = self.now_ns, stage
        truth.target, truth.zone = driver.target, self.instruments.places[driver.target].zone
        truth.task, truth.annoyance = driver.task, driver.annoyance
        truth.drowsiness = driver.drowsiness
        truth.speed_mps, truth.steering_angle_rad = world.speed, world.steering_angle
        truth.lane_offset_m, truth.lane_heading_rad = world.offset, world.heading
        truth.lane_curvature_per_m = world.curvature
        truth.lead_distance_m = world.lead_gap if world.has_lead else NAN
        truth.time_to_collision_s = (
            world.lead_gap / closing if world.has_lead and closing > 0 else INFINITY
        )
        truth.changing_lane = driver.changing_lane
        truth.out_of_lane = (
            not driver.changing_lane and fabs(world.offset) > (LANE_WIDTH_M - CAR_WIDTH_M) / 2
        )
        truth.crashed = world.crashed
        truth.conflict = world.crashed or (
            truth.time_to_collision_s < CONFLICT_S and closing > CREEPING_MPS
        )
