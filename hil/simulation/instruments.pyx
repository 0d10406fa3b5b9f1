"""What the car's sensors, its lane camera and radar, and a tracker report of the simulation."""

cimport cython
from libc.math cimport M_PI, NAN, fmax, fmin, remainder

from cython_core.samples cimport Signal, Zone
from hil.simulation.world cimport LANE_WIDTH_M, STEP_S

from hil.simulation.targets import PLACES

cdef double DEGREE = M_PI / 180
# Time constants: a saccade is over in about 0.1 s and a head turn in 0.4 s.
cdef double EYES_S = 0.035, HEAD_S = 0.12
cdef double MISCLASSIFIED = 0.02


@cython.final
cdef class Instruments:
    def __init__(self, World world, Driver driver, Noise noise, sensors):
        self.world, self.driver, self.noise = world, driver, noise
        for target, (yaw_deg, pitch_deg, zone) in PLACES.items():
            self.places[target] = Place(yaw_deg * DEGREE, pitch_deg * DEGREE, zone)
        self.scale, self.frame_s = sensors.noise, 1 / sensors.tracker_hz
        self.sees_eyes, self.sees_head = sensors.tracker == "eye", sensors.tracker != "zone"
        self.lane_camera, self.heart_rate = sensors.lane_camera, sensors.heart_rate
        self.display = -1 if sensors.display is None else sensors.display
        self.interventions = sensors.interventions
        self.next_blink_s = 2

    cdef void measure(self, int64_t now_ns, SampleBuffer samples) noexcept:
        """Add the tracker's frames since the last call, then the other signals as they are now."""
        cdef World world = self.world
        cdef Driver driver = self.driver
        while self.next_frame_ns <= now_ns:
            self._track(self.next_frame_ns, samples)
            self.frames += 1
            # Whole microseconds, which a signal table's times hold exactly.
            self.next_frame_ns = <int64_t>(self.frames * self.frame_s * 1e6 + 0.5) * 1000

        cdef double yaw_rate = world.steer_gain * world.speed * world.steering_angle
        samples.add(now_ns, Signal.SPEED, fmax(self._blur(world.speed, 0.03), 0))
        samples.add(now_ns, Signal.ACCELERATION, self._blur(world.acceleration, 0.05))
        samples.add(now_ns, Signal.YAW_RATE, self._blur(yaw_rate, 0.001))
        samples.add(now_ns, Signal.STEERING_ANGLE, self._blur(world.steering_angle, 0.0005))
        samples.add(now_ns, Signal.STEERING_RATE, self._blur(driver.steering_rate, 0.005))
        samples.add(now_ns, Signal.INDICATOR, driver.indicator)
        samples.add(now_ns, Signal.BRAKE, world.acceleration < -0.7)
        if self.lane_camera:
            self.camera_bias = self.noise.wander(self.camera_bias, 0.02 * self.scale, STEP_S / 2)
            # A camera reports the lane that the car is in, whichever the driver meant.
            samples.add(
                now_ns,
                Signal.LANE_OFFSET,
                remainder(self._blur(world.offset + self.camera_bias, 0.02), LANE_WIDTH_M),
            )
            samples.add(now_ns, Signal.LATERAL_SPEED, self._blur(world.lateral_speed, 0.03))
            samples.add(now_ns, Signal.LANE_HEADING, self._blur(world.heading, 0.001))
            samples.add(now_ns, Signal.LANE_CURVATURE, self._blur(world.curvature, 5e-5))
            samples.add(now_ns, Signal.LANE_WIDTH, self._blur(LANE_WIDTH_M, 0.02))
        if world.has_lead:
            samples.add(now_ns, Signal.LEAD_DISTANCE, fmax(self._blur(world.lead_gap, 0.2), 0))
            samples.add(
                now_ns, Signal.LEAD_RELATIVE_SPEED, self._blur(world.lead_speed - world.speed, 0.1)
            )
        if self.display >= 0 and now_ns % 1_000_000_000 == 0:
            samples.add(now_ns, Signal.DISPLAY, self.display)
        if self.interventions and now_ns % 1_000_000_000 == 0:
            samples.add(
                now_ns,
                Signal.INTERVENTION,
                self.noise.chance(self.interventions) * <int>self.noise.uniform(1, 4 - 1e-9),
            )
        cdef double drowsier = driver.drowsiness - 0.5
        if self.heart_rate:
            self.arousal += (driver.task - self.arousal) * STEP_S / 4
            if now_ns % 1_000_000_000 == 0:
                samples.add(
                    now_ns, Signal.HEART_RATE, self._blur(70 + 5 * self.arousal - 8 * drowsier, 3)
                )
                samples.add(
                    now_ns,
                    Signal.HEART_RATE_VARIABILITY,
                    fmax(self._blur(48 - 9 * self.arousal + 16 * drowsier, 6), 0),
                )

    cdef void _track(self, int64_t time_ns, SampleBuffer samples) noexcept:
        cdef Noise noise = self.noise
        cdef Place place = self.places[self.driver.target]
        cdef double now_s = time_ns / 1e9, share = self.driver.head_share
        if self.scale and now_s >= self.next_blink_s:
            self.blink_ends_s = now_s + noise.uniform(0.1, 0.25)
            self.next_blink_s = now_s + 0.5 + noise.lognormal(3, 0.6)
        cdef bint shut = now_s < self.blink_ends_s or place.zone == Zone.CLOSED

        if not self.sees_head:
            if now_s < self.blink_ends_s:
                place.zone = Zone.UNKNOWN
            elif noise.chance(MISCLASSIFIED * self.scale):
                place.zone = Zone.CABIN if place.zone == Zone.ROAD else Zone.ROAD
            samples.add(time_ns, Signal.GAZE_ZONE, place.zone)
            return

        # The gaze roams about its target. It does so without noise too, or it would look frozen.
        self.scan_yaw = noise.wander(self.scan_yaw, 2.5 * DEGREE, self.frame_s / 0.8)
        self.scan_pitch = noise.wander(self.scan_pitch, 1.2 * DEGREE, self.frame_s / 0.8)
        cdef double yaw = place.yaw + self.scan_yaw, pitch = place.pitch + self.scan_pitch
        cdef double eyes = fmin(self.frame_s / EYES_S, 1), head = fmin(self.frame_s / HEAD_S, 1)
        self.gaze_yaw += (yaw - self.gaze_yaw) * eyes
        self.gaze_pitch += (pitch - self.gaze_pitch) * eyes
        self.head_yaw += (share * yaw - self.head_yaw) * head
        self.head_pitch += (share * pitch - self.head_pitch) * head
        samples.add(time_ns, Signal.HEAD_YAW, self._blur(self.head_yaw, 0.4 * DEGREE))
        samples.add(time_ns, Signal.HEAD_PITCH, self._blur(self.head_pitch, 0.4 * DEGREE))
        if self.sees_eyes:
            yaw = NAN if shut else self._blur(self.gaze_yaw, 1.5 * DEGREE)
            pitch = NAN if shut else self._blur(self.gaze_pitch, 1.5 * DEGREE)
            samples.add(time_ns, Signal.GAZE_YAW, yaw)
            samples.add(time_ns, Signal.GAZE_PITCH, pitch)
            # Lids hide the pupils more, the further down the driver looks.
            samples.add(time_ns, Signal.GAZE_QUALITY, 0 if shut else 0.95 + fmin(pitch, 0) / 4)
            samples.add(time_ns, Signal.EYE_CLOSURE, shut)

    cdef double _blur(self, double value, double sigma) noexcept:
        return value + self.scale * sigma * self.noise.normal()
