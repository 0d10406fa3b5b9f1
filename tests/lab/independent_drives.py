"""Drives of thesis 4.5 from the model's definition alone: dense, plain, and with no product code.

The state is (offset, lateral speed, heading, angle). The driver sees the lane exactly when looking
at it, and not at all otherwise.
"""

import numpy as np

STEP_S, STEER_GAIN = 0.04, 0.02
REWARD = (-0.5, -8, -11, -200, 0.07, -3.5)
PROCESS = np.diag([1e-5, 1e-4, 4e-7, 0])
HEADER = (
    "clip,time_s,speed_mps,lane_curvature_per_m,lane_offset_m,lateral_speed_mps,lane_heading_rad,"
    "steering_angle_rad,steering_rate_radps,gaze_zone"
)


def dynamics(v, curvature):
    h, c = STEP_S, STEER_GAIN
    heading = np.array([0, 0, 1, c * v * h, c * v * h**2 / 2, -curvature * v * h])
    half = v**2 * h**2 / 2
    offset = [1, 0, v * h, c * half, c * half * h / 3, -curvature * half]
    rows = np.array([offset, v * heading, heading, [0, 0, 0, 1, h, 0]])
    return rows[:, :4], rows[:, 4], rows[:, 5]


def steering(a, b, drift, horizon):
    """Feedback, feedforward and Q_uu for each step."""
    value, slope, plan = np.zeros((4, 4)), np.zeros(4), []
    for _ in range(horizon + 1):
        uu, ux, linear = REWARD[3] + b @ value @ b, b @ value @ a, 2 * value @ drift + slope
        feedback, feedforward = -ux / uu, -b @ linear / (2 * uu)
        slope = a.T @ linear + 2 * ux * feedforward
        value = np.diag([*REWARD[:2], 0, REWARD[2]]) + a.T @ value @ a + np.outer(ux, feedback)
        plan.append((feedback, feedforward, uu))
    return plan[::-1]


def switch_probabilities(a, plan):
    """By step and eyes-off duration."""
    beliefs = [np.diag([0, PROCESS[1, 1], 0, 0])]
    for _ in plan:
        beliefs.append(a @ beliefs[-1] @ a.T + PROCESS)
    away, value, chances = np.arange(len(beliefs)) > 0, np.zeros(len(beliefs)), []
    for feedback, _, uu in plan[::-1]:
        keep = np.r_[value[0], value[2:], value[-1]]
        switch = REWARD[5] + np.where(away, value[0], value[1])
        either = np.logaddexp(keep, switch)
        chances.append(np.exp(switch - either))
        value = either + REWARD[4] * away + uu * (np.array(beliefs) @ feedback @ feedback)
    return chances[::-1]


def write_drives(path, count, seed, speed_mps=50 / 3.6, curvature=0.0014, horizon=175):
    random = np.random.default_rng(seed)
    a, b, drift = dynamics(speed_mps, curvature)
    plan = steering(a, b, drift, horizon)
    state, estimate, age = np.zeros((count, 4)), np.zeros((count, 4)), np.zeros(count, int)
    rows = []
    for (feedback, feedforward, uu), chance in zip(
        plan, switch_probabilities(a, plan), strict=True
    ):
        rate = random.normal(estimate @ feedback + feedforward, np.sqrt(-0.5 / uu))
        rows.append(np.column_stack([state, rate, age]))
        pushed = np.outer(rate, b) + drift
        state = state @ a.T + pushed + random.normal(0, np.sqrt(np.diag(PROCESS)), (count, 4))
        away = (age > 0) ^ (random.random(count) < chance[age])
        estimate, age = np.where(away[:, None], estimate @ a.T + pushed, state), (age + 1) * away
    lines = [
        f"{clip},{step * STEP_S:.2f},{speed_mps},{curvature},"
        f"{','.join(f'{x:.9g}' for x in row[:5])},{'cabin' if row[5] else 'road'}"
        for clip, drive in enumerate(np.swapaxes(rows, 0, 1).tolist())
        for step, row in enumerate(drive)
    ]
    path.write_text("\n".join([HEADER, *lines, ""]))
    return path
