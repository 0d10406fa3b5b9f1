"""A driver who owes nothing to the warning model, so that it can judge that model.

Steering follows a near and a far point (after Salvucci and Gray, 2004) with a reaction delay.
Glance lengths are log-normal, with the medians and tails of the 100-Car study. The responses to
warnings and the effects of drowsiness are assumptions, not measurements.
"""

cimport cython
from libc.math cimport M_PI, M_SQRT1_2, cos, erfc, fabs, fmax, fmin, sin

from cython_core.samples cimport Indicator
from edge.decision cimport Stage
from hil.simulation.driver cimport Driver
from hil.simulation.noise cimport Noise
from hil.simulation.world cimport LANE_WIDTH_M, STEP_S, World

from statistics import NormalDist

from hil.simulation.settings import DROWSINESS_STEEPNESS
from hil.simulation.targets import Target

cdef enum:
    NO_TASK, LIGHT_TASK, ABSORBED
cdef enum:
    LONGEST_DELAY_TICKS = 16

cdef double NEAR_S = 1.5, FAR_S = 3, NEAR_GAIN = 0.73, FAR_GAIN = 0.3, ARM_LAG_S = 0.12
cdef double LANE_CHANGE_S = 7, SIGNAL_FIRST_S = 2

# By stage: the chance of looking back, the median time to do so, the chance of giving up the side
# task, and the annoyance that it adds. Annoyance fades in minutes and dulls every response.
cdef double[4] LOOKS_BACK = [0, 0.3, 0.8, 0.97]
cdef double[4] RESPONSE_S = [0, 0.7, 0.5, 0.35]
cdef double[4] GIVES_UP = [0, 0.03, 0.15, 0.5]
cdef double[4] ANNOYS = [0, 0.005, 0.03, 0.1]
cdef double ANNOYANCE_FADES_S = 300
# The share of a lamp's effect that is left when the driver is absorbed.
cdef double ABSORBED_SEES = 0.3

# A driver whose drowsiness drifts responds between these two ends, in place of the above.
cdef double[4] ALERT_LOOKS_BACK = [0, 0.95, 0.97, 0.99], DROWSY_LOOKS_BACK = [0, 0.05, 0.5, 0.9]
cdef double[4] ALERT_RESPONSE_S = [0, 0.45, 0.4, 0.3], DROWSY_RESPONSE_S = [0, 1.1, 0.8, 0.5]
cdef double ALERT_ABSORBED_SEES = 0.85
# From wide awake to drowsy, task glances lengthen and steering errors grow by these shares.
cdef double DROWSY_GLANCES = 0.2, DROWSY_STEERING = 0.3
cdef double DROWSINESS_DRIFTS_S = 600, STEEPNESS = DROWSINESS_STEEPNESS

cdef int ROAD = Target.ROAD, LEFT_MIRROR = Target.LEFT_MIRROR, RIGHT_MIRROR = Target.RIGHT_MIRROR
cdef int CLUSTER = Target.CLUSTER
cdef tuple CHECKS = (
    *[Target.REAR_MIRROR, Target.LEFT_MIRROR, Target.CLUSTER] * 2,
    Target.RIGHT_MIRROR, Target.LEFT_WINDOW, Target.RIGHT_WINDOW,
)
cdef tuple TASKS = (
    *[Target.INFOTAINMENT, Target.LAP] * 2, Target.CLIMATE_CONTROLS, Target.PASSENGER_SEAT
)


cdef class TwoPointDriver(Driver):
    """The steering alone: always watches the road."""

    cdef double[LONGEST_DELAY_TICKS] intentions
    cdef int delay_ticks, tick
    cdef double aim, aim_speed, aim_acceleration
    cdef double misjudged_offset, misjudged_turn, drift, held_turn, seen_curvature

    def __init__(self, World world, Noise noise, double reaction_s):
        Driver.__init__(self, world, noise)
        self.delay_ticks = min(round(reaction_s / STEP_S), LONGEST_DELAY_TICKS - 1)

    cdef void steer(self, bint looking, double sloppiness) noexcept:
        """Turn the wheel towards the yaw rate that the driver chose a reaction time ago."""
        cdef World world = self.world
        cdef double v = fmax(world.speed, 3), aside, heading, near, far
        self.misjudged_offset = self.noise.wander(self.misjudged_offset, 0.14, STEP_S / 6)
        self.misjudged_turn = self.noise.wander(self.misjudged_turn, 0.04, STEP_S / 1)
        self.drift = self.noise.wander(self.drift, 0.04, STEP_S / 4)
        if looking:
            aside = world.offset - self.aim + sloppiness * self.misjudged_offset
            heading = world.heading - self.aim_speed / v
            # Both points lie ahead, so the driver sees a bend coming.
            self.seen_curvature = (
                world.curvature
                + world.curvature_rate * (self.delay_ticks * STEP_S + ARM_LAG_S)
                + self.aim_acceleration / (v * v)
            )
            near = self.seen_curvature * v * NEAR_S / 2 - aside / (v * NEAR_S) - heading
            far = self.seen_curvature * v * FAR_S / 2 - aside / (v * FAR_S) - heading
            self.held_turn = NEAR_GAIN * near + FAR_GAIN * far
        else:
            # Unseen, a correction is eased out and only the remembered bend is held.
            self.held_turn += (self.seen_curvature * v - self.held_turn) * STEP_S / 1
        self.tick = (self.tick + 1) % LONGEST_DELAY_TICKS
        self.intentions[(self.tick + self.delay_ticks) % LONGEST_DELAY_TICKS] = self.held_turn
        # The errors of hand and road are lateral accelerations, so they matter at every speed.
        cdef double error = sloppiness * (self.misjudged_turn + self.drift) / fmax(v, 14)
        cdef double turn = self.intentions[self.tick] + error
        self.steering_rate = (turn / (world.steer_gain * v) - world.steering_angle) / ARM_LAG_S


