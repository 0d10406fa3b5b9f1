import socket
import struct
import threading
from contextlib import closing
from itertools import pairwise
from math import radians
from pathlib import Path

import pytest

from cython_core.samples import Signal
from firmware_bridge.trackers.codec import TrackerFrame
from firmware_bridge.trackers.hatire import Hatire
from firmware_bridge.trackers.link import TrackerLink
from firmware_bridge.trackers.omron import Omron
from firmware_bridge.trackers.settings import TrackerSettings
from firmware_bridge.trackers.smarteye import SmartEye
from tests.service.wires import TICK_NS, Poller, wait_for


def heads(*counters):
    return b"".join(Hatire().encode(TrackerFrame(0.1, 0.2, 0.3, counter=n)) for n in counters)


class Script:
    """A port that gives exactly what a test hands it for the next poll."""

    def __init__(self, protocol="hatire", **settings):
        self.waiting, self.written = b"", []
        settings = TrackerSettings(protocol, serial=Path("script"), **settings)
        self.poller = Poller(TrackerLink(settings, lambda _: self)).until_up()

    def read(self):
        data, self.waiting = self.waiting, b""
        return data

    def write(self, data):
        self.written.append(data)

    def close(self):
        pass

    def deliver(self, data):
        self.waiting, self.poller.frames = data, []
        return self.poller.poll().frames


def test_frames_read_together_are_spread_over_the_tick():
    script = Script()
    times = [time_ns for time_ns, _ in script.deliver(heads(1, 2, 3, 4))]
    assert [script.poller.now_ns - time_ns for time_ns in times] == [30e6, 20e6, 10e6, 0]


