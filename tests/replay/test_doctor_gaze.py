"""`doctor --gaze`, with a simulated driver who does as prompted."""

import math

import numpy as np
import pytest

from cython_core.samples import SampleBuffer, Signal, Zone
from edge.commands import doctor
from edge.config import load_config
from edge.doctor.gaze_session import TARGETS
from edge.drives import Chunk, read_drives
from firmware_bridge.streams import SAMPLE
from firmware_bridge.trackers.codec import TrackerFrame
from tests.drives import monitor_for
from tests.service.car import TRACKER, Car

LEFT_HAND_DRIVE = {
    "road": (0, 0),
    "left_mirror": (42, -8),
    "centre_mirror": (-33, 14),
    "right_mirror": (-62, -6),
    "cluster": (0, -19),
    "lap": (-3, -48),
    "road_again": (1, -1),
}
RIGHT_HAND_DRIVE = {
    "road": (0, 0),
    "left_mirror": (62, -6),
    "centre_mirror": (33, 14),
    "right_mirror": (-42, -8),
    "cluster": (0, -19),
    "lap": (3, -48),
    "road_again": (0, 0),
}


def head_on_its_side(yaw_deg, pitch_deg):
    """Head only, pitch in the roll's place, yaw reversed and with the road where angles wrap."""
    yaw_rad = math.remainder(math.radians(179 - 0.75 * yaw_deg), math.tau)
    return TrackerFrame(yaw_rad, math.radians(0.05 * yaw_deg), math.radians(0.75 * pitch_deg + 30))


def eyes_only_move(yaw_deg, pitch_deg):
    gaze = {"gaze_yaw_rad": math.radians(yaw_deg - 9), "gaze_pitch_rad": math.radians(-pitch_deg)}
    return TrackerFrame(0.002 * yaw_deg, -0.001 * pitch_deg, 0.0, **gaze, gaze_quality=0.9)


class Cabin:
    """Stands in for the wires."""

    tracker_problem = None

    def __init__(self, tracker, directions, speed_mps=0.0, on_can=False):
        self.tracker, self.speed_mps, self.on_can = tracker, speed_mps, on_can
        self.looks = iter(["road", *(target for target in TARGETS for _ in range(2))])
        self.directions, self.now_ns = directions, 0
        self.random = np.random.default_rng(0)

    def listen(self, duration_s, raw_frames):
        direction, buffer = self.directions[next(self.looks)], SampleBuffer()
        for _ in range(round(30 * duration_s)):
            self.now_ns += 33_000_000
            buffer.add(self.now_ns, Signal.SPEED, self.speed_mps)
            if direction is None:
                continue
            frame = self.tracker(*self.random.normal(direction, 1.5))
            if self.on_can:
                buffer.add(self.now_ns, Signal.GAZE_YAW, frame.gaze_yaw_rad)
                buffer.add(self.now_ns, Signal.GAZE_PITCH, frame.gaze_pitch_rad)
            else:
                raw_frames.append((self.now_ns, frame))
        yield Chunk(np.frombuffer(buffer, SAMPLE), 0, self.now_ns)

    def close(self):
        pass


@pytest.fixture
def measure(eyesup, tmp_path, monkeypatch):
    car = Car(tmp_path)

    def run(cabin, *options, exit_code=0):
        monkeypatch.setattr(doctor, "Listener", lambda *_: cabin)
        config = car.configure(
            "shadow = true\n[outputs.sound]\n" + ("" if cabin.on_can else TRACKER)
        )
        before = config.read_bytes()
        result = eyesup.json("doctor", "--config", config, "--gaze", *options, exit_code=exit_code)
        assert config.read_bytes() == before
        return result

    yield run
    car.close()


@pytest.mark.parametrize(
    ("tracker", "directions", "side", "axes"),
    [
        (head_on_its_side, LEFT_HAND_DRIVE, "left", ("yaw", -1, "roll", 1)),
        (eyes_only_move, RIGHT_HAND_DRIVE, "right", ("yaw", 1, "pitch", -1)),
    ],
)
def test_the_written_config_puts_each_look_in_its_zone(
    measure, tmp_path, tracker, directions, side, axes
):
    result = measure(Cabin(tracker, directions))
    config = load_config(tmp_path / "ECU-gaze-1.toml")
    found = config.tracker
    assert (found.yaw_axis, found.yaw_sign, found.pitch_axis, found.pitch_sign) == axes
    assert (config.installation.driver_side, config.shadow) == (side, True)
    assert config.outputs.sound is not None
    assert result["targets_deg"]["lap"] == pytest.approx(directions["lap"], abs=1)

    labels = tmp_path / "ECU-gaze-1.csv"
    assert labels.stat().st_mode & 0o077 == 0
    samples = next(read_drives([labels])).samples()
    labelled = samples[samples["signal"] == Signal.GAZE_ZONE]
    installation = type(config.installation)(side, False, zones=config.installation.zones)
    monitor = monitor_for(installation=installation)
    angles = samples[samples["signal"] != Signal.GAZE_ZONE]
    zones = [monitor.tick(t, angles[angles["time_ns"] == t]).zone for t in labelled["time_ns"]]
    assert zones[89::90] == [zone for _, zone in TARGETS.values()]
    assert labelled["value"][89::90].tolist() == zones[89::90]


def test_a_face_lost_at_the_lap_is_noted_and_nothing_is_replaced(measure, tmp_path, eyesup):
    (tmp_path / "ECU-gaze-1.csv").write_text("earlier")
    result = measure(Cabin(head_on_its_side, LEFT_HAND_DRIVE | {"lap": None}))
    assert result["notes"] == ["the tracker lost the driver at the lap"]
    assert result["config"].endswith("ECU-gaze-2.toml")
    config = tmp_path / "ECU.toml"
    assert "exists" in eyesup.refusal("doctor", "--config", config, "--gaze", "-o", config)


def test_gaze_on_can_gives_zones(measure, tmp_path):
    def upright(yaw_deg, pitch_deg):
        return eyes_only_move(yaw_deg, -pitch_deg)

    measure(Cabin(upright, LEFT_HAND_DRIVE, on_can=True))
    zones = load_config(tmp_path / "ECU-gaze-1.toml").installation.zones
    assert zones.left_mirror.yaw_deg == pytest.approx((30, 54), abs=1)
    assert Zone.CABIN in next(read_drives([tmp_path / "ECU-gaze-1.csv"])).samples()["value"]


@pytest.mark.parametrize(
    ("cabin", "complaint"),
    [
        (Cabin(eyes_only_move, LEFT_HAND_DRIVE, speed_mps=2), "park first"),
        (Cabin(eyes_only_move, dict.fromkeys(TARGETS)), "did not see"),
        (Cabin(eyes_only_move, dict.fromkeys(TARGETS, (0, 0))), "turned only"),
        (Cabin(eyes_only_move, LEFT_HAND_DRIVE | {"road_again": (15, 0)}), "drifts"),
        (Cabin(eyes_only_move, LEFT_HAND_DRIVE | {"lap": (0, -9)}), "phone would be missed"),
        (
            Cabin(eyes_only_move, LEFT_HAND_DRIVE, on_can=True),
            "has the wrong sign",
        ),
    ],
)
def test_unusable_looks_write_nothing(measure, tmp_path, cabin, complaint):
    assert complaint in measure(cabin, exit_code=1)["problem"]
    assert not list(tmp_path.glob("ECU-gaze*"))
