"""A local bus that any number of nodes share, with a car on it that sends its speed."""

import select
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

from cython_core.samples import Zone
from firmware_bridge.canbus.plan import plan_to_bytes
from firmware_bridge.canbus.sockets import pack_frame, unpack_frame
from firmware_bridge.outputs import status
from hil.priority import real_time
from tests.service.car import BUS, PLAN, STATUS
from tests.service.wires import wait_for

REQUEST_ID, RESPONSE_ID = 0x6F0, 0x6F8
STORE = '[store]\nfolder = "store"\ntrust = "keys/public.pem"\n'
UPLOAD = f"[upload]\nrequest_id = {REQUEST_ID}\nresponse_id = {RESPONSE_ID}\n"


class Bus:
    """`speed_mps` of None is a silent car. `lose(key, data)` says which frames never arrive."""

    def __init__(self, path):
        self.speed_mps, self.period_s = 0, 0.02
        self.lose = lambda key, data: False
        self.frames = []
        self.other_traffic = []
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(path))
        self._listener.listen()
        self._nodes = []
        self._open = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def heard(self, kind):
        index = [status.Status, status.Timing, status.Glance, status.Identity, status.Resources]
        key = status.DBC_FIRST_ID + index.index(kind)
        return [status.decode(k - status.DBC_FIRST_ID, d) for k, d in self.frames[:] if k == key]

    def send(self, key, data, sender=None):
        for node in self._nodes[:]:
            if node is not sender:
                with suppress(OSError):
                    node.send(pack_frame(key, data), socket.MSG_DONTWAIT)

    def close(self):
        self._open = False
        self._thread.join()
        for each in [self._listener, *self._nodes]:
            each.close()

    @real_time()
    def _run(self):
        due_s = 0
        while self._open:
            if time.monotonic() >= due_s and (speed_mps := self.speed_mps) is not None:
                due_s = time.monotonic() + self.period_s
                self.send(0x100, struct.pack("<HB", round(speed_mps * 100), Zone.ROAD))
                for frame in self.other_traffic:
                    self.send(*frame)
            for ready in select.select([self._listener, *self._nodes], [], [], 0.01)[0]:
                if ready is self._listener:
                    self._nodes.append(ready.accept()[0])
                else:
                    self._relay(ready)

    def _relay(self, node):
        packed = b""
        with suppress(ConnectionError):
            packed = node.recv(100)
        if not packed:
            self._nodes.remove(node)
            node.close()
        elif not self.lose(*(frame := unpack_frame(packed))):
            self.frames.append(frame)
            self.send(*frame, sender=node)


LINK = "--interface", "local", "--request-id", f"{REQUEST_ID:X}", "--response-id", hex(RESPONSE_ID)


def configure(folder, text=STORE + UPLOAD, plan=PLAN):
    """With a `plan` of None, the config names no vehicle."""
    if plan is not None:
        (folder / "car.plan").write_bytes(plan_to_bytes(plan))
    path = folder / "ECU.toml"
    path.write_text(('plan = "car.plan"\n' if plan else "") + text + STATUS + BUS)
    return path


@contextmanager
def running(config, bus, launcher=("-m", "edge")):
    """`eyesup run` as its own process, from its first few decisions on."""
    command = [sys.executable, *launcher, "run", "--config", config]
    bus.frames.clear()
    with (config.parent / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:

        def ready():
            assert process.poll() is None, (config.parent / "log").read_text()
            return len(bus.heard(status.Status)) > 3

        try:
            wait_for(ready, 60)
            yield process
        finally:
            process.terminate()
