"""Simulated drives, with the ground truth that no real drive has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cython_core.parameters import ModelParameters
from cython_core.samples import SAMPLE_FIELDS, Zone
from edge.decision import DECISION_FIELDS, Stage
from edge.monitor import TICK_NS, Monitor
from hil.simulation.driver import Driver
from hil.simulation.independent_driver import IndependentDriver, ScriptedDriver
from hil.simulation.instruments import Instruments
from hil.simulation.loop import MOST_SAMPLES_PER_TICK, TRUTH_FIELDS, Loop
from hil.simulation.model_driver import ModelDriver
from hil.simulation.noise import Noise
from hil.simulation.settings import Glance, Habits, Sensors, Traffic
from hil.simulation.world import World

STEER_GAIN_PER_M = 0.021
_CHUNK_TICKS = 3000

_SAMPLE, _DECISION, _TRUTH = map(np.dtype, (SAMPLE_FIELDS, DECISION_FIELDS, TRUTH_FIELDS))


@dataclass(frozen=True)
class Drive:
    """What the sensors gave, and for each tick the truth and (with a monitor) the decision."""

    samples: NDArray[Any]
    truth: NDArray[Any]
    decisions: NDArray[Any]

    def glances(self) -> NDArray[np.float64]:
        """(start_s, end_s) of each true glance off the road."""
        return self._spans(self.truth["zone"] != Zone.ROAD)

    def lane_departures(self) -> NDArray[np.float64]:
        """(start_s, end_s) of each time that a wheel was over a line, lane changes aside."""
        return self._spans(self.truth["out_of_lane"])

    def conflicts(self) -> NDArray[np.float64]:
        """(start_s, end_s) of each time under 1.5 s from a collision, at over 3 m/s of closing."""
        return self._spans(self.truth["conflict"])

    def warnings(self) -> NDArray[np.float64]:
        return self._spans(self.decisions["stage"] > Stage.SILENT)

    def _spans(self, active: NDArray[np.bool_]) -> NDArray[np.float64]:
        ticks = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
        start_ns = self.truth["time_ns"][0] if len(self.truth) else 0
        return np.asarray((start_ns + ticks * TICK_NS) / 1e9)


class Simulation:
    """One drive, from time zero. The same arguments give the same drive, however it is cut up.

    `driver` chooses the driver by its type: `Habits` for the independent one, a profile for the
    model's own, or a list of glances for a test driver. In `shadow` the monitor decides but the
    driver hears nothing. Road, driver and sensors each have their own random numbers, so two
    policies meet the same road.
    """

    def __init__(
        self,
        driver: Habits | ModelParameters | Sequence[Glance] = Habits(),
        traffic: Traffic = Traffic(),
        sensors: Sensors = Sensors(),
        *,
        seed: int = 0,
        monitor: Monitor | None = None,
        shadow: bool = False,
    ) -> None:
        road, lead, person, measurement, body = map(Noise, np.random.SeedSequence(seed).spawn(5))
        at_wheel: Driver
        if isinstance(driver, ModelParameters):
            world = World(traffic, driver.steer_gain, False, road, lead)
            at_wheel = ModelDriver(world, person, driver)
        else:
            world = World(traffic, STEER_GAIN_PER_M, True, road, lead)
            if isinstance(driver, Habits):
                at_wheel = IndependentDriver(world, person, body, driver, traffic.lane_changes)
            else:
                at_wheel = ScriptedDriver(world, person, driver)
        self._loop = Loop(Instruments(world, at_wheel, measurement, sensors), monitor, not shadow)
        self._decides = monitor is not None

    def advance(self, seconds: float, intervention: Stage = Stage.SILENT) -> Drive:
        """Drive on. The driver meets the stronger of the monitor's stage and `intervention`."""
        if not Stage.SILENT <= intervention <= Stage.URGENT:
            raise ValueError(f"{intervention} is not a stage")
        ticks = round(seconds * 1e9 / TICK_NS)
        truth = np.empty(ticks, _TRUTH)
        decisions = np.empty(ticks if self._decides else 0, _DECISION)
        samples = np.empty(ticks * MOST_SAMPLES_PER_TICK, _SAMPLE)
        samples.resize(self._loop.run(truth, decisions, samples, intervention), refcheck=False)
        return Drive(samples, truth, decisions)

    def chunks(self, seconds: float) -> Iterator[Drive]:
        """Drive on in pieces, so that memory stays flat. An hour's samples take 60 MB."""
        ticks = round(seconds * 1e9 / TICK_NS)
        for done in range(0, ticks, _CHUNK_TICKS):
            yield self.advance(min(_CHUNK_TICKS, ticks - done) * TICK_NS / 1e9)
