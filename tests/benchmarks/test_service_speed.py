"""The service's parts with warm caches. `python -m tests.service.real_drive` times the whole."""

import pytest

from edge.recording.reader import Ticks, read_recording
from firmware_bridge.trackers.hatire import Hatire
from firmware_bridge.trackers.smarteye import SmartEye
from tests.service.car import RECORDER, STATUS
from tests.service.conftest import car, folder  # noqa: F401


@pytest.mark.parametrize(
    ("make", "name", "frame_count"),
    [(Hatire, "hatire-capture.bin", 4765), (SmartEye, "smarteye-packet.bin", 1)],
)
def test_decoding_a_real_capture(benchmark, shared, make, name, frame_count):
    capture = (shared / "data/trackers" / name).read_bytes()
    assert len(benchmark(make().feed, capture)) == frame_count


def test_reading_a_minute_of_recording(benchmark, car):  # noqa: F811
    with car.stepped(STATUS + RECORDER) as stepper:
        stepper.run(1500)

    def count_ticks():
        parts = read_recording(car.folder / "recordings/000001.eyesup")
        return sum(len(part) for part in parts if isinstance(part, Ticks))

    assert benchmark(count_ticks) == 1500
