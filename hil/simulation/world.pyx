"""The road, the car on it and the vehicle ahead. SI units; left is positive."""

cimport cython
from libc.math cimport fmax, fmin

cdef double STEP_S = 0.04, LANE_WIDTH_M = 3.5
# The speed at which understeer halves the steer gain.
cdef double CHARACTERISTIC_SPEED_MPS = 35
# Roads are laid out for about this much lateral acceleration, in m/s², at most.
cdef double CORNERING = 1.2
cdef double LEAD_BRAKINGS_PER_S = 1 / 50.0


@cython.final
cdef class World:
    """`offset` is from the centre of the lane that the driver means to be in."""

    def __init__(self, traffic, steer_gain, understeers, Noise road_noise, Noise traffic_noise):
        self.road_noise, self.traffic_noise = road_noise, traffic_noise
        self.speed_points = [(at_s, kmh / 3.6) for at_s, kmh in reversed(traffic.speeds_kmh)]
        self.lowest_speed, self.highest_speed = [kmh / 3.6 for kmh in traffic.road.value]
        self.curves, self.lead_vehicles = traffic.curves, traffic.lead_vehicle
        self.steer_gain = self.nominal_steer_gain = steer_gain
        self.understeers = understeers
        if traffic.speeds_kmh:
            self.cruise_speed = traffic.speeds_kmh[0][1] / 3.6
            self.next_cruise_s = traffic.speeds_kmh[0][0]
            self.speed_points.pop()
            self.lowest_speed = self.highest_speed = -1
        self._choose_speed()
        self.speed = self.cruise_speed
        self.next_curve_s = road_noise.uniform(3, 10)
        self.next_lead_s = traffic_noise.uniform(0, 30)

    cdef void advance(self, double steering_rate, double acceleration) noexcept:
        """One step of the lane-keeping model in docs/model.md, with the steering rate held."""
        cdef double h = STEP_S, v = self.speed, angle = self.steering_angle
        if self.understeers:
            self.steer_gain = self.nominal_steer_gain / (1 + (v / CHARACTERISTIC_SPEED_MPS) ** 2)
        cdef double c = self.steer_gain
        self.offset += v * h * self.heading + v * v * h * h * (
            c * (angle / 2 + h * steering_rate / 6) - self.curvature / 2
        )
        self.heading += v * h * (c * (angle + h * steering_rate / 2) - self.curvature)
        self.lateral_speed = v * self.heading
        self.steering_angle += h * steering_rate
        self.acceleration = fmax(acceleration, -v / h)
        self.speed = fmax(v + h * self.acceleration, 0)
        self.time_s += h

        self.cruise_speed = fmax(self.cruise_speed + h * self.cruise_acceleration, 0)
        self._choose_speed()
        if self.curves:
            self._bend_road()
        if self.lead_vehicles:
            self._move_lead()

    cdef void lose_lead(self) noexcept:
        self.has_lead = False
        self.next_lead_s = self.time_s + self.traffic_noise.uniform(5, 60)

    cdef void _choose_speed(self) noexcept:
        cdef double goal
        if self.time_s < self.next_cruise_s - STEP_S / 2:
            return
        if self.speed_points:
            self.next_cruise_s, goal = self.speed_points.pop()
            self.cruise_acceleration = (goal - self.cruise_speed) / fmax(
                self.next_cruise_s - self.time_s, STEP_S
            )
        elif self.highest_speed < 0:
            self.cruise_acceleration = 0
        else:
            self.cruise_speed = self.road_noise.uniform(self.lowest_speed, self.highest_speed)
            self.next_cruise_s = self.time_s + self.road_noise.uniform(40, 160)

    cdef void _bend_road(self) noexcept:
        """Straights and arcs, joined by transition curves."""
        if self.time_s >= self.next_curve_s:
            self.next_curve_s = self.time_s + self.road_noise.uniform(8, 25)
            self.cornering = self.road_noise.uniform(-CORNERING, CORNERING)
            if self.road_noise.chance(0.6):
                self.cornering = 0
        cdef double wanted = self.cornering / fmax(fmax(self.cruise_speed, self.speed), 12) ** 2
        cdef double fastest = CORNERING / 8 / fmax(self.speed, 12) ** 2
        self.curvature_rate = fmin(fmax(wanted - self.curvature, -fastest), fastest)
        self.curvature += STEP_S * self.curvature_rate

    cdef void _move_lead(self) noexcept:
        """It comes and goes, and now and then brakes: mostly gently, rarely as hard as it can."""
        cdef Noise noise = self.traffic_noise
        cdef double acceleration
        self.crashed = False
        if not self.has_lead:
            if self.time_s >= self.next_lead_s:
                self.has_lead = True
                self.lead_gap = 6 + self.speed * noise.uniform(2, 4)
                self.lead_pace = noise.uniform(0.82, 0.98)
                self.lead_speed = self.speed * self.lead_pace
                self.next_lead_s = self.time_s + noise.uniform(30, 150)
            return
        if self.time_s < self.lead_brakes_until_s:
            acceleration = -self.lead_braking
        else:
            acceleration = 0.3 * (self.lead_pace * self.cruise_speed - self.lead_speed)
            acceleration = fmin(fmax(acceleration, -1), 1.2)
            if noise.chance(LEAD_BRAKINGS_PER_S * STEP_S):
                self.lead_braking = fmin(noise.lognormal(2, 0.55), 8)
                self.lead_brakes_until_s = self.time_s + noise.uniform(1, 4)
        self.lead_speed = fmax(self.lead_speed + STEP_S * acceleration, 0)
        self.lead_gap += STEP_S * (self.lead_speed - self.speed)
        self.crashed = self.lead_gap <= 0
        if self.crashed or self.time_s >= self.next_lead_s:
            self.lose_lead()
