"""Times each command as a whole process, on a usual input and on ten times as much.

    python -m tests.benchmarks.command_times [WORD...]

Words choose rows by their name. The inputs take about 3 GB in a temporary folder.
"""

import json
import os
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.benchmarks.processes import Rav4Minute, measure
from tests.conftest import SHARED

MUSTANG_DBC = SHARED / "data/ford-mustang-s550/ford_lincoln_base_pt.dbc"
rav4 = cache(lambda: Rav4Minute(SHARED))


def eyesup(*arguments):
    return "-m", "edge", *arguments


@cache
def made(*arguments):
    """The last argument, once this command has written it."""
    measure(*eyesup(*arguments))
    return arguments[-1]


@cache
def table(scale):
    return rav4().write_table(Path(f"table-{scale}.csv"), 60 * scale)


@cache
def log(scale):
    return rav4().write_candump(Path(f"log-{scale}.log"), 60 * scale), *rav4().options


def written(name, text):
    Path(name).write_text(text)
    return name


def cases(scale):
    speeds_mps = [1 + 60 * n / (1000 * scale) for n in range(1000 * scale)]
    entries = [{"speed_mps": speed, "eyes_off_ticks": 20} for speed in speeds_mps]
    return written("cases.json", json.dumps(entries))


def events(scale):
    times_s = "\n".join(str(33 + 1200 * n) for n in range(3 * scale))
    return written("events.csv", f"start_s\n{times_s}\n")


def vehicle(scale):
    mustang = "--vehicle", "ford-mustang-s550", "--dbc", MUSTANG_DBC
    return rav4().options if scale == 1 else mustang


def study(scale):
    drives = "--driver", "model", "--duration", 25, "--drives", 600 * scale
    return made("simulate", *drives, "-o", f"study-{scale}.csv")


def logs(scale):
    drivers = "--drivers", 20 * scale, "--duration", 900, "--interventions", "--tracker", "zone"
    return made("simulate", *drivers, "-o", f"logs-{scale}.csv")


def learnt():
    return made("supervisor", "learn", logs(1), "-o", "learnt.json")


def pack(scale):
    return "pack", *vehicle(scale), "--key", made("keygen", "keys"), "-o", f"{scale}.bundle"


def install():
    return "install", made(*pack(1)), "--trust", "keys/public.pem", "--store", "store"


def api_replay(scale):
    return "-c", (
        "from pathlib import Path; from edge.drives import read_drives\n"
        "from edge.monitor import create_monitor; from edge.profile import load_profile\n"
        "from edge.replay import replay_drive\n"
        f"for drive in read_drives([Path('{table(scale)}')]):\n"
        "    for _ in replay_drive(create_monitor(load_profile()), drive): pass"
    )


# By name, the arguments at a scale of 1 or 10.
SCALED = {
    "`replay`, 1 h of table": lambda n: eyesup("replay", table(n)),
    "`replay --ticks`": lambda n: eyesup("replay", table(n), "--ticks", "ticks.csv"),
    "`replay --report`": lambda n: eyesup("replay", table(n), "--report", "replay.html"),
    "`replay_drive` from Python": api_replay,
    "`replay`, 1 h of candump": lambda n: eyesup("replay", *log(n)),
    "`doctor`, 1 h of candump": lambda n: eyesup("doctor", *log(n)),
    "`evaluate`, 1 h of table": lambda n: eyesup("evaluate", table(n), "--events", events(n)),
    "`simulate`, 1 h": lambda n: eyesup("simulate", "--duration", 3600 * n, "-o", "drive.csv"),
    "`solve`, 1,000 cases": lambda n: eyesup("solve", cases(n), "--json"),
    "`plan`, DBC of 31 kB; of 0.8 MB": lambda n: eyesup("plan", *vehicle(n)),
    "`pack`, the same": lambda n: eyesup(*pack(n)),
    "`calibrate`, 600 drives of 25 s": lambda n: eyesup("calibrate", study(n), "-o", f"{n}.toml"),
    "`supervisor learn`, 5 h": lambda n: eyesup("supervisor", "learn", logs(n), "-o", "model.json"),
}
FIXED = {
    "`--help`": lambda: eyesup("--help"),
    "`thresholds`": lambda: eyesup("thresholds"),
    "`bench`": lambda: eyesup("bench"),
    "`keygen`": lambda: eyesup("keygen", "other-keys"),
    "`install`": lambda: eyesup(*install()),
    "`status`": lambda: eyesup("status", "--store", made(*install())),
    "`supervisor solve`": lambda: eyesup("supervisor", "solve", learnt(), "-o", "solved.json"),
    "`hil run addw --virtual`": lambda: eyesup("hil", "run", "addw", "--virtual"),
    "`demo`": lambda: eyesup("demo"),
}


def report(name, *commands):
    if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
        costs = [measure(*command()) for command in commands]
        cells = [f"{cost.wall_s:.2f} s | {cost.peak_mb:.0f} MB" for cost in costs]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, command in FIXED.items():
            report(name, command)
        for name, command in SCALED.items():
            report(name, lambda: command(1), lambda: command(10))  # noqa: B023 - called at once
