"""Seeded, ever-changing inputs for timing the hot paths."""

import math
import random

from cython_core.samples import SampleBuffer, Signal
from cython_core.signals import KINDS
from cython_core.solver import Solver
from cython_core.tables import ACCELERATION_RANGE_MPS2, SPEED_RANGE_MPS, STEER_GAIN_RANGE_PER_M
from edge.monitor import TICK_NS

SolveArguments = tuple[float, float, float, tuple[float, float, float]]

GAZE_RATE_HZ = 60
# Long enough for straight ahead and the steer gain to be learnt.
LEAD_IN_S = 25
GLANCE_S, ROAD_S = 2.4, 1.6

_TRACKER = (
    Signal.GAZE_YAW,
    Signal.GAZE_PITCH,
    Signal.GAZE_QUALITY,
    Signal.HEAD_YAW,
    Signal.HEAD_PITCH,
    Signal.HEAD_QUALITY,
    Signal.EYE_CLOSURE,
)


def solve_workload(solver: Solver, count: int) -> list[SolveArguments]:
    """Arguments for `return_probability`, scattered over the whole operating range."""
    draw = random.Random(0)
    low_gain, high_gain = STEER_GAIN_RANGE_PER_M
    return [
        (
            speed_mps := draw.uniform(*SPEED_RANGE_MPS),
            draw.uniform(*ACCELERATION_RANGE_MPS2),
            low_gain * (high_gain / low_gain) ** draw.random(),
            solver.belief(speed_mps, draw.randint(1, 75)),
        )
        for _ in range(count)
    ]


def tick_workload(count: int) -> list[tuple[int, bytes]]:
    """Arguments for `Monitor.tick`: a lead-in, then `count` ticks that are mostly in mid-glance.

    Every car, lane and radar signal comes once a tick, and gaze and head directions at 60 Hz.
    """
    draw = random.Random(0)
    samples = SampleBuffer()
    ticks = []
    frame = 0
    for tick in range(LEAD_IN_S * 10**9 // TICK_NS + count):
        now_ns = tick * TICK_NS
        samples.clear()
        while (frame_ns := frame * 10**9 // GAZE_RATE_HZ) <= now_ns:
            for signal, value in zip(_TRACKER, _tracker_frame(frame_ns / 1e9), strict=True):
                samples.add(frame_ns, signal, value + draw.uniform(0, 0.03))
            frame += 1
        for signal, value in _vehicle(now_ns / 1e9).items():
            jitter = draw.gauss(1, 0.002) if KINDS[signal].unit else 1
            samples.add(now_ns, signal, value * jitter)
        ticks.append((now_ns, bytes(samples)))
    return ticks


def _tracker_frame(time_s: float) -> tuple[float, ...]:
    away = time_s > LEAD_IN_S and time_s % (GLANCE_S + ROAD_S) < GLANCE_S
    return -0.5 * away, -0.5 * away, 0.8, -0.3 * away, -0.3 * away, 0.9, 0.1


def _vehicle(time_s: float) -> dict[Signal, float]:
    speed_mps = 25 + 15 * math.sin(time_s / 9)
    steering_rad = 0.05 * math.sin(time_s / 2)
    offset_m, lateral_mps = 0.3 * math.sin(time_s), 0.3 * math.cos(time_s)
    return {
        Signal.SPEED: speed_mps,
        Signal.ACCELERATION: 15 / 9 * math.cos(time_s / 9),
        Signal.YAW_RATE: 0.015 * speed_mps * steering_rad,
        Signal.STEERING_ANGLE: steering_rad,
        Signal.STEERING_RATE: 0.025 * math.cos(time_s / 2),
        Signal.INDICATOR: 0,
        Signal.BRAKE: 0,
        Signal.REVERSE: 0,
        Signal.STEERING_ASSIST: 0,
        Signal.LANE_OFFSET: offset_m,
        Signal.LATERAL_SPEED: lateral_mps,
        Signal.LANE_HEADING: lateral_mps / speed_mps,
        Signal.LANE_CURVATURE: 0.015 * steering_rad,
        Signal.LANE_WIDTH: 3.5,
        Signal.LANE_QUALITY: 1,
        Signal.LEAD_DISTANCE: 45 + 15 * math.sin(time_s / 5),
        Signal.LEAD_RELATIVE_SPEED: 3 * math.cos(time_s / 5),
        Signal.HEART_RATE: 70,
    }
