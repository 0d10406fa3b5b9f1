"""A minute of closed-loop driving: 30 ms is 2,000 times real time."""

import pytest

from edge.monitor import create_monitor
from edge.profile import load_profile
from hil.simulation.drive import Simulation
from hil.simulation.settings import Habits


@pytest.mark.parametrize("driver", [Habits(), load_profile()], ids=["independent", "model"])
def test_a_simulated_minute(benchmark, driver):
    simulation = Simulation(driver, monitor=create_monitor(load_profile()))
    assert len(benchmark(simulation.advance, 60).decisions) == 1500
