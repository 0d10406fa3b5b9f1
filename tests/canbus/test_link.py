import math
import os
import socket
import struct
import threading
import time
import tty
from dataclasses import replace

import can
import pytest
from can.interfaces.socketcan import socketcan
from can.interfaces.virtual import VirtualBus

from cython_core.samples import SampleBuffer, Signal
from firmware_bridge.canbus import adapters
from firmware_bridge.canbus.decoder import Decoder
from firmware_bridge.canbus.link import CanLink, CanSettings
from firmware_bridge.canbus.plan import EXTENDED, Field, Frame, Plan, Rule, Term
from firmware_bridge.canbus.sockets import pack_filters, pack_frame, unpack_frame
from firmware_bridge.errors import InputError
from tests.canbus.conftest import listed
from tests.service.wires import wait_for

FD_KEY = 0x1234567 | EXTENDED
PLAN = Plan(
    "test",
    (Frame("CLASSIC", 0x100, 1), Frame("FD", 0x1234567, 64, extended=True, fd=True)),
    (
        Rule(Signal.SPEED, (Term(0, Field("SPEED", 0, 8)),)),
        Rule(Signal.LEAD_DISTANCE, (Term(1, Field("LEAD", 504, 8)),)),
    ),
)


class LocalWire:
    def __init__(self, folder):
        self.settings = CanSettings("local", str(folder / "bus"))
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(self.settings.channel)
        self.listener.listen()
        self.listener.settimeout(20)
        self.peer = None

    def connect(self):
        self.peer = self.listener.accept()[0]
        self.peer.settimeout(20)

    def send(self, key, data):
        self.peer.send(pack_frame(key, data))

    def receive(self):
        return unpack_frame(self.peer.recv(100))

    def close(self):
        self.listener.close()
        if self.peer:
            self.peer.close()


class VirtualWire:
    def __init__(self, folder):
        self.settings = CanSettings("virtual", str(folder))
        self.bus = VirtualBus(str(folder), preserve_timestamps=True)

    def connect(self):
        pass

    def send(self, key, data, timestamp=0.0):
        extended = bool(key & EXTENDED)
        self.bus.send(can.Message(timestamp, key & ~EXTENDED, extended, data=data))

    def receive(self):
        message = self.bus.recv(20)
        return message.arbitration_id | EXTENDED * message.is_extended_id, bytes(message.data)

    def close(self):
        self.bus.shutdown()


@pytest.fixture
def connect(tmp_path):
    opened = []

    def connected(kind, **options):
        wire = kind(tmp_path)
        link = CanLink(wire.settings, Decoder(PLAN), **options)
        opened.extend([link, wire])
        assert link.wait_until_up(20)
        wire.connect()
        return wire, link

    yield connected
    for each in opened:
        each.close()


def polled(link, now_ns=None):
    samples = SampleBuffer()
    link.poll(now_ns or time.monotonic_ns(), samples)
    return listed(samples)


def values(link):
    return [value for _, _, value in polled(link)]


@pytest.fixture(autouse=True)
def no_time_budget(monkeypatch):
    monkeypatch.setattr(adapters, "POLL_BUDGET_NS", 10**11)


@pytest.mark.parametrize("kind", [LocalWire, VirtualWire])
class TestEveryLink:
    def test_one_poll_takes_all_that_waits_stamped_since_the_last(self, connect, kind):
        wire, link = connect(kind)
        before_ns = time.monotonic_ns()
        assert polled(link, before_ns) == []
        for speed in range(20):
            wire.send(0x555, b"foreign")
            wire.send(0x100, bytes([speed]))
        wire.send(FD_KEY, bytes(63) + b"\x63")
        now_ns = time.monotonic_ns()
        times_ns, _, got = zip(*polled(link, now_ns), strict=True)
        assert got == (*range(20), 99)
        assert before_ns < times_ns[0] <= times_ns[-1] <= now_ns
        assert list(times_ns) == sorted(times_ns)

    def test_it_sends_and_keeps_the_frames_asked_for(self, connect, kind):
        wire, link = connect(kind, listen_keys=[0x7E0])
        for frame in [(0x6E0, b"status"), (5 | EXTENDED, bytes(range(12)))]:
            assert link.send(*frame)
            assert wire.receive() == frame
        wire.send(0x7E0, b"ask")
        wire.send(0x7E1, b"not ours")
        polled(link)
        assert link.take_frames() == [(0x7E0, b"ask")]
        assert link.take_frames() == []

    def test_a_new_plan_needs_no_reopening(self, connect, kind):
        wire, link = connect(kind)
        link.change_plan(Decoder(replace(PLAN, frames=(Frame("NEW", 0x200, 1), PLAN.frames[1]))))
        wire.send(0x100, b"\x01")
        wire.send(0x200, b"\x02")
        assert values(link) == [2]
        assert link.reconnects == 0


def test_a_socket_that_goes_down_is_reported_and_reopened(connect):
    wire, link = connect(LocalWire)
    wire.send(0x100, b"\x01")
    wire.peer.close()
    assert values(link) == [1]
    assert not link.up
    assert "closed" in link.fault
    assert not link.send(1, b"")
    assert link.wait_until_up(20)
    wire.connect()
    wire.send(0x100, b"\x02")
    assert (values(link), link.fault, link.reconnects) == ([2], "", 1)


