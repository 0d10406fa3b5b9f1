"""The service's CPU and memory on a real log, beside three plain loops, all fed the same at once.

    python tests/benchmarks/service_cost.py drive.log.gz toyota-rav4 toyota.dbc [path/to/eyesup]

Each gets only the vehicle's ids, as a kernel filter would give them, and a 60 Hz hatire tracker.
Two loops run python-can's own SocketCAN receive code on the rig's socket, and wake for each frame:
one decodes with cantools, and one only receives. The third empties the bare socket and port every
40 ms, which shows what the transport itself costs.
"""

import os
import select
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

SO_TIMESTAMPNS = 35


def draining_loop(channel, port):
    bus = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    bus.connect(channel)
    tracker = os.open(port, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    print(flush=True)
    while True:
        time.sleep(0.04)
        with suppress(BlockingIOError):
            os.read(tracker, 4096)
        with suppress(BlockingIOError):
            while bus.recv(16):
                pass


def plain_loop(channel, port, dbc=None):
    sys.modules["asammdf"] = None
    import serial
    from can.interfaces.socketcan import SocketcanBus

    decode = None
    if dbc:
        import cantools

        decode = cantools.database.load_file(dbc, strict=False).decode_message
    bus = SocketcanBus.__new__(SocketcanBus)
    bus.channel, bus._is_filtered = channel, True
    bus.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    bus.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    bus.socket.connect(channel)
    tracker, pending, latest = serial.Serial(port, timeout=0), b"", {}
    print(flush=True)
    while True:
        ready = select.select([bus.socket, tracker], [], [])[0]
        if bus.socket in ready:
            message = bus.recv(0)
            if decode:
                latest.update(decode(message.arbitration_id, message.data))
        if tracker in ready:
            data = tracker.read(4096)
            if decode:
                pending += data
                while 0 <= (start := pending.find(b"\xaa\xaa")) <= len(pending) - 30:
                    latest["head"] = struct.unpack_from("<3f", pending, start + 4)
                    pending = pending[start + 30 :]


def cpu_s(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def peak_memory_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def compare(log, vehicle, dbc, *command):
    from hil.devices import LocalDevice
    from hil.priority import real_time
    from hil.rig import LocalService, Rig
    from hil.scenario import LocalWires, log_scenario
    from hil.stimulus import Stimulus

    rig = Rig(vehicle=vehicle, dbcs={"main": Path(dbc)}, service=LocalService(command))
    plan, wires = rig.plan(), LocalWires("hatire")
    stimulus = Stimulus(replace(log_scenario((Path(log),)), local=wires), rig, plan)
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(4)]
        devices = [LocalDevice(rig, plan, wires, folder, stack, False) for folder in folders]
        packets = list(stimulus.packets(devices[0].tracker))
        processes = {}
        loops = {"decoding": [dbc], "receiving": [], "draining": []}
        for (name, more), folder in zip(loops.items(), folders[1:], strict=True):
            loop = [sys.executable, __file__, name, folder / "can0", folder / "tracker", *more]
            processes[name] = stack.enter_context(subprocess.Popen(loop, stdout=subprocess.PIPE))
            stack.callback(processes[name].kill)
            processes[name].stdout.readline()
        devices[0].start(stimulus.duration_s + 60)
        processes["service"], status = devices[0].process, devices[0].wires["main"]
        while not list(status.receive()):
            assert not devices[0].ending(), devices[0].ending()
            time.sleep(0.01)
        before_s = {name: cpu_s(process) for name, process in processes.items()}
        with real_time(rig.priority):
            start_ns = time.monotonic_ns()
            for number, (time_ns, wire, key, data) in enumerate(packets):
                time.sleep(max(start_ns + time_ns - time.monotonic_ns(), 0) / 1e9)
                for device in devices:
                    device.wires[wire].send(key, data)
                if number % 32 == 0:
                    list(status.receive())
        refused = sum(wire.refused for device in devices for wire in device.wires.values())
        print(f"{len(packets) / stimulus.duration_s:.0f} frames a second, {refused} refused")
        percent = {}
        for name, process in processes.items():
            assert process.poll() is None, f"{name} ended early"
            percent[name] = 100 * (cpu_s(process) - before_s[name]) / stimulus.duration_s
            print(f"{name:<10}{percent[name]:6.2f} % of a core{peak_memory_mb(process):7.1f} MB")
        print(f"service / decoding loop: {percent['service'] / percent['decoding']:.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    elif sys.argv[1] == "draining":
        draining_loop(*sys.argv[2:])
    elif sys.argv[1] in ("decoding", "receiving"):
        plain_loop(*sys.argv[2:])
    else:
        compare(*sys.argv[1:])
