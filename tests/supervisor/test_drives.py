import numpy as np
import pytest

from calibration.supervisor.drives import log_of, read_logs
from cython_core.samples import Zone
from edge.drives import Reading
from hil.simulation.drive import Simulation
from hil.simulation.settings import Sensors, draw_habits
from tests.drives import monitor_for
from tests.service.car import RECORDER, STATUS
from tests.service.recordings import replayed_exactly
from tests.supervisor.conftest import DRIVE_S


def test_a_table_gives_the_log_that_the_car_saw(study):
    sensors = Sensors("zone", 25, heart_rate=True, interventions=0.4)
    simulation = Simulation(draw_habits(0), sensors=sensors, monitor=monitor_for())
    live = log_of([simulation.advance(DRIVE_S).decisions])
    read = read_logs([study / "logs.csv"], Reading(None, {}), monitor_for())[0]
    np.testing.assert_array_equal(read[:, :5], live[:, :5])
    # The table rounds its numbers.
    assert (read == live).mean() > 0.999


def record(car, config="", muted=False):
    with car.stepped(config + STATUS + RECORDER) as stepper:
        stepper.service.annunciator.muted = muted
        stepper.run(100)
        stepper.run(110, Zone.CABIN)
    (path,) = (car.folder / "recordings").glob("*.eyesup")
    return path


def test_a_recording_gives_the_log_that_the_car_saw(car):
    path = record(car)
    (log,) = read_logs([path], Reading(None, {}), monitor_for())
    assert len(log) == 8
    np.testing.assert_array_equal(log, log_of([replayed_exactly(path)]))


@pytest.mark.parametrize("how", [{"config": "shadow = true\n"}, {"muted": True}], ids=str)
def test_warnings_that_nobody_heard_are_left_out(car, how):
    reading = Reading(None, {})
    assert read_logs([record(car, **how)], reading, monitor_for()) == []
    assert reading.notes
