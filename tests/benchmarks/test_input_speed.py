"""Reading and replaying beside the peers. replay_speed.py times whole processes."""

import csv
import gzip
import socket
import time

import can
import cantools
import pytest

from cython_core.samples import SampleBuffer
from edge.drives import Reading, read_drives
from edge.replay import replay_drive
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.link import CanLink, CanSettings
from firmware_bridge.canbus.logs import read_frames
from firmware_bridge.canbus.sockets import pack_frame
from firmware_bridge.canbus.vehicle import load_plan
from tests.drives import monitor_for

RAV4_FRAMES = 50_404


@pytest.fixture(scope="module")
def rav4(shared):
    dbc = shared / "data/comma2k19-rav4/toyota_new_mc_pt.dbc"
    return dbc.with_name("drive.log.gz"), dbc, load_plan("toyota-rav4", {"main": dbc})


def count_ticks(monitor, path, plan=None):
    drives = read_drives([path], Reading(plan))
    return sum(len(decisions) for drive in drives for decisions in replay_drive(monitor, drive))


@pytest.mark.benchmark(group="a minute of RAV4 log")
class TestLog:
    def test_replay(self, benchmark, rav4):
        assert benchmark(count_ticks, monitor_for(), rav4[0], rav4[2]) == 1500

    def test_python_can_only_reading(self, benchmark, rav4):
        assert benchmark(lambda: sum(1 for _ in can.LogReader(rav4[0]))) == RAV4_FRAMES


@pytest.mark.benchmark(group="7,590 s of signal table")
class TestTable:
    def test_replay(self, benchmark, shared):
        path = shared / "data/100car/signals.csv.gz"
        assert benchmark(count_ticks, monitor_for(), path) == 190_079

    def test_only_reading(self, benchmark, shared):
        path = shared / "data/100car/signals.csv.gz"
        assert benchmark(lambda: sum(len(d.samples()) for d in read_drives([path]))) == 573_199

    def test_csv_module_only_splitting(self, benchmark, shared):
        def count_rows():
            with gzip.open(shared / "data/100car/signals.csv.gz", "rt") as file:
                return sum(1 for _ in csv.reader(file))

        assert benchmark(count_rows) == 76_257


@pytest.mark.benchmark(group="one tick's RAV4 frames")
class TestPoll:
    @pytest.fixture
    def frames(self, rav4):
        used = {frame.key for frame in rav4[2].frames}
        return [(key, data) for _, _, key, data in read_frames(rav4[0]) if key in used][5000:5016]

    def test_link_receiving_and_decoding(self, benchmark, rav4, frames, tmp_path):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(tmp_path / "bus"))
            listener.listen()
            link = CanLink(CanSettings("local", str(tmp_path / "bus")), Decoder(rav4[2]))
            assert link.wait_until_up(20)
            samples = SampleBuffer()
            with listener.accept()[0] as peer:

                def send():
                    samples.clear()
                    for frame in frames:
                        peer.send(pack_frame(*frame))
                    return (time.monotonic_ns(), samples), {}

                benchmark.pedantic(link.poll, setup=send, rounds=2000)
            link.close()
        assert len(samples) >= len(frames)

    def test_cantools_only_decoding(self, benchmark, rav4, frames):
        decode = cantools.database.load_file(rav4[1], strict=False).decode_message
        assert len(benchmark(lambda: [decode(key, data, False) for key, data in frames])) == 16