def test_bus_off_is_a_fault_and_other_errors_are_counted(connect):
    wire, link = connect(LocalWire)
    wire.send(0x2000_0004, bytes(8))
    wire.peer.send(pack_frame(0x100, b"\x01")[:8])
    wire.send(0x4000_0100, b"\x01")
    assert (values(link), link.up, link.error_frames) == ([], True, 2)
    wire.send(0x2000_0040, bytes(8))
    polled(link)
    assert "bus-off" in link.fault


def test_a_full_queue_drops_what_is_sent_without_blocking(connect):
    _, link = connect(LocalWire)
    assert not all(link.send(1, b"") for _ in range(100_000))
    assert (link.send_failures, link.up) == (1, True)


def test_an_adapter_that_raises_is_reported_and_reopened(connect, monkeypatch):
    wire, link = connect(VirtualWire)

    def fail(*_):
        raise can.CanOperationError("unplugged")

    with monkeypatch.context() as patch:
        patch.setattr(VirtualBus, "_recv_internal", fail)
        polled(link)
    assert not link.up
    assert "unplugged" in link.fault
    assert link.wait_until_up(20)
    wire.send(0x100, b"\x02")
    assert (values(link), link.reconnects) == ([2], 1)


def test_polls_go_on_while_an_adapter_blocks_in_opening(monkeypatch, tmp_path):
    release, opening = threading.Event(), VirtualBus.__init__

    def slow(*arguments, **options):
        release.wait(20)
        opening(*arguments, **options)

    monkeypatch.setattr(VirtualBus, "__init__", slow)
    link = CanLink(CanSettings("virtual", str(tmp_path)), Decoder(PLAN))
    assert (polled(link), link.up, link.send(1, b"")) == ([], False, False)
    release.set()
    assert link.wait_until_up(20)
    link.close()


@pytest.mark.parametrize("origin_s", [0.0, 1.8e9, -5e5, math.nan])
def test_an_adapters_own_clock_only_spaces_the_frames(connect, origin_s):
    wire, link = connect(VirtualWire)
    start_ns = time.monotonic_ns()
    polled(link, start_ns)
    for tick in range(1, 50):
        for late_s in (0, 0.01):
            wire.send(0x100, b"\x01", origin_s + 1.5 * 0.04 * tick + late_s)
        now_ns = start_ns + tick * 40_000_000
        ages_ms = [round((now_ns - time_ns) / 1e6) for time_ns, _, _ in polled(link, now_ns)]
        assert ages_ms == [0 if math.isnan(origin_s) else 10, 0]


def test_a_flood_costs_bounded_work_and_a_lasting_backlog_is_a_fault(connect, monkeypatch):
    _, link = connect(VirtualWire)
    message = can.Message(arbitration_id=0x100, is_extended_id=False, data=b"\x01")
    monkeypatch.setattr(VirtualBus, "_recv_internal", lambda *_: (message, False))
    for _ in range(adapters.MOST_POLLS_BEHIND):
        assert link.up
        assert len(polled(link)) == adapters.MOST_FRAMES_PER_POLL
    assert "faster than" in link.fault


@pytest.mark.parametrize(
    ("interface", "options", "frame"),
    [
        ("slcan", {"sleep_after_open": 0}, b"t100107\r"),
        ("serial", {"timeout": 60}, b"\xaa" + struct.pack("<IBI", 0, 1, 0x100) + b"\x07\xbb"),
    ],
)
def test_serial_adapters_on_a_pseudo_terminal(interface, options, frame):
    far, near = os.openpty()
    tty.setraw(near)
    settings = CanSettings(interface, os.ttyname(near), options=options)
    link = CanLink(settings, Decoder(PLAN))
    try:
        assert link.wait_until_up(20)
        os.write(far, frame)
        assert wait_for(lambda: values(link)) == [7]
        os.close(far)
        wait_for(lambda: not values(link) and not link.up)
    finally:
        link.close()
        os.close(near)


def test_frames_and_filters_are_laid_out_as_python_can_lays_them_out():
    classic = can.Message(arbitration_id=0x123, is_extended_id=False, data=b"abc")
    assert socketcan.dissect_can_frame(pack_frame(0x123, b"abc")) == (0x123, 3, 0, b"abc")
    assert unpack_frame(socketcan.build_can_frame(classic)) == (0x123, b"abc")
    fd = can.Message(arbitration_id=0x1234567, is_fd=True, data=bytes(range(12)))
    assert unpack_frame(socketcan.build_can_frame(fd)) == (FD_KEY, bytes(range(12)))
    assert unpack_frame(pack_frame(1, b"123456789")) == (1, b"123456789\0\0\0")
    theirs = [
        {"can_id": 0x123, "can_mask": 0x4000_07FF, "extended": False},
        {"can_id": 0x1234567, "can_mask": 0x5FFF_FFFF, "extended": True},
    ]
    assert pack_filters([0x123, FD_KEY]) == socketcan.pack_filters(theirs)


def test_an_absent_wire_is_a_fault_and_an_unknown_interface_an_error(tmp_path):
    link = CanLink(CanSettings("local", str(tmp_path / "absent")))
    wait_for(lambda: not polled(link) and "No such file" in link.fault)
    link.close()
    with pytest.raises(InputError, match="did you mean socketcan"):
        CanLink(CanSettings("soketcan"))
    with pytest.raises(InputError, match="no bus body"):
        CanLink(CanSettings("local", str(tmp_path / "absent"), buses=("body",)), Decoder(PLAN))
