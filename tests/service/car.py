"""A car with one message, at the far end of a local bus, and a service wired to it."""

import socket
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress

from cython_core.samples import Signal, Zone
from edge.config import load_config
from edge.service.service import Service
from firmware_bridge.canbus.plan import Field, Frame, Plan, Rule, Term, plan_to_bytes
from firmware_bridge.canbus.sockets import pack_frame, unpack_frame
from firmware_bridge.outputs import status
from tests.service.wires import TICK_NS, wait_for

SPEED_RULE = Rule(Signal.SPEED, (Term(0, Field("SPEED", 0, 16), factor=0.01),))
ZONE_RULE = Rule(Signal.GAZE_ZONE, (Term(0, Field("ZONE", 16, 8)),))
PLAN = Plan("Test car", (Frame("CAR", 0x100, 3),), (SPEED_RULE, ZONE_RULE))
BUS = '[buses.main]\ninterface = "local"\nchannel = "bus"\n'
STATUS = "[outputs.status]\nid = 0x6E0\n"
RECORDER = '[recorder]\nfolder = "recordings"\n'
TRACKER = '[tracker]\nprotocol = "hatire"\nserial = "tracker"\n'


class Car:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "ECU.toml"
        self.heard = []
        self._peer = None
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(folder / "bus"))
        self._listener.listen()
        self._listener.setblocking(False)

    def configure(self, text, plan=PLAN):
        (self.folder / "car.plan").write_bytes(plan_to_bytes(plan))
        self.config.write_text(f'plan = "car.plan"\n{text}\n{BUS}')
        return self.config

    def send(self, key, data):
        with suppress(BlockingIOError):
            self._peer = self._listener.accept()[0]
            self._peer.setblocking(False)
        if self._peer:
            with suppress(OSError):
                self._peer.send(pack_frame(key, data))

    def drive(self, zone=Zone.ROAD, speed_mps=30):
        self.send(0x100, struct.pack("<HB", round(speed_mps * 100), zone))

    def hear(self, kind=status.Status):
        """All the status frames of this kind so far."""
        with suppress(BlockingIOError, ConnectionResetError):
            while self._peer and (packed := self._peer.recv(100)):
                key, data = unpack_frame(packed)
                self.heard.append(status.decode(key - status.DBC_FIRST_ID, data))
        return [message for message in self.heard if isinstance(message, kind)]

    def drive_until(self, condition, zone=Zone.ROAD):
        def step():
            self.drive(zone)
            self.hear()
            return condition()

        return wait_for(step)

    def close(self):
        self._listener.close()
        if self._peer:
            self._peer.close()

    @contextmanager
    def stepped(self, text):
        """The service in this process, on a clock that the test moves."""
        with Service(load_config(self.configure(text))) as service:
            yield Stepper(self, service)

    @contextmanager
    def process(self, *arguments, launcher=("-m", "edge"), **options):
        """`eyesup run` as its own process. Its log goes to the file `log`."""
        command = [sys.executable, *launcher, "run", "--config", self.config, *arguments]
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen(command, **{"stderr": log} | options)
        with process:
            try:
                yield process
            finally:
                process.kill()

    @property
    def log(self):
        return (self.folder / "log").read_text()


class Stepper:
    def __init__(self, car, service):
        self.car, self.service = car, service
        self.now_ns = 10**10
        if (car.folder / "bus").exists():
            assert service.inputs.links["main"].wait_until_up(30)

    def run(self, ticks, zone=Zone.ROAD, speed_mps=30):
        """With a zone of None, the car is silent."""
        decisions = []
        for _ in range(ticks):
            if zone is not None:
                self.car.drive(zone, speed_mps)
            self.now_ns += TICK_NS
            decisions.append(self.service.step(self.now_ns, self.now_ns + 50_000))
            self.car.hear(())
        return decisions
