"""The model in plain, dense NumPy. It shares no code and no shortcut with the kernel."""

import itertools
from functools import cache

import numpy as np

STEP_S = 0.04


class Reference:
    """State (offset, lateral speed, heading, steering angle); steps 0..horizon."""

    def __init__(self, parameters, speed_mps, acceleration_mps2, curvature_per_m, horizon):
        self.parameters, self.reward, self.horizon = parameters, parameters.reward, horizon
        self.weight = np.diag(
            [self.reward.offset, self.reward.lateral_speed, 0, self.reward.steering_angle]
        )
        self.dynamics = [
            dynamics(
                max(speed_mps + t * STEP_S * acceleration_mps2, 0),
                curvature_per_m,
                parameters.steer_gain,
            )
            for t in range(horizon + 1)
        ]
        self.value = {horizon + 1: np.zeros((4, 4))}
        linear = np.zeros(4)
        for t in range(horizon, -1, -1):
            a, b, drift = self.dynamics[t]
            later = self.value[t + 1]
            q_uu = self.reward.steering_rate + b @ later @ b
            q_ux = b @ later @ a
            slope = 2 * later @ drift + linear
            self.feedback, self.feedforward = -q_ux / q_uu, -(b @ slope) / (2 * q_uu)
            self.steering_variance = -1 / (2 * q_uu)
            self.value[t] = self.weight + a.T @ later @ a - np.outer(q_ux, q_ux) / q_uu
            linear = a.T @ slope + 2 * q_ux * self.feedforward

    def predict(self, belief, t):
        noise, a = self.parameters.process_variance, self.dynamics[t][0]
        return a @ belief @ a.T + np.diag([noise.offset, noise.lateral_speed, noise.heading, 0])

    def sense(self, belief, away):
        noise = self.parameters.off_road_variance if away else self.parameters.on_road_variance
        for i, variance in ((0, noise.offset), (2, noise.heading)):
            if np.isfinite(variance) and belief[i, i] + variance > 0:
                belief = belief - np.outer(belief[i], belief[i]) / (belief[i, i] + variance)
        return belief

    def start(self, eyes_off_ticks):
        """Sets the on-road beliefs, and gives the belief at step 0."""
        belief = np.zeros((4, 4))
        for _ in range(100_000):
            earlier, belief = belief, self.sense(self.predict(belief, 0), away=False)
            if np.abs(belief - earlier).max() <= 1e-14 * np.abs(belief).max():
                break
        self.on_road = [belief]
        for t in range(self.horizon + 1):
            self.on_road.append(self.sense(self.predict(self.on_road[t], t), away=False))
        for _ in range(eyes_off_ticks):
            belief = self.sense(self.predict(belief, 0), away=True)
        return belief

    def step(self, t, belief, away, switch):
        """The step's expected reward, less what no gaze can change, and the next belief."""
        prior = self.predict(belief, t)
        after = self.sense(prior, away=True) if away != switch else self.on_road[t + 1]
        reward = np.sum(self.weight * belief) + np.sum(self.value[t + 1] * (prior - after))
        return reward + away * self.reward.off_road + switch * self.reward.switch, after

    def by_recursion(self, eyes_off_ticks, combine):
        """(Q(keep), Q(switch)) at step 0, by Bellman's recursion with max or log-sum-exp."""

        def q_values(t, belief, away):
            values = []
            for switch in (False, True):
                reward, after = self.step(t, belief, away, switch)
                if t < self.horizon and away != switch:
                    reward += combine(*q_values(t + 1, after, True))
                elif t < self.horizon:
                    reward += on_road_value(t + 1)
                values.append(reward)
            return values

        @cache
        def on_road_value(t):
            return combine(*q_values(t, self.on_road[t], False))

        return q_values(0, self.start(eyes_off_ticks), eyes_off_ticks > 0)

    def by_brute_force(self, eyes_off_ticks):
        """The returns of every gaze sequence: those that keep first, and those that switch."""
        start, returns = self.start(eyes_off_ticks), ([], [])
        for switches in itertools.product((False, True), repeat=self.horizon + 1):
            belief, away, total = start, eyes_off_ticks > 0, 0
            for t, switch in enumerate(switches):
                reward, belief = self.step(t, belief, away, switch)
                total, away = total + reward, away != switch
            returns[switches[0]].append(total)
        return returns


def dynamics(v, curvature, gain, h=STEP_S):
    heading = np.array([0, 0, 1, gain * v * h])
    a = np.array([[1, 0, v * h, gain * v**2 * h**2 / 2], v * heading, heading, [0, 0, 0, 1]])
    b = np.array([gain * v**2 * h**3 / 6, gain * v**2 * h**2 / 2, gain * v * h**2 / 2, h])
    return a, b, -curvature * np.array([v**2 * h**2 / 2, v**2 * h, v * h, 0])
