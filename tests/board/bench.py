"""The engineer's side of the emulated board: keys, bundles, the car's wires and system updates."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from deploy.arm64 import image
from deploy.arm64.emulator import wait_until
from deploy.arm64.stages import run
from firmware_bridge.canbus.link import CanSettings
from firmware_bridge.canbus.plan import plan_to_bytes
from firmware_bridge.trackers.settings import TrackerSettings
from hil.harness import run_scenario
from hil.rig import Rig
from hil.scenario import load_scenario
from hil.vehicle import simulated_car

EYESUP = (sys.executable, "-m", "edge")
REQUEST_ID, RESPONSE_ID = 0x6F0, 0x6F8

STORE = '[store]\nfolder = "store"\ntrust = "/etc/eyesup/public.pem"\n'
TRACKER = '[tracker]\nprotocol = "hatire"\nserial = "/dev/ttyS1"\n'
LAMPS = "[outputs.gpio]\nlamp = 0\nbuzzer = 1\n"
LISTENING = STORE + TRACKER + LAMPS + '[buses.main]\nchannel = "can0"\nbitrate = 250000\n'
ANSWERING = f"""{STORE}{TRACKER}{LAMPS}
[buses.main]
channel = "slcan0"
bitrate = 500000
[upload]
request_id = {REQUEST_ID}
response_id = {RESPONSE_ID}
# Slow, so that there is a middle in which to cut the power.
block_frames = 4
"""
SENDING = ANSWERING + '[outputs.status]\nid = 0x6E0\n[recorder]\nfolder = "recordings"\n'


def eyesup(*arguments):
    return json.loads(run(*EYESUP, *map(str, arguments), "--json"))


class Bench:
    def __init__(self, board, root):
        self.board, self.root, self.folder, self.keys = board, root, board.folder, board.keys
        self.plan = self.folder / "car.plan"
        self.plan.write_bytes(plan_to_bytes(simulated_car()))

    def configure(self, text):
        self.board.ssh("cat > ECU.toml && sudo systemctl restart eyesup", text.encode())

    def state(self):
        self.board.wait_for("systemctl is-active eyesup")
        return json.loads(self.board.ssh("eyesup watch --json"))

    def service(self, name):
        return self.board.ssh(f"systemctl show --value --property={name} eyesup")

    def pack(self, profile, name):
        """The bundle, and its digest."""
        path = self.folder / name
        options = ("--profile", profile, "--vehicle", self.plan, "--key", self.keys.folder)
        return path, eyesup("pack", *options, "-o", path)["digest"]

    def drive(self, profile):
        """A HIL run. Timing is not judged: an emulator's says nothing about a board."""
        rig = Rig(
            name="QEMU",
            profile=str(profile),
            timing=False,
            slack_s=2,
            start_timeout_s=120,
            tracker_hz=30,
            other_ids=(REQUEST_ID, RESPONSE_ID),
            buses={
                "main": CanSettings("slcan", str(self.board.can), options={"sleep_after_open": 0})
            },
            tracker=TrackerSettings(protocol="hatire", serial=self.board.tracker),
        )
        return run_scenario(load_scenario(Path(__file__).with_name("drive.toml")), rig)

    def upload_arguments(self, *arguments):
        return [
            *("upload", *arguments, "--interface", "slcan", "--channel", self.board.can),
            *("--option", "sleep_after_open=0", "--timeout", "30"),
            *("--request-id", f"{REQUEST_ID:X}", "--response-id", f"{RESPONSE_ID:X}"),
        ]

    def active_bundle(self):
        """As the board tells it over CAN."""
        self.board.wait_for("systemctl is-active eyesup")
        return eyesup(*self.upload_arguments("--status"))["active"]

    def start_upload(self, bundle):
        command = [*EYESUP, *self.upload_arguments(bundle, "--key", self.keys.folder)]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    @contextmanager
    def parked(self):
        """Sends a speed of 0 on the adapter's line, beside whatever an upload sends on it."""
        line, stop = os.open(self.board.can, os.O_WRONLY | os.O_NOCTTY), threading.Event()
        motion = simulated_car().frames[0]

        def send():
            counter = 0
            while not stop.wait(0.05):
                counter = (counter + 1) % 256
                try:
                    os.write(line, f"t{motion.id:03X}8{counter:016X}\r".encode())
                except OSError:  # The power was cut.
                    return

        sender = threading.Thread(target=send)
        sender.start()
        try:
            wait_until(lambda: self.state()["speed_mps"] == 0, "the car to stand")
            yield
        finally:
            stop.set()
            sender.join()
            os.close(line)

    def changed_root(self, *commands):
        """A copy of the root file system, after these debugfs commands."""
        copy = self.folder / "changed.img"
        run("cp", "--sparse=always", self.root, copy)
        run("debugfs", "-w", "-f", "-", copy, cwd=self.folder, stdin="\n".join(commands))
        return copy

    def send_update(self, root, keys=None):
        update = self.folder / "system.raucb"
        image.write_update(root, keys or self.keys, update)
        self.board.put(update, update.name)
        return self.board.attempt(f"rauc install {update.name}")

    def restart_into(self, slot):
        """Reboot, and wait until that system runs and has nothing left to prove."""
        boot_id = self.board.ssh("cat /proc/sys/kernel/random/boot_id")
        self.board.attempt("sudo reboot")
        self.board.wait_for(
            f"! grep {boot_id} /proc/sys/kernel/random/boot_id"
            f" && grep rauc.slot={slot} /proc/cmdline && systemctl is-active multi-user.target"
            " && ! systemctl is-active eyesup-trial"
        )

    def slots(self):
        status = json.loads(self.board.ssh("rauc status --output-format=json"))
        found = [slot for entry in status["slots"] for slot in entry.values()]
        return {slot["bootname"]: (slot["state"], slot["boot_status"]) for slot in found}
