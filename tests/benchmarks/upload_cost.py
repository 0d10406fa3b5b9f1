"""What a store costs the real service: on a drive, and while bundles come and go.

    python -m tests.benchmarks.upload_cost [ROUNDS [SUPERVISOR.json]]

The drive is the real RAV4 log with a hatire capture. In each round the RAV4 stands still, and gets
an upload, an install from a file and a rollback. Bundles differ in profile and plan.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from edge.profile import load_profile
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.outputs import status
from tests.benchmarks.service_cost import peak_memory_mb
from tests.bundles.bus import REQUEST_ID, RESPONSE_ID, STORE, UPLOAD, Bus, configure, running
from tests.bundles.lab import Lab
from tests.conftest import SHARED
from tests.service.car import RECORDER, STATUS, TRACKER, Car
from tests.service.real_drive import drive_rav4
from tests.service.wires import Cable, wait_for

# Eight data bytes, an 11-bit id, the gap between frames and the most stuff bits.
FRAME_S = 135 / 500_000
CONTROL = 'control_socket = "control"\n'
TIMED_SERVICE = """
import atexit, sys, time
from edge.cli import main
from edge.service.updater import Updater
poll, longest_ns = Updater.poll, 0
def timed(self, now_ns):
    global longest_ns
    start_ns = time.perf_counter_ns()
    poll(self, now_ns)
    longest_ns = max(longest_ns, time.perf_counter_ns() - start_ns)
Updater.poll = timed
atexit.register(lambda: print(f"longest work after a tick: {longest_ns / 1e6:.1f} ms", flush=True))
main(sys.argv[1:])
"""


def eyesup(*arguments):
    start_s = time.monotonic()
    command = [sys.executable, "-m", "edge", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.monotonic() - start_s, done.stderr


def on_a_drive(folder, plan, profile):
    for case, duration_s in (("kept tables", 20), ("rebuilt tables", 1), ("no store", 20)):
        (place := folder / case).mkdir()
        lab = Lab(place)
        digest = lab.install(lab.pack(profile, plan=plan), proven=True)
        if case == "rebuilt tables":
            lab.store.tables_path(digest).unlink()
        text = CONTROL + STATUS + RECORDER + ("" if case == "no store" else STORE + UPLOAD)
        with closing(Car(place)) as car, closing(Cable(place / "tracker")) as cable:
            first_s, cpu_share = drive_rav4(car, cable, SHARED, duration_s, text)
            memory_mb = max(message.memory_kb for message in car.hear(status.Resources)) / 1000
        cost = f", {cpu_share:.2%} of a core, {memory_mb:.1f} MB" if duration_s > 1 else ""
        print(f"{case}: first decision after {first_s:.2f} s{cost}")


def while_switching(folder, plan, profiles, rounds):
    lab, plans = Lab(folder), (plan, replace(plan, rules=plan.rules[::-1]))
    lab.install(lab.pack(plan=plan), proven=True)
    config = configure(folder, CONTROL + STORE + UPLOAD + RECORDER + TRACKER, plan)
    bus = Bus(folder / "bus")
    bus.other_traffic = [(frame.key, bytes(frame.length)) for frame in plan.frames]
    upload = "upload", "--config", config, "--key", lab.keys
    with (
        closing(bus),
        closing(Cable(folder / "tracker")),
        running(config, bus, ("-c", TIMED_SERVICE)) as process,
    ):
        for _ in range(rounds):
            path, seen = lab.pack(profiles[0], plan=plans[1]), len(bus.frames)
            command_s, printed = eyesup(*upload, path)
            frames = sum(key in (REQUEST_ID, RESPONSE_ID) for key, _ in bus.frames[seen:])
            print(
                f"upload of {path.stat().st_size} bytes: {printed.split()[-2]} s until it runs and "
                f"is stored ({command_s:.1f} s in all), {frames * FRAME_S:.2f} s of bus time"
            )
            install_s, _ = eyesup("install", lab.pack(profiles[1], plan=plan), *lab.options)
            wait_for(lambda: lab.store.slots().active.proven)
            print(f"install {install_s:.2f} s, rollback {eyesup(*upload, '--rollback')[0]:.1f} s")
        time.sleep(1.5)
        peak_mb = peak_memory_mb(process)
    ticks, timing = bus.heard(status.Status), bus.heard(status.Timing)
    missed = (ticks[-1].tick - ticks[0].tick) % 65_536 + 1 - len(ticks)
    print(f"{3 * rounds} switches in {len(ticks)} ticks, {missed} missed")
    print(f"worst lateness {max(each.lateness_us for each in timing) / 1000:.2f} ms")
    print(f"{bus.heard(status.Resources)[-1].memory_kb / 1000:.1f} MB, at most {peak_mb:.1f} MB")
    return missed


def main(rounds=5, supervisor=None):
    plan = load_plan("toyota-rav4", {"main": SHARED / "data/comma2k19-rav4/toyota_new_mc_pt.dbc"})
    profiles = [load_profile(name, supervisor and Path(supervisor)) for name in ("thesis", None)]
    with tempfile.TemporaryDirectory() as name:
        on_a_drive(Path(name), plan, profiles[1])
        return int(while_switching(Path(name), plan, profiles, int(rounds)) > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
