"""SRopt and SRMCE with any side task that is a finite Markov decision process (thesis 3.3.3)."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from cython_core.arrays import Floats
from cython_core.parameters import ModelParameters
from cython_core.planner import Driver

MOST_ENTRIES = 50_000_000


@dataclass(frozen=True)
class SideTask:
    """`transition[away, switch, state, action, next state]` and `reward[away, state, action]`."""

    transition: Floats
    reward: Floats

    def __post_init__(self) -> None:
        shape = self.reward.shape
        if len(shape) != 3 or shape[0] != 2 or self.transition.shape != (2, *shape, shape[1]):
            raise ValueError("a side task needs transitions (2, 2, S, A, S) and rewards (2, S, A)")
        if self.transition.min() < 0 or not np.allclose(self.transition.sum(axis=-1), 1):
            raise ValueError("each row of a side task's transitions must be a distribution")
        if not np.isfinite(self.reward).all():
            raise ValueError("a side task's rewards must be finite")


class SideTaskSolution(NamedTuple):
    """Indexed by step, eyes-off duration (0 on the road) and the task's state."""

    value: Floats
    policy: Floats
    """The probability of each (switch, action)."""

    @property
    def switch_probability(self) -> Floats:
        return np.asarray(self.policy[..., 1, :].sum(axis=-1))


def simple_task(off_road: float) -> SideTask:
    """The car's task: a constant reward for each step away."""
    return SideTask(np.ones((2, 2, 1, 1, 1)), np.array([0, off_road], float).reshape(2, 1, 1))


def typing_task(
    finish_probability: float = 0.1, guess_probability: float = 0.1, stake: float = 1.0
) -> SideTask:
    """Reading one of two numbers off a display and typing it.

    State 4 n + 2 f + m holds the number n, whether the key press is finished (f) and whether the
    number is memorised (m), which takes a step away. The action is the key. A press finishes with
    `finish_probability` a step, or `guess_probability` while the number is unknown. It then earns
    `stake` and brings a new number if right, and costs `stake` if wrong. A guess is right half of
    the time.
    """
    transition, reward = np.zeros((2, 2, 2, 2, 2, 2, 2, 2)), np.zeros((2, 2, 2, 2, 2))
    for away, number, finished, memorised, key in product((0, 1), repeat=5):
        case = away, number, finished, memorised, key
        if not finished:
            chance = finish_probability if memorised else guess_probability
            transition[case][number, :, memorised | away] = 1 - chance, chance
        elif memorised and key != number:
            transition[case][number, 0, 1], reward[case] = 1, -stake
        else:
            transition[case][:, 0, 0], reward[case] = 0.5, stake * memorised
    return SideTask(transition.reshape(2, 1, 8, 2, 8).repeat(2, axis=1), reward.reshape(2, 8, 2))


def solve_side_task(
    parameters: ModelParameters,
    task: SideTask,
    speeds_mps: Floats,
    eyes_off_ticks: int = 0,
    soft: bool = True,
) -> SideTaskSolution:
    """SRMCE, or SRopt if not `soft`, over steps 0..T. `task` takes the place of `off_road`.

    Step t is solved for durations up to t + `eyes_off_ticks`; longer ones cannot occur and are 0.
    """
    steps, durations = len(speeds_mps), len(speeds_mps) + eyes_off_ticks
    _, states, actions = task.reward.shape
    if eyes_off_ticks < 0 or steps * durations * states * actions > MOST_ENTRIES:
        raise ValueError(f"steps x durations x states x actions must be at most {MOST_ENTRIES:,}")
    driver = Driver(parameters)
    beliefs = driver.beliefs(speeds_mps, durations - 1)
    belief_reward = np.einsum("tdk,tk->td", beliefs, driver.belief_rewards(speeds_mps))
    value = np.zeros((steps + 1, durations + 1, states))
    policy = np.zeros((steps, durations, states, 2, actions))
    for step in reversed(range(steps)):
        count = step + eyes_off_ticks + 1
        later, q = value[step + 1], np.empty((count, states, 2, actions))
        q[0, :, 0] = task.reward[0] + task.transition[0, 0] @ later[0]
        q[0, :, 1] = task.reward[0] + task.transition[0, 1] @ later[1]
        q[1:, :, 0] = task.reward[1] + np.inner(later[2 : count + 1], task.transition[1, 0])
        q[1:, :, 1] = task.reward[1] + task.transition[1, 1] @ later[0]
        q[:, :, 1] += parameters.reward.switch
        best = q.max(axis=(2, 3), keepdims=True)
        odds = np.exp(q - best) if soft else q == best
        total = odds.sum(axis=(2, 3), keepdims=True)
        policy[step, :count] = odds / total
        value[step, :count] = (best + soft * np.log(total))[..., 0, 0]
        value[step, :count] += belief_reward[step, :count, None]
    return SideTaskSolution(value[:-1, :-1], policy)
