"""The UDS server and its transport, byte by byte, on a board that only keeps notes."""

import hashlib
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cython_core.samples import SampleBuffer, Signal
from edge.monitor import TICK_NS
from edge.service.standstill import STILL_MPS, Standstill
from firmware_bridge.diagnostics.protocol import Permit
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.diagnostics.server import Server
from firmware_bridge.diagnostics.transport import Transport

CONTENT = bytes(range(200)) * 3
GOOD, BAD = b"g" * 64, b"b" * 64
DOWNLOAD = bytes.fromhex("34 00 21 00") + len(CONTENT).to_bytes(2)
ACTIVATE = bytes.fromhex("31 01 0200")


class Bench:
    faults = 0b1000_0000_0010

    def __init__(self):
        self.server = Server(self, size_limit_bytes=1000)
        self.now_ns, self.motion, self.activated, self.pending = 0, None, [], 0

    def text(self, identifier):
        return identifier.name

    def require_standstill(self):
        if self.motion:
            raise RefusedError(self.motion)

    def verify(self, signature, message):
        yield
        if signature != GOOD:
            raise RefusedError(Refusal.WRONG_KEY)

    def activate(self, content, permit):
        yield from [None] * 60
        self.activated.append(content)

    def tick(self, count=1):
        for _ in range(count):
            self.now_ns += TICK_NS
            response = self.server.advance(self.now_ns)
        return response

    def ask(self, request):
        """The positive response, or else the refusal."""
        response = self.server.answer(request, self.now_ns)
        while self.server.working:
            response = self.tick()
            self.pending += response == bytes([0x7F, request[0], 0x78])
        return Refusal(response[2]) if response and response[0] == 0x7F else response

    def key(self, signature=GOOD):
        self.ask(b"\x10\x02")
        permit = Permit(self.ask(b"\x27\x01")[2:], hashlib.sha256(CONTENT).digest(), False)
        return b"\x27\x02" + bytes(permit) + signature

    def start_transfer(self):
        assert self.ask(self.key()) == b"\x67\x02"
        assert self.ask(DOWNLOAD) == bytes.fromhex("74 20 0FFF")


@pytest.fixture
def bench():
    return Bench()


def test_a_whole_upload_with_repeated_blocks_and_a_counter_that_wraps(bench):
    bench.start_transfer()
    for number in range(1, 301):
        block = bytes([0x36, number % 256]) + CONTENT[2 * number - 2 : 2 * number]
        assert bench.ask(block) == bench.ask(block) == bytes([0x76, number % 256])
    assert bench.ask(b"\x37") == b"\x77"
    bench.pending = 0
    assert bench.ask(ACTIVATE) == bytes.fromhex("71 01 0200")
    assert (bench.activated, bench.pending) == ([CONTENT], 3)
    assert bench.ask(ACTIVATE) == Refusal.LOCKED


def test_reading_needs_neither_a_key_nor_a_standing_car(bench):
    bench.motion = Refusal.CAR_MOVING
    assert bench.ask(bytes.fromhex("22 F195 1234 FD00")) == b"\x62\xf1\x95VERSION\0\xfd\0ACTIVE\0"
    assert bench.ask(bytes.fromhex("19 02 FF")) == bytes.fromhex("59 02 01 B00100 01 B00B00 01")
    assert bench.ask(bytes.fromhex("19 02 08")) == bytes.fromhex("59 02 01")
    assert (bench.ask(b"\x3e\x00"), bench.ask(b"\x3e\x80")) == (b"\x7e\x00", None)


@pytest.mark.parametrize("request_", [DOWNLOAD, b"\x36\x01x", b"\x37", ACTIVATE])
def test_writing_needs_the_session_and_then_the_key(bench, request_):
    assert bench.ask(request_) == Refusal.WRONG_SESSION
    bench.key()
    assert bench.ask(request_) == Refusal.LOCKED


@pytest.mark.parametrize(
    ("requests", "refusal"),
    [
        ([b"\x11\x01"], Refusal.UNKNOWN_SERVICE),
        ([b"\x10\x03"], Refusal.UNKNOWN_SUBFUNCTION),
        ([b"\x10"], Refusal.WRONG_LENGTH),
        ([b"\x22\x12\x34"], Refusal.OUT_OF_RANGE),
        ([bytes.fromhex("34 00 21 00 03E9")], Refusal.TOO_LARGE),
        ([b"\x36\x02x"], Refusal.WRONG_BLOCK),
        ([b"\x36\x00x"], Refusal.WRONG_BLOCK),
        ([b"\x36\x01" + CONTENT + b"x"], Refusal.TOO_MUCH_DATA),
        ([b"\x36\x01" + CONTENT[:-1], b"\x37"], Refusal.OUT_OF_SEQUENCE),
        ([b"\x36\x01" + CONTENT, ACTIVATE], Refusal.OUT_OF_SEQUENCE),
        ([b"\x36\x01" + CONTENT[::-1], b"\x37"], Refusal.NOT_AS_UNLOCKED),
        ([b"\x36\x01" + CONTENT[::-1], b"\x37", ACTIVATE], Refusal.OUT_OF_SEQUENCE),
    ],
)
def test_refusals_in_a_transfer(bench, requests, refusal):
    bench.start_transfer()
    assert [bench.ask(request) for request in requests][-1] == refusal
    assert not bench.activated


