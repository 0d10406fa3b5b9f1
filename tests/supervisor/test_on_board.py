"""A learnt model goes through pack, upload and a HIL run of the service that stored it."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from edge.cli import main
from edge.decision import Cause
from hil.offline import disagreements
from tests.bundles.bus import LINK, STORE, configure, running
from tests.rigs.test_real_time import Cable
from tests.service.car import STATUS

ADAPTER = '[buses.main]\ninterface = "slcan"\noptions.sleep_after_open = 0\nchannel = "{}"\n'
RIG = "timing = false\nslack_s = 10\nstart_timeout_s = 60\nlisten_s = 1\nvehicle = 'car.plan'\n"
SCENARIO = """duration_s = 6
traffic = { speeds_kmh = [[0, 50]], lead_vehicle = false, lane_changes = false }
glances = [{ at_s = 1, for_s = 4, warn_within_s = 3 }]
"""


def test_pack_upload_and_hil_run(eyesup, study, folder, bus, monkeypatch):
    monkeypatch.chdir(folder)
    model, config = study / "solved.json", configure(folder)
    eyesup("keygen", "keys")
    eyesup("pack", "--supervisor", model, "--vehicle", "car.plan", "--key", "keys", "-o", "bundle")
    with running(config, bus):
        eyesup("upload", "bundle", "--key", "keys", *LINK, "--channel", "bus", "--timeout", 20)
    assert re.search("supervisor.*learnt", eyesup("status", "--store", "store").out)

    with ExitStack() as stack:
        near, far = stack.enter_context(closing(Cable())).ends
        config.write_text('control_socket = "control"\n' + STORE + STATUS + ADAPTER.format(far))
        Path("rig.toml").write_text(RIG + ADAPTER.format(near))
        Path("drive.toml").write_text(SCENARIO)
        command = [sys.executable, "-m", "edge", "run", "--config", config]
        stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        main(
            ["hil", "run", "drive.toml", "--rig", "rig.toml", "--supervisor", str(model), "--json"]
        )
    (run,) = json.loads(eyesup.capsys.readouterr().out)["scenarios"]
    passed = {check["name"] for check in run["checks"] if check["outcome"] == "passed"}
    # The profile's digest covers the model.
    assert passed >= {"service kept running", "profile", "warning for lap at 1 s"}, run["causes"]


def test_a_shipped_scenario_passes_with_a_supervisor(eyesup, study):
    options = "--virtual", "--supervisor", study / "solved.json"
    assert eyesup.json("hil", "run", "nominal", *options)["passed"]


def test_the_rig_lets_a_supervisor_add_to_a_warning_but_not_take_from_it():
    def ticks(*stages):
        causes = [Cause.LONG_GLANCE if n > 0 else Cause.SUPERVISOR if n else 0 for n in stages]
        rows = [(i, abs(stages[i]), cause, 0) for i, cause in enumerate(causes)]
        return np.array(rows, [(name, int) for name in ("number", "stage", "cause", "faults")])

    required, earlier_and_harder = ticks(0, 0, 1, 2), ticks(0, -2, 3, 3)
    assert not disagreements(earlier_and_harder, [required], 0, supervised=True).any()
    assert disagreements(earlier_and_harder, [required], 0).any()
    for weaker in (ticks(0, 0, 0, 2), ticks(0, 0, 1, 1)):
        assert disagreements(weaker, [required], 0, supervised=True).any()
