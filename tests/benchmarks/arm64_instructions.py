"""`make arm64-count`: aarch64 instructions in a tick, beside those in the dense C peer's solve.

QEMU counts them exactly when it runs with -icount, and the guest reads the count as it would on a
board, through perf_event_open. Counts are of user space only. They are not cycles.
"""

import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from cython_core.samples import SAMPLE_FIELDS, Signal
from deploy.arm64 import debian, kernel, package
from deploy.arm64.emulator import MACHINE
from deploy.arm64.stages import run
from edge.drives import Reading, read_drives
from edge.monitor import TICK_NS
from edge.workloads import tick_workload
from firmware_bridge.canbus.vehicle import load_plan
from tests.board import real_logs
from tests.conftest import SHARED

TARGET_RATIO = 10
PEER = "dense C peer, one solve"

# The peer's own set-up and inputs, with the counter read in C so that Python adds nothing to it.
PEER_CALLER = """
#include "srmce_dense.c"
#include <unistd.h>
static Mat on_road, start;
volatile double sink, speed = 80 / 3.6;
void prepare(void) {
    Mat a; double b[N];
    dynamics(speed, &a, b);
    for (int i = 0; i < 20000; i++) on_road = observe(predict(&on_road, &a), ON_ROAD_VAR);
    start = on_road;
    for (int i = 0; i < 25; i++) start = observe(predict(&start, &a), OFF_ROAD_VAR);
}
long count_solve(int counter, int run) {
    long before, after;
    read(counter, &before, 8);
    sink = return_probability(speed, (run - 10) * 0.1, &start, &on_road);
    read(counter, &after, 8);
    return after - before;
}
"""
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in $(cat /modules/order); do insmod /modules/$module; done
until [ -b /dev/vda ]; do sleep 0.1; done
mount -t ext4 /dev/vda /system && mount --bind /dev /system/dev
chroot /system /{package.PREFIX}/bin/python -I /work/arm64_counter.py
poweroff -f
"""


def ticks_of(drive):
    samples = drive.samples()
    times_ns = np.arange(samples["time_ns"][0], samples["time_ns"][-1], TICK_NS)
    parts = np.split(samples, np.searchsorted(samples["time_ns"], times_ns, "right"))
    return [(int(now_ns), part.tobytes()) for now_ns, part in zip(times_ns, parts, strict=False)]


def beyond_the_tables(ticks):
    """At 260 km/h and more, where every solve is exact."""
    for now_ns, packed in ticks:
        samples = np.frombuffer(packed, SAMPLE_FIELDS).copy()
        speeds = samples["signal"] == Signal.SPEED
        samples["value"][speeds] = 72 + samples["value"][speeds] / 10
        yield now_ns, samples.tobytes()


def workloads(scratch):
    found = {"every signal": [tick_workload(5000)]}
    for name in real_logs.NAMES:
        files, plan = real_logs.prepare(name, SHARED, scratch)
        found[name] = list(map(ticks_of, read_drives(files, Reading(plan and load_plan(plan)))))
    return found | {"beyond the tables": [list(beyond_the_tables(tick_workload(1000)))]}


def count(scratch):
    root, work = scratch / "root", scratch / "root/work"
    run("cp", "-a", debian.sysroot(), root)
    run("cp", "-a", package.installed_tree() / "opt", root)
    work.mkdir()
    (root / "dev").mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("arm64_counter.py"), work)
    (work / "ticks.pickle").write_bytes(pickle.dumps(workloads(scratch)))
    run(
        *(package.COMPILER, "-O3", "-mcpu=cortex-a72", "-shared", "-fPIC", "-xc", "-"),
        *(f"-I{SHARED / 'reference'}", "-lm", "-o", work / "peer.so"),
        stdin=PEER_CALLER,
    )
    run("mke2fs", "-q", "-t", "ext4", "-d", root, scratch / "root.img", "1G")
    (scratch / "init").write_text(INIT)
    (scratch / "init").chmod(0o755)
    image = kernel.kernel_files() / "boot/Image"
    kernel.write_initramfs(scratch / "initrd", {"init": scratch / "init"}, kernel.EARLY_MODULES)
    console = run(
        *(*MACHINE, "-icount", "shift=0,sleep=off", "-serial", "stdio", "-no-reboot"),
        *("-kernel", image, "-initrd", "initrd", "-append", "quiet panic=-1"),
        *("-drive", "file=root.img,format=raw,if=virtio"),
        cwd=scratch,
    )
    if "COUNTS" not in console:
        sys.exit(console)
    return json.loads(console.partition("COUNTS")[2].splitlines()[0])


def main():
    with tempfile.TemporaryDirectory() as scratch:
        rows = count(Path(scratch))
    peer = rows[PEER]["median"]
    print(f"{'':32}{'calls':>8}{'median':>9}{'worst':>9}   peer / median, / worst")
    for name, row in rows.items():
        ratios = f"{peer / row['median']:8.1f}x {peer / row['worst']:8.1f}x"
        print(f"{name:32}{row['calls']:8,}{row['median']:9,}{row['worst']:9,}   {ratios}")
    worst = max(row["worst"] for name, row in rows.items() if name != PEER)
    print(f"target: at least {TARGET_RATIO}x; the worst tick has {peer / worst:.1f}x")
    return 0 if peer >= TARGET_RATIO * worst else 1


if __name__ == "__main__":
    sys.exit(main())
