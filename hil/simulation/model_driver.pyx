"""The model's own driver: steers and glances by SRMCE, solved afresh at every step.

This driver keeps one lane and takes no notice of warnings.
"""

cimport cython
from libc.math cimport exp, sqrt

from cython_core.kalman cimport steady_on_road, step_off_road, step_on_road
from cython_core.model cimport CAR_HORIZON, Model, Sensor, Situation, Symmetric
from cython_core.riccati cimport Steering, first_steering
from cython_core.solver cimport Solver
from hil.simulation.driver cimport Driver
from hil.simulation.noise cimport Noise
from hil.simulation.world cimport STEP_S, World

from hil.simulation.targets import Target

cdef int ROAD = Target.ROAD, DISPLAY = Target.INFOTAINMENT

# The truth less the driver's estimate of it, and the covariance that the driver gives that error.
cdef struct Belief:
    double offset_error
    double heading_error
    Symmetric covariance


@cython.final
cdef class ModelDriver(Driver):
    """`watching` is the belief of a twin who never looks away. A look at the road adopts it."""

    cdef Solver solver
    cdef Belief belief, watching
    cdef double lateral_speed_variance, last_speed
    cdef bint switches

    def __init__(self, World world, Noise noise, parameters):
        Driver.__init__(self, world, noise)
        self.solver = Solver(parameters)
        self.lateral_speed_variance = parameters.process_variance.lateral_speed
        self.last_speed = world.speed
        self.watching = Belief(0, 0, steady_on_road(&self.solver.model, world.speed))

    cdef void act(self, int stage) noexcept:
        cdef World world = self.world
        if self.switches:
            self.target = ROAD + DISPLAY - self.target
        self._disturb_and_sense()
        self.keep_distance(self.target == ROAD)

        cdef Model* model = &self.solver.model
        cdef Situation now = Situation(world.speed, self.acceleration, world.steer_gain)
        cdef Steering policy = first_steering(model, &now, world.curvature, CAR_HORIZON)
        self.steering_rate = (
            policy.offset_gain * (world.offset - self.belief.offset_error)
            + policy.heading_gain * (world.heading - self.belief.heading_error)
            + policy.angle_gain * world.steering_angle
            + policy.feedforward
            + sqrt(policy.variance) * self.noise.normal()
        )
        cdef double probability = 1
        self.solver.solve(
            &now, steady_on_road(model, world.speed), self.belief.covariance, &probability
        )
        if self.target == ROAD:
            probability = 1 / (1 + exp(-model.switch_reward) / self.solver.work.values[1])
        self.switches = self.noise.chance(probability)
        self.last_speed = world.speed

    cdef void _disturb_and_sense(self) noexcept:
        """Add the last step's process noise to the car, and filter what the driver now senses."""
        cdef Model* model = &self.solver.model
        cdef double offset = sqrt(model.process_y) * self.noise.normal()
        cdef double heading = sqrt(model.process_h) * self.noise.normal()
        self.world.offset += offset
        self.world.heading += heading
        self.world.lateral_speed += sqrt(self.lateral_speed_variance) * self.noise.normal()
        self.watching.covariance = step_on_road(model, self.watching.covariance, self.last_speed)
        cdef Sensor on = model.on_road, off = model.off_road
        cdef double blur_y = self.noise.normal(), blur_h = self.noise.normal()
        self._filter(&self.watching, offset, heading, on, blur_y, blur_h)
        if self.target == ROAD:
            self.belief = self.watching
        else:
            self.belief.covariance = step_off_road(model, self.belief.covariance, self.last_speed)
            blur_y = self._blurred(blur_y, on.seen_y * on.noise_y / off.noise_y)
            blur_h = self._blurred(blur_h, on.seen_h * on.noise_h / off.noise_h)
            self._filter(&self.belief, offset, heading, off, blur_y, blur_h)

    cdef double _blurred(self, double twins, double share) noexcept:
        """The view while away is the twin's with more noise, so a look back forgets nothing."""
        share = min(share, 1.0)
        return sqrt(share) * twins + sqrt(1 - share) * self.noise.normal()

    cdef void _filter(
        self, Belief* belief, double offset, double heading, Sensor z, double blur_y, double blur_h
    ) noexcept:
        """e <- A e + w, then e <- e - S R^-1 (e + sensor noise), with S the new covariance."""
        offset += belief.offset_error + self.last_speed * STEP_S * belief.heading_error
        heading += belief.heading_error
        cdef double by_y = z.seen_y * (offset + sqrt(z.noise_y) * blur_y) / z.noise_y
        cdef double by_h = z.seen_h * (heading + sqrt(z.noise_h) * blur_h) / z.noise_h
        cdef Symmetric s = belief.covariance
        belief.offset_error = offset - s.yy * by_y - s.yh * by_h
        belief.heading_error = heading - s.yh * by_y - s.hh * by_h