def test_an_unlock_works_once(bench):
    key = bench.key()
    assert bench.ask(key) == b"\x67\x02"
    assert bench.ask(key) == Refusal.REPLAYED_UNLOCK
    assert bench.key() != key
    assert (bench.ask(key), bench.ask(DOWNLOAD)) == (Refusal.REPLAYED_UNLOCK, Refusal.LOCKED)


def test_three_wrong_keys_bring_a_delay(bench):
    answers = [bench.ask(bench.key(BAD)) for _ in range(3)]
    assert answers == [Refusal.WRONG_KEY, Refusal.WRONG_KEY, Refusal.TOO_MANY_ATTEMPTS]
    bench.tick(249)
    bench.ask(b"\x10\x02")
    assert bench.ask(b"\x27\x01") == Refusal.DELAY_NOT_OVER
    bench.tick()
    bench.start_transfer()


@pytest.mark.parametrize("motion", [Refusal.CAR_MOVING, Refusal.SPEED_UNKNOWN])
def test_moving_off_ends_a_transfer_even_if_the_car_stops_again(bench, motion):
    bench.start_transfer()
    bench.motion = motion
    bench.tick()
    bench.motion = None
    assert bench.ask(b"\x36\x01" + CONTENT) == motion
    bench.motion = motion
    assert bench.ask(b"\x10\x02") == motion


def test_a_silent_tester_loses_its_session(bench):
    bench.start_transfer()
    bench.tick(125)
    assert bench.ask(b"\x36\x01x") == b"\x76\x01"
    bench.tick(126)
    assert bench.ask(b"\x36\x02x") == Refusal.WRONG_SESSION


SERVICES = st.sampled_from([0x10, 0x19, 0x22, 0x27, 0x31, 0x34, 0x36, 0x37, 0x3E, 0x7F])
BYTES = st.lists(st.sampled_from([0, 1, 2, 0x11, 0x81]) | st.integers(0, 255), max_size=6)


@given(st.booleans(), st.lists(st.tuples(SERVICES, BYTES), max_size=40))
def test_any_request_gets_its_own_answer_or_none(unlocked, requests):
    bench = Bench()
    if unlocked:
        bench.start_transfer()
    for service, data in requests:
        answer = bench.ask(bytes([service, *data]))
        assert not isinstance(answer, bytes) or answer[0] == service + 0x40
    assert unlocked or not bench.activated


def frames_of(transport, most=1000):
    frames = []
    transport.flush(lambda data: frames.append(data) or True, most)
    return frames


def test_the_transport_survives_noise_and_then_paces_a_message():
    board, tester, draw = Transport(32, 600), Transport(0, 600), random.Random(0)
    for _ in range(300):
        noise = [
            bytes([draw.randrange(64)]) + draw.randbytes(draw.choice([0, 1, 2, 7, 7, 7, 11, 63]))
            for _ in range(draw.randrange(12))
        ]
        board.receive([*noise, b""])
        board.send(draw.randbytes(draw.randint(1, 100)))
        frames_of(board)
    assert len(board.receive([b"\x01\x3e"] * 4096)) < 110
    board.reset()
    tester.send(CONTENT)
    bursts, messages = [], []
    while not messages:
        bursts.append(frames_of(tester))
        messages = board.receive(bursts[-1])
        tester.receive(frames_of(board))
    assert (messages, [len(burst) for burst in bursts]) == ([CONTENT], [1, 32, 32, 21])


def test_frames_wait_while_the_link_is_full():
    transport = Transport(0, 600)
    transport.send(b"\x3e\x00")
    assert (transport.flush(lambda _: False, 5), transport.sending) == (0, True)
    assert frames_of(transport) == [bytes.fromhex("02 3E00 CCCCCCCCCC")]


@pytest.mark.parametrize(
    ("speeds_mps", "refusal"),
    [
        ([None], Refusal.SPEED_UNKNOWN),
        ([STILL_MPS], None),
        ([STILL_MPS + 0.01], Refusal.CAR_MOVING),
        ([-0.3], Refusal.CAR_MOVING),
        ([0, math.nan], Refusal.SPEED_UNKNOWN),
        ([0] + [None] * 37, None),
        ([0] + [None] * 38, Refusal.SPEED_UNKNOWN),
        ([1] + [None] * 30, Refusal.CAR_MOVING),
        ([1] + [0] * 13, Refusal.CAR_MOVING),
        ([1] + [0] * 14, None),
    ],
)
def test_standstill_is_known_only_from_fresh_settled_samples(speeds_mps, refusal):
    standstill = Standstill()
    for tick, speed_mps in enumerate(speeds_mps):
        samples = SampleBuffer()
        samples.add(0, Signal.STEERING_ANGLE, 0)
        if speed_mps is not None:
            samples.add(0, Signal.SPEED, speed_mps)
        standstill.update(tick * TICK_NS, samples, estimate_mps=0)
    found = None
    try:
        standstill.require()
    except RefusedError as error:
        found = error.refusal
    assert found == refusal
