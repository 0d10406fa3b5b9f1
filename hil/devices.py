"""The device under test, with the rig's wires to it: a local service, or a bench."""

import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack, closing
from pathlib import Path

from edge.config import Config
from edge.profile import load_profile, save_profile
from edge.recording.settings import RecorderSettings
from firmware_bridge.background import Job
from firmware_bridge.canbus.plan import EXTENDED, Plan, plan_to_bytes
from firmware_bridge.errors import InputError
from firmware_bridge.outputs.settings import OutputSettings, StatusSettings
from firmware_bridge.settings import to_table, to_toml
from firmware_bridge.trackers.settings import TrackerSettings
from hil.encoding import TRACKER
from hil.priority import raise_thread
from hil.rig import Rig
from hil.scenario import LocalWires
from hil.stimulus import ANGLES
from hil.wires.buses import AdapterBus, SerialBus, SocketBus
from hil.wires.trackers import PseudoTerminal, open_tracker
from hil.wires.wire import Wire

_LOG_LINES = 40
_STATUS_BUS = "rig_status"


class Device:
    """`wires` has each bus by name, and TRACKER. All is released when `stack` closes."""

    def __init__(self, rig: Rig, plan: Plan) -> None:
        self.rig, self.plan, self.tracker = rig, plan, rig.tracker
        self.wires: dict[str, Wire] = {}
        self.status_bus = rig.status_bus(plan)
        self.has_process = False
        self.process: subprocess.Popen[bytes] | None = None
        self.recordings: Path | None = None
        self.log: deque[str] = deque(maxlen=_LOG_LINES)

    def start(self, longest_s: float) -> None:
        """Start the service, where that is the rig's job."""

    def ending(self) -> str | None:
        """How the service ended, where the rig can see that it has."""
        return None

    def heard_other(self, wire: str, key: int) -> None:
        """Called for each frame that is no status frame."""


class Bench(Device):
    """Real adapters. It listens first, since what it sends would be commands to a real car."""

    def __init__(self, rig: Rig, plan: Plan, stack: ExitStack) -> None:
        super().__init__(rig, plan)
        self._buses = {
            name.lower(): stack.enter_context(closing(AdapterBus(settings, rig.priority)))
            for name, settings in rig.buses.items()
        }
        self.wires |= self._buses
        self._allowed = {(wire, key) for wire in self.wires for key in rig.other_ids}
        self._allowed |= {(wire, key | EXTENDED) for wire, key in self._allowed}
        self._allowed |= {(self.status_bus, key) for key in rig.status_keys}
        until_s = time.monotonic() + rig.listen_s
        while time.monotonic() < until_s:
            time.sleep(0.1)
            for name, wire in self.wires.items():
                for _, key, _ in wire.receive():
                    self.heard_other(name, key)
        if rig.tracker:
            self.wires[TRACKER] = stack.enter_context(closing(open_tracker(rig.tracker)))

    def heard_other(self, wire: str, key: int) -> None:
        # Some interfaces hear their own frames.
        if (wire, key) not in self._allowed and key not in self._buses[wire].keys_sent:
            raise InputError(
                f"rig {self.rig.name}: bus {wire} has foreign traffic (id {key & ~EXTENDED:#x}), "
                "so the rig will not send; a bench's bus must join only the rig and the board"
            )


class LocalDevice(Device):
    """Sockets and pseudo-terminals in `folder`, and the config of a service that uses them."""

    def __init__(
        self,
        rig: Rig,
        plan: Plan,
        choice: LocalWires,
        folder: Path,
        stack: ExitStack,
        virtual: bool,
    ) -> None:
        super().__init__(rig, plan)
        self._folder, self._stack = folder, stack
        self.has_process = not virtual
        serial = choice.transport == "serial" and not virtual
        buses = {}
        for number, bus in enumerate(plan.buses):
            wire = SerialBus(rig.priority) if serial else SocketBus(folder / f"can{number}")
            self.wires[bus.name] = stack.enter_context(closing(wire))
            buses[bus.name] = wire.settings
        if serial:
            # The kernel serves pseudo-terminals at normal priority, which would count as latency.
            self.status_bus, own = _STATUS_BUS, SocketBus(folder / "status")
            self.wires[_STATUS_BUS] = stack.enter_context(closing(own))
            buses[_STATUS_BUS] = own.settings
        if not ANGLES & set(plan.signals):
            self.tracker = TrackerSettings(choice.tracker, serial=folder / "tracker")
            self.wires[TRACKER] = stack.enter_context(closing(PseudoTerminal(folder / "tracker")))
        (folder / "vehicle.plan").write_bytes(plan_to_bytes(plan))
        profile = load_profile(rig.service.profile or rig.profile, rig.supervisor)
        save_profile(profile, folder / "profile.toml")
        status = StatusSettings(rig.status.id, self.status_bus, rig.status.extended)
        self.recordings = folder / "recordings" if choice.record else None
        self.config = Config(
            buses=buses,
            plan=folder / "vehicle.plan",
            profile=str(folder / "profile.toml"),
            policy=rig.policy,
            control_socket=folder / "control",
            tracker=self.tracker,
            installation=rig.installation,
            realtime=rig.service.realtime,
            outputs=OutputSettings(status=status),
            recorder=RecorderSettings(self.recordings) if self.recordings else None,
        )

    def start(self, longest_s: float) -> None:
        """Run `eyesup run`. It ends by itself after `longest_s`, should the rig be killed."""
        config = self._folder / "ECU.toml"
        config.write_text(to_toml(to_table(self.config)), encoding="utf-8")
        command = self.rig.service.command or (sys.executable, "-P", "-m", "edge")
        self.process = process = subprocess.Popen(
            [*command, "run", "--config", str(config), "--duration", str(longest_s)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        reader = Job(lambda: self._read_log(process))
        self._stack.callback(reader.wait, 2)
        self._stack.callback(_end, process)

    def ending(self) -> str | None:
        code = self.process.poll() if self.process else None
        if code is None:
            return None
        if code < 0:
            return f"was killed by {signal.Signals(-code).name}"
        return f"exited with code {code}" + "".join(f": {line}" for line in list(self.log)[-1:])

    def _read_log(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        raise_thread(self.rig.priority)
        with process.stdout as lines:
            for line in lines:
                self.log.append(line.decode(errors="replace").rstrip())


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.send_signal(signal.SIGCONT)
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
