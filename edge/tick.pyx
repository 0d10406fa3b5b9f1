"""The one tick: timestamped samples in, a decision out. It reads no clock and allocates nothing."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN, round, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

from cython_core.gaze cimport (
    agreed_ticks, current_zone, finish_gaze_tick, restart_gaze_clock, shut_s, take_frame
)
from cython_core.gaze_classifier cimport set_classifier
from cython_core.glance_filter cimport (
    Glance, age_hypotheses, mean_belief, median_glance, set_rates
)
from cython_core.kalman cimport steady_on_road
from cython_core.lead_tracker cimport Track
from cython_core.model cimport step_s
from cython_core.readings cimport forget_readings, reading, take_sample
from cython_core.risk cimport Risk, assess_risk
from cython_core.samples cimport Indicator, Signal, Zone
from cython_core.steer_gain cimport start_steer_gain
from cython_core.straight_ahead cimport start_straight_ahead
from cython_core.vehicle cimport bend_ahead_deg, restart_vehicle_clock, update_vehicle
from edge.decision cimport Decision, Fault
from edge.policy cimport Rule, decide
from edge.supervisor.supervision cimport supervise

from cython_core.gaze_model import DWELL_KNOTS_S
from cython_core.signals import KINDS

cdef enum:
    PERIOD_NS = 40_000_000
    # Up to a second of missed ticks is caught up with. More is a jump of the clock.
    SECOND_TICKS = 25

TICK_NS = PERIOD_NS

cdef double LEARNING_SPEED_MPS = 10 / 3.6


cdef inline bint from_tracker(int64_t signal) noexcept nogil:
    # Without the casts Cython compares as an unsigned enum, and a negative number passes.
    return <int64_t>Signal.GAZE_YAW <= signal <= <int64_t>Signal.GAZE_ZONE


cdef inline Py_ssize_t record_count(Py_buffer* view, size_t size, str name) except -1:
    if view.len % size:
        raise ValueError(f"{name} must hold whole records of {size} bytes")
    return view.len // size


@cython.final
cdef class Monitor:
    """Made by `edge.monitor.create_monitor`."""

    def __cinit__(
        self, Tables tables not None, gaze_model, risk_model, policy_settings,
        timeouts_s, bint learn_straight_ahead, Controller supervisor,
    ):
        self.tables, self.supervisor = tables, supervisor
        self.profile_gain_per_m = tables.solver.parameters.steer_gain
        self.policy_settings, self.risk_settings = vars(policy_settings), vars(risk_model)
        for signal, kind in KINDS.items():
            self.limits[<int>signal] = SignalLimits(
                kind.low, kind.high, int(timeouts_s.get(signal, kind.timeout_s) * 1e9),
                kind.choices is not None,
            )
        set_classifier(&self.gaze_settings.classifier, gaze_model.zones, gaze_model.classifier)
        set_rates(&self.gaze_settings.rates, gaze_model.dynamics, DWELL_KNOTS_S)
        self.gaze_settings.learn_straight_ahead = learn_straight_ahead
        cdef State* state = &self.fresh_state
        start_steer_gain(&state.vehicle.steering)
        start_straight_ahead(&state.gaze.eyes.ahead)
        start_straight_ahead(&state.gaze.head.ahead)
        state.gaze.eyes.ahead.learnt = state.gaze.head.ahead.learnt = not learn_straight_ahead
        state.stay_probability = 1
        self.reset()

    def reset(self):
        """Start a new drive, forgetting all that was learnt."""
        self.state = self.fresh_state

    def invalid_counts(self):
        """How many samples of each signal were NaN or implausible in this drive."""
        counts = {signal: self.state.readings.invalid_count[<int>signal] for signal in KINDS}
        return {signal: count for signal, count in counts.items() if count}

    def tick(self, int64_t now_ns, samples):
        """Decide at `now_ns`, given the packed samples that came since the last tick."""
        cdef Decision decision = Decision.__new__(Decision)
        cdef Py_buffer view
        cdef Py_ssize_t count
        PyObject_GetBuffer(samples, &view, PyBUF_SIMPLE)
        try:
            count = record_count(&view, sizeof(Sample), "samples")
            with nogil:
                self.step(now_ns, <const Sample*>view.buf, count, &decision.record)
        finally:
            PyBuffer_Release(&view)
        return decision

    def run(self, samples, int64_t first_tick_ns, decisions):
        """Fill `decisions`, a tick each, from time-sorted samples. Returns how many it used."""
        cdef Py_buffer given, filled
        cdef Py_ssize_t sample_count, tick_count, tick, first = 0, last = 0
        cdef const Sample* sample
        cdef int64_t now_ns
        # Releasing a zeroed view does nothing.
        memset(&filled, 0, sizeof(filled))
        PyObject_GetBuffer(samples, &given, PyBUF_SIMPLE)
        try:
            PyObject_GetBuffer(decisions, &filled, PyBUF_WRITABLE)
            sample = <const Sample*>given.buf
            sample_count = record_count(&given, sizeof(Sample), "samples")
            tick_count = record_count(&filled, sizeof(DecisionRecord), "decisions")
            with nogil:
                for tick in range(tick_count):
                    now_ns = first_tick_ns + tick * PERIOD_NS
                    while last < sample_count and sample[last].time_ns <= now_ns:
                        last += 1
                    self.step(
                        now_ns, sample + first, last - first, <DecisionRecord*>filled.buf + tick
                    )
                    first = last
        finally:
            PyBuffer_Release(&filled)
            PyBuffer_Release(&given)
        return last

    cdef void step(
        self, int64_t now_ns, const Sample* samples, Py_ssize_t count, DecisionRecord* decision
    ) noexcept nogil:
        cdef State* state = &self.state
        cdef int elapsed_ticks = self.follow_clock(now_ns), _
        self.estimate_vehicle(now_ns, samples, count)
        cdef double speed_mps = state.vehicle.situation.speed_mps
        cdef Symmetric on_road = steady_on_road(&self.tables.solver.model, speed_mps)
        for _ in range(elapsed_ticks):
            age_hypotheses(
                &state.gaze.glances, &self.tables.solver.model, on_road, speed_mps,
                state.stay_probability,
            )
        self.take_tracker_frames(now_ns, samples, count)
        finish_gaze_tick(&state.gaze, &self.gaze_settings, speed_mps >= LEARNING_SPEED_MPS, now_ns)
        self.solve()
        self.weigh_evidence(now_ns)
        self.report(now_ns, decision)
        self.judge(&self.policy_settings, &state.judgement, elapsed_ticks, decision)

    cdef void judge(
        self, const PolicySettings* settings, Judgement* judgement, int elapsed_ticks,
        DecisionRecord* decision,
    ) noexcept nogil:
        """Finish the decision under one policy. Nothing before this depends on the policy."""
        cdef const Evidence* evidence = &self.state.evidence
        cdef int _
        for _ in range(elapsed_ticks):
            decide(&judgement.policy, settings, evidence)
        decision.stage, decision.cause = judgement.policy.stage, judgement.policy.cause
        decision.threshold_s = judgement.policy.threshold_ticks * step_s()
        supervise(
            &judgement.supervision, NULL if self.supervisor is None else &self.supervisor.network,
            settings.rule == Rule.DEFAULT_RULE, evidence, &self.state.readings, decision,
        )

    cdef int follow_clock(self, int64_t now_ns) noexcept nogil:
        """How many ticks have passed. After a jump no earlier sample can be trusted."""
        cdef State* state = &self.state
        cdef double ticks = (<double>now_ns - <double>state.last_tick_ns) / PERIOD_NS
        state.last_tick_ns = now_ns
        state.clock_fault_ticks = max(state.clock_fault_ticks - 1, 0)
        if state.started and 0 <= ticks <= SECOND_TICKS:
            return max(<int>(ticks + 0.5), 1)
        state.clock_fault_ticks = SECOND_TICKS if state.started else 0
        state.started = True
        forget_readings(&state.readings)
        restart_vehicle_clock(&state.vehicle, now_ns)
        restart_gaze_clock(&state.gaze, now_ns)
        return 1

    cdef void take_tracker_frames(
        self, int64_t now_ns, const Sample* samples, Py_ssize_t count
    ) noexcept nogil:
        """A frame ends where its time changes or one of its signals comes again."""
        cdef Readings* readings = &self.state.readings
        cdef uint64_t in_frame = 0
        cdef int64_t frame_ns = 0, time_ns, signal
        cdef Py_ssize_t i
        for i in range(count):
            signal, time_ns = samples[i].signal, min(samples[i].time_ns, now_ns)
            if not from_tracker(signal):
                continue
            if in_frame and (time_ns != frame_ns or in_frame >> signal & 1):
                take_frame(&self.state.gaze, &self.gaze_settings, readings, frame_ns)
                in_frame = 0
            in_frame |= <uint64_t>1 << signal
            frame_ns = time_ns
            # The gaze moves too fast for an earlier value to stand in, as other signals' may.
            if not take_sample(readings, &self.limits[signal], signal, time_ns, samples[i].value):
                readings.expires_ns[signal] = time_ns + self.limits[signal].timeout_ns
                readings.value[signal] = (
                    0 if signal == Signal.GAZE_QUALITY or signal == Signal.HEAD_QUALITY else NAN
                )
        if in_frame:
            take_frame(&self.state.gaze, &self.gaze_settings, readings, frame_ns)

    cdef void estimate_vehicle(
        self, int64_t now_ns, const Sample* samples, Py_ssize_t count
    ) noexcept nogil:
        cdef State* state = &self.state
        cdef int64_t signal
        cdef Py_ssize_t i
        state.readings.arrived = 0
        for i in range(count):
            signal = samples[i].signal
            if 0 <= signal < <int64_t>SIGNAL_COUNT and not from_tracker(signal):
                take_sample(
                    &state.readings, &self.limits[signal], signal, min(samples[i].time_ns, now_ns),
                    samples[i].value,
                )
        update_vehicle(
            &state.vehicle, &state.readings, self.profile_gain_per_m,
            self.limits[<int>Signal.LANE_OFFSET].timeout_ns * 1e-9, now_ns,
        )
        state.gaze.bend_deg = bend_ahead_deg(&state.vehicle, &state.readings, now_ns)

    cdef void solve(self) noexcept nogil:
        """Runs on the road too, so that a glance's first ticks count before it is recognised."""
        cdef State* state = &self.state
        cdef double look_back = 1
        state.belief = mean_belief(&state.gaze.glances)
        state.solver_status = self.tables.solve(&state.vehicle.situation, state.belief, &look_back)
        state.stay_probability = 1 - look_back

    cdef void weigh_evidence(self, int64_t now_ns) noexcept nogil:
        cdef State* state = &self.state
        cdef const Gaze* gaze = &state.gaze
        cdef const Vehicle* car = &state.vehicle
        cdef Glance glance = median_glance(&gaze.glances) if gaze.away else Glance(0, 0)
        cdef Zone zone = current_zone(gaze)
        cdef double indicator = car.indicator
        cdef int glance_ticks = max(glance.age_ticks, agreed_ticks(gaze, now_ns)) * gaze.away
        state.evidence = Evidence(
            on_road=zone == Zone.ROAD,
            away=gaze.away,
            surely_away=gaze.away and gaze.last_frame_away,
            # A zone without a direction gets the benefit of the doubt.
            into_signalled_turn=(zone == Zone.WINDOW or zone == Zone.MIRROR) and (
                (indicator == <int>Indicator.LEFT and not gaze.away_yaw_deg < 0)
                or (indicator == <int>Indicator.RIGHT and not gaze.away_yaw_deg > 0)
            ),
            zone=zone,
            glance_ticks=glance_ticks,
            shut_s=shut_s(gaze),
            warning_index=glance.warning_index,
            steady_threshold_ticks=round(
                self.tables.steady_threshold_s(
                    car.situation.speed_mps, car.situation.steer_gain_per_m
                ) / step_s()
            ),
            risk=Risk(NAN, NAN),
            speed_kmh=car.situation.speed_mps * 3.6,
        )
        # A look at the signalled side is part of the manoeuvre, and counts as half its length.
        cdef double glance_s = glance_ticks * step_s() / (1 + state.evidence.into_signalled_turn)
        if zone != Zone.UNKNOWN:
            state.evidence.risk = assess_risk(
                &self.risk_settings, zone, glance_s, &car.lane,
                car.speed.speed_mps * sqrt(state.belief.hh), indicator, &car.leads.lead,
                car.situation.acceleration_mps2,
            )

    cdef void report(self, int64_t now_ns, DecisionRecord* decision) noexcept nogil:
        cdef const State* state = &self.state
        cdef const Evidence* evidence = &state.evidence
        cdef const Gaze* gaze = &state.gaze
        cdef const Vehicle* car = &state.vehicle
        cdef const double* lane = &car.lane.estimate.mean[0]
        cdef const Track* lead = &car.leads.lead
        decision.time_ns = now_ns
        decision.faults = (
            gaze.lost << Fault.GAZE_UNAVAILABLE
            | (not car.speed.tracking) << Fault.SPEED_UNAVAILABLE
            | gaze.frozen << Fault.TRACKER_FROZEN
            | (gaze.learning and not gaze.lost) << Fault.LEARNING_STRAIGHT_AHEAD
            | (state.clock_fault_ticks > 0) << Fault.CLOCK_JUMP
            | (state.solver_status != Status.SOLVED) << Fault.SOLVER_FAILED
        )
        decision.zone = Zone.UNKNOWN if gaze.lost else evidence.zone
        decision.solver_status = state.solver_status
        decision.away_probability = NAN if gaze.lost else gaze.glances.away_probability
        decision.glance_s = (
            NAN if evidence.zone == Zone.UNKNOWN else evidence.glance_ticks * step_s()
        )
        decision.warning_index = NAN if evidence.zone == Zone.UNKNOWN else evidence.warning_index
        decision.lane_risk, decision.headway_risk = evidence.risk.lane, evidence.risk.headway
        decision.speed_mps = car.speed.speed_mps
        decision.acceleration_mps2 = car.speed.acceleration_mps2
        decision.yaw_rate_radps = reading(&state.readings, Signal.YAW_RATE, now_ns)
        decision.steering_angle_rad = reading(&state.readings, Signal.STEERING_ANGLE, now_ns)
        decision.steer_gain_per_m = car.steering.gain_per_m
        decision.steering_offset_rad = car.steering.offset_rad
        decision.lane_offset_m = lane[0] if car.lane.tracking else NAN
        decision.lane_heading_rad = (
            lane[1] / car.speed.speed_mps
            if car.lane.tracking and car.speed.speed_mps > 1 else NAN
        )
        decision.lead_distance_m = lead.estimate.mean[0] if lead.alive else NAN
        decision.lead_relative_speed_mps = lead.estimate.mean[1] if lead.alive else NAN