@pytest.mark.parametrize("drift", [0.9998, 1, 1.0002])
def test_a_trackers_own_clock_spaces_its_frames_but_cannot_move_them_out_of_the_tick(drift):
    script, times, number = Script("smarteye"), [], 0
    for tick in range(1, 500):
        data = b""
        while (true_ns := number * 10**9 // 60) <= tick * TICK_NS:
            restart_ns = 0 if tick < 400 else -(10**12)
            clock_ns = 2 * 10**12 + round(true_ns * drift) + restart_ns
            data += SmartEye().encode(TrackerFrame(0.1, 0.1, counter=number, clock_ns=clock_ns))
            number += 1
        new = [time_ns for time_ns, _ in script.deliver(data)]
        assert all(0 <= script.poller.now_ns - time_ns < TICK_NS for time_ns in new)
        times += new
    steps_ms = [(b - a) / 1e6 for a, b in pairwise(times)]
    assert min(steps_ms) > 0
    assert sum(abs(step - 1000 / 60) < 0.5 for step in steps_ms) > 0.97 * len(steps_ms)


def test_axes_signs_and_offsets_apply():
    script = Script(pitch_axis="roll", yaw_sign=-1, pitch_offset_deg=180)
    script.waiting = heads(1)
    values = {s: value for _, value, s in struct.iter_unpack("<qdq", script.poller.samples())}
    assert values == pytest.approx({Signal.HEAD_YAW: -0.1, Signal.HEAD_PITCH: 0.3 - radians(180)})


def test_a_stalled_counter_is_missing_and_all_that_is_dropped_is_counted():
    script = Script()
    frames = script.deliver(heads(998, 999, 0, 0, 0) + b"noise" + heads(0, 4))
    assert [frame.counter for _, frame in frames] == [998, 999, 0, 4]
    assert script.deliver(heads(4, 4)) == []
    assert len(script.deliver(heads(*range(5, 105)))) == 32
    counts = script.poller.link.counts()
    assert [counts[key] for key in ("stalled", "skipped", "stray_bytes", "late")] == [5, 3, 5, 68]


def test_what_queued_up_while_the_service_was_stopped_is_not_taken_for_the_present():
    script = Script()
    script.poller.now_ns += 5 * 10**9
    assert script.deliver(heads(1, 2, 3)) == []
    assert len(script.deliver(heads(400))) == 1


def test_omron_is_asked_once_per_reply_and_again_after_a_lost_one():
    script = Script("omron")
    for _ in range(10):
        script.deliver(b"")
    assert script.written == [Omron.REQUEST]
    script.deliver(Omron().encode(TrackerFrame(0.1, 0.1)))
    assert len(script.written) == 2
    for _ in range(26):
        script.deliver(b"")
    assert len(script.written) == 3


def test_nothing_is_sent_to_a_tracker_unless_configured():
    assert (Script().written, Script(start_command="S").written) == ([], [b"S"])


def test_a_pulled_serial_cable_is_reported_and_reopened(cable):
    with closing(TrackerLink(TrackerSettings("hatire", serial=cable.path))) as link:
        poller = Poller(link).until_up()
        cable.write(heads(1) + heads(2)[:11])
        poller.until_frames(1)
        cable.pull()
        wait_for(lambda: "No such file" in (poller.poll().link.problem or ""))
        cable.plug()
        poller.until_up()
        cable.write(heads(1))
        assert len(poller.until_frames(2)) == 2
        assert link.counts()["disconnects"] == 1


def test_a_port_in_use_or_a_plain_file_is_named_as_such(cable, folder):
    settings = TrackerSettings("hatire", serial=cable.path)
    with closing(TrackerLink(settings)) as first:
        Poller(first).until_up()
        with closing(TrackerLink(settings)) as second:
            wait_for(lambda: "in use" in Poller(second).poll().link.problem)
    (folder / "file").write_text("kept")
    with closing(TrackerLink(TrackerSettings("omron", serial=folder / "file"))) as link:
        wait_for(lambda: "Inappropriate ioctl" in Poller(link).poll().link.problem)
    assert (folder / "file").read_text() == "kept"


def test_polls_go_on_while_opening_hangs():
    release = threading.Event()

    def hang(_):
        release.wait()
        raise OSError("gave up")

    poller = Poller(TrackerLink(TrackerSettings("hatire", serial=Path("slow")), hang))
    assert all(poller.poll().link.problem == "slow: opening" for _ in range(100))
    release.set()
    wait_for(lambda: poller.poll().link.problem == "slow: gave up")


def test_smart_eye_over_tcp_reconnects_after_a_close_and_after_silence():
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = TrackerSettings("smarteye", tcp=f"127.0.0.1:{server.getsockname()[1]}")
        with closing(TrackerLink(settings)) as link:
            poller = Poller(link).until_up()
            with server.accept()[0] as peer:
                peer.sendall(SmartEye().encode(TrackerFrame(gaze_yaw_rad=0.5, gaze_pitch_rad=0)))
                assert poller.until_frames(1)[0][1].gaze_yaw_rad == 0.5
            wait_for(lambda: "disconnected" in (poller.poll().link.problem or ""))
            poller.until_up()
            wait_for(lambda: "no frames" in (poller.poll().link.problem or ""))
            poller.until_up()


def test_smart_eye_over_udp_listens_where_it_is_told():
    with socket.socket(type=socket.SOCK_DGRAM) as placeholder:
        placeholder.bind(("127.0.0.1", 0))
        address = placeholder.getsockname()
        link = TrackerLink(TrackerSettings("smarteye", udp=f"127.0.0.1:{address[1]}"))
        poller = Poller(link)
        wait_for(lambda: "in use" in poller.poll().link.problem)
    with closing(link), socket.socket(type=socket.SOCK_DGRAM) as sender:
        poller.until_up()
        sender.sendto(b"", address)
        for number in (1, 2):
            sender.sendto(SmartEye().encode(TrackerFrame(0.1, 0.1, counter=number)), address)
        assert [frame.counter for _, frame in poller.until_frames(2)] == [1, 2]
        assert link.counts()["disconnects"] == 0


@pytest.mark.parametrize("address", ["5001", ":5001", "host", "host:0", "host:70000"])
def test_an_address_needs_both_host_and_port(address):
    with pytest.raises(ValueError, match="is no address"):
        TrackerSettings("smarteye", udp=address)


def test_an_empty_serial_port_is_not_read_since_that_waits_for_the_kernel(cable, monkeypatch):
    with closing(TrackerLink(TrackerSettings("hatire", serial=cable.path))) as link:
        poller = Poller(link).until_up()
        monkeypatch.setattr("os.read", lambda *_: pytest.fail("read an empty port"))
        assert poller.poll().frames == []
        monkeypatch.undo()
