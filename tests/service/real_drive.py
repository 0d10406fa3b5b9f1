"""The real RAV4 log and hatire capture, in real time, into `eyesup run` as its own process.

The tests drive a few seconds. For the whole minute, with its figures:

    python -m tests.service.real_drive [SECONDS]
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from firmware_bridge.canbus.logs import read_frames
from firmware_bridge.canbus.vehicle import load_plan
from firmware_bridge.outputs import status
from tests.conftest import SHARED
from tests.service.car import RECORDER, STATUS, TRACKER, Car
from tests.service.recordings import replayed_exactly
from tests.service.wires import Cable, wait_for

HATIRE_BYTES_PER_S = 80 * 30


def drive_rav4(car, cable, shared, duration_s, outputs=STATUS + RECORDER):
    """Gives the seconds from starting the process to its first status frame, and its CPU share."""
    source = shared / "data/comma2k19-rav4"
    plan = load_plan("toyota-rav4", {"main": source / "toyota_new_mc_pt.dbc"})
    capture = (shared / "data/trackers/hatire-capture.bin").read_bytes()
    # The kernel's filter would keep the other ids from the service.
    keys = {frame.key for frame in plan.frames}
    frames = [frame for frame in read_frames(source / "drive.log.gz") if frame[2] in keys]
    car.configure(outputs + TRACKER, plan)
    launched_s = time.monotonic()
    with car.process() as process:
        wait_for(lambda: (car.send(0, b""), car.hear())[1])
        start_s, sent_bytes, start_cpu_s = time.monotonic(), 0, cpu_s(process)
        for time_ns, _, key, data in frames:
            due_s = (time_ns - frames[0][0]) / 1e9
            if due_s > duration_s:
                break
            time.sleep(max(0, start_s + due_s - time.monotonic()))
            car.send(key, data)
            if (due_bytes := int(due_s * HATIRE_BYTES_PER_S)) >= sent_bytes + 30:
                cable.write(capture[sent_bytes:due_bytes])
                sent_bytes = due_bytes
                car.hear(())
        cpu_share = (cpu_s(process) - start_cpu_s) / (time.monotonic() - start_s)
        process.terminate()
        assert process.wait(30) == 0, car.log
    return start_s - launched_s, cpu_share


def cpu_s(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def main(duration_s=60):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with closing(Car(folder)) as car, closing(Cable(folder / "tracker")) as cable:
            outputs = f'control_socket = "control"\n{STATUS}{RECORDER}'
            first_s, cpu_share = drive_rav4(car, cable, SHARED, duration_s, outputs)
            ticks, timing = car.hear(), np.array(car.hear(status.Timing))
            memory_mb = max(message.memory_kb for message in car.hear(status.Resources)) / 1000
        recording = folder / "recordings/000001.eyesup"
        print(car.log)
        print(f"first decision {first_s:.2f} s after the process was started")
        print(f"{len(ticks)} decisions for {ticks[-1].tick - ticks[0].tick + 1} deadlines")
        for label, column in (("lateness", timing[:, 1]), ("compute", timing[:, 2])):
            figures = np.percentile(column, [50, 99, 100]).astype(int)
            print(f"{label} p50, p99, max: {figures} us")
        print(f"{cpu_share:.2%} of a core, {memory_mb:.1f} MB")
        size_kb = recording.stat().st_size / 1000
        print(f"{len(replayed_exactly(recording))} ticks replay exactly from {size_kb:.0f} kB")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