@cython.final
cdef class ScriptedDriver(TwoPointDriver):
    """A test driver: looks where the script says and holds the lane regardless."""

    cdef list glances
    cdef double ends_s

    def __init__(self, World world, Noise noise, glances):
        TwoPointDriver.__init__(self, world, noise, STEP_S)
        self.glances = sorted(glances, key=lambda glance: -glance.at_s)

    cdef void act(self, int stage) noexcept:
        cdef double now_s = self.world.time_s + STEP_S / 2
        if now_s >= self.ends_s:
            self.target = ROAD
        if self.glances and now_s >= self.glances[len(self.glances) - 1].at_s:
            glance = self.glances.pop()
            self.target, self.ends_s = glance.target, glance.at_s + glance.for_s
            self.head_share = 0.85 if glance.mover == "owl" else 0.05
        self.steer(True, 0.3)
        self.keep_distance(True)


@cython.final
cdef class IndependentDriver(TwoPointDriver):
    cdef double tasks_per_s, glance_median_s, heed
    cdef bint changes_lanes
    cdef int task_target, last_stage, lane
    cdef double look_until_s, task_until_s, next_lane_change_s, lane_change_from, nagged_s
    cdef double back_since_s, sleep_pressure
    cdef bint tires
    cdef Noise body

    def __init__(self, World world, Noise noise, Noise body, habits, bint changes_lanes):
        TwoPointDriver.__init__(self, world, noise, habits.reaction_s)
        self.tasks_per_s = habits.tasks_per_hour / 3600
        self.glance_median_s, self.heed = habits.glance_median_s, habits.heed
        self.changes_lanes = changes_lanes
        self.head_share = noise.uniform(0.45, 0.8)
        self.look_until_s = noise.uniform(3, 10)
        self.next_lane_change_s = noise.uniform(30, 180)
        self.body, self.tires = body, habits.drowsiness is not None
        if self.tires:
            start = min(max(habits.drowsiness, 1e-12), 1 - 1e-12)
            self.sleep_pressure = NormalDist().inv_cdf(start) / STEEPNESS

    cdef void act(self, int stage) noexcept:
        if self.tires:
            self._drift()
        self._follow_task()
        self._respond(stage)
        if self.changes_lanes:
            self._change_lane()
        if self.world.time_s >= self.look_until_s:
            self._shift_gaze()
        # The lane stays in the corner of the eye during a look at the cluster.
        self.steer(
            self.target == ROAD or self.target == CLUSTER,
            (1 + 0.25 * self.task) * (1 + DROWSY_STEERING * (self.drowsiness - 0.5)),
        )
        self.keep_distance(
            self.target == ROAD
            and self.world.time_s >= self.back_since_s + self.delay_ticks * STEP_S
        )

    cdef void _drift(self) noexcept:
        """Drowsiness has its own random numbers, and no warning changes it."""
        self.sleep_pressure = self.body.wander(self.sleep_pressure, 1, STEP_S / DROWSINESS_DRIFTS_S)
        self.drowsiness = erfc(-STEEPNESS * self.sleep_pressure * M_SQRT1_2) / 2

    cdef double _by_drowsiness(self, double steady, double alert, double drowsy) noexcept:
        return alert + self.drowsiness * (drowsy - alert) if self.tires else steady

    cdef void _follow_task(self) noexcept:
        """Side tasks start at random, and the driver drifts in and out of being absorbed."""
        cdef double now_s = self.world.time_s, luck = self.noise.uniform(0, 1)
        if self.task == NO_TASK:
            if luck < self.tasks_per_s * STEP_S:
                self.task = LIGHT_TASK
                self.task_target = TASKS[<int>self.noise.uniform(0, len(TASKS) - 1e-9)]
                self.task_until_s = now_s + self.noise.lognormal(22, 0.6)
                if self.target == ROAD:
                    self.look_until_s = fmin(self.look_until_s, now_s + 1)
        elif now_s >= self.task_until_s:
            self.task = NO_TASK
        elif luck < STEP_S / (40 if self.task == LIGHT_TASK else 20):
            self.task = LIGHT_TASK + ABSORBED - self.task

    cdef void _respond(self, int stage) noexcept:
        """A warning gets a hearing when it starts or rises, and each second while it lasts."""
        cdef double now_s = self.world.time_s
        cdef bint noticed = stage > self.last_stage or now_s >= self.nagged_s + 1 - STEP_S / 2
        self.last_stage = stage
        self.annoyance *= 1 - STEP_S / ANNOYANCE_FADES_S
        if stage == Stage.SILENT or not noticed:
            return
        self.nagged_s = now_s
        cdef double heed = self.heed * (1 - 0.7 * self.annoyance)
        if self.task == ABSORBED and stage == Stage.VISUAL:
            heed *= self._by_drowsiness(ABSORBED_SEES, ALERT_ABSORBED_SEES, ABSORBED_SEES)
        cdef double looks_back = self._by_drowsiness(
            LOOKS_BACK[stage], ALERT_LOOKS_BACK[stage], DROWSY_LOOKS_BACK[stage]
        )
        cdef double after_s = self._by_drowsiness(
            RESPONSE_S[stage], ALERT_RESPONSE_S[stage], DROWSY_RESPONSE_S[stage]
        )
        if self.target != ROAD and self.noise.chance(heed * looks_back):
            self.look_until_s = fmin(self.look_until_s, now_s + self.noise.lognormal(after_s, 0.3))
        if self.task != NO_TASK and self.noise.chance(heed * GIVES_UP[stage]):
            self.task = NO_TASK
        self.annoyance += ANNOYS[stage] * (1 - self.annoyance)

    cdef void _shift_gaze(self) noexcept:
        cdef Noise noise = self.noise
        cdef World world = self.world
        cdef double for_s
        cdef bint busy = (
            self.indicator != Indicator.OFF
            or fabs(world.offset) > 0.55
            or fabs(world.lateral_speed) > 0.25
            or self.acceleration < -1.5
        )
        if self.target != ROAD:
            self.target, self.back_since_s = ROAD, world.time_s
            if self.task == NO_TASK:
                for_s = noise.lognormal(7, 0.8)
            else:
                for_s = noise.lognormal(1.3 if self.task == LIGHT_TASK else 0.9, 0.6)
        elif busy:
            for_s = 0.2
        elif self.task == NO_TASK:
            self.target = CHECKS[<int>noise.uniform(0, len(CHECKS) - 1e-9)]
            for_s = noise.lognormal(0.62, 0.38)
        else:
            self.target = self.task_target
            for_s = noise.lognormal(self.glance_median_s, 0.6)
            for_s *= 1 + DROWSY_GLANCES * (self.drowsiness - 0.5)
            if self.task == ABSORBED:
                for_s *= 1.6
        self.look_until_s = world.time_s + fmin(fmax(for_s, 0.16), 60)

    cdef void _change_lane(self) noexcept:
        """Signal, check the mirror, then move over with one sine wave of lateral acceleration."""
        cdef World world = self.world
        cdef double signalled_s = world.time_s - self.next_lane_change_s
        cdef double share = (signalled_s - SIGNAL_FIRST_S) / LANE_CHANGE_S, phase, pace
        if signalled_s < 0:
            return
        if self.indicator == Indicator.OFF:
            if self.task != NO_TASK or self.target != ROAD or world.speed < 12:
                self.next_lane_change_s = world.time_s + 5
                return
            self.indicator = Indicator.RIGHT if self.lane else Indicator.LEFT
            self.target = RIGHT_MIRROR if self.lane else LEFT_MIRROR
            self.look_until_s = world.time_s + self.noise.lognormal(0.8, 0.25)
        elif share >= 1:
            self.indicator, self.changing_lane = Indicator.OFF, False
            self.aim = self.aim_speed = self.aim_acceleration = 0
            self.next_lane_change_s = world.time_s + self.noise.uniform(30, 240)
        elif share >= 0:
            if not self.changing_lane:
                self.changing_lane = True
                self.lane_change_from = LANE_WIDTH_M if self.lane else -LANE_WIDTH_M
                self.lane = 1 - self.lane
                world.offset += self.lane_change_from
            if world.has_lead and 0.5 <= share < 0.5 + STEP_S / LANE_CHANGE_S:
                world.lose_lead()
            phase, pace = 2 * M_PI * share, self.lane_change_from / LANE_CHANGE_S
            self.aim = self.lane_change_from * (1 - share + sin(phase) / (2 * M_PI))
            self.aim_speed = pace * (cos(phase) - 1)
            self.aim_acceleration = -pace * 2 * M_PI / LANE_CHANGE_S * sin(phase)
