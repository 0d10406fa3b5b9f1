"""The measured figures of docs/calibration.md, on simulated drives.

python -m tests.benchmarks.calibration_results recovery|transfer|displays|coverage|study|stropt
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from calibration.calibrate import calibrate
from calibration.evaluation.baselines import LinearBaseline, TwoPointBaseline
from calibration.evaluation.comparison import as_driver
from calibration.evaluation.metrics import score
from calibration.evaluation.policies import RationalDriver
from calibration.findings import thresholds_s
from calibration.fitting.coordinates import REWARDS
from calibration.fitting.methods import fit, gaze_loss
from calibration.options import Options
from cython_core.parameters import Reward, SensorVariance
from cython_core.stropt import gain_over_holding
from edge.cli import main
from edge.profile import BUILT_IN, load_profile, save_profile
from tests.lab import studies
from tests.lab.independent_drives import write_drives
from tests.lab.model_drives import model_drives, road
from tests.lab.studies import (
    FAR_FROM_THESIS,
    THESIS,
    WITH_DISPLAYS,
    fit_as_given,
    reward_error,
    thesis_drives,
    write_study,
)


def recovery(folder):
    """Mean relative reward error, median of five seeds, on drives made by plain code."""
    save_profile(FAR_FROM_THESIS, folder / "far.toml")
    arguments = [folder / "drives.csv", "-o", folder / "a.toml", "--start", folder / "far.toml"]
    for count in (1, 4, 16, 64, 256, 1024):
        errors = {"exact": [], "srmce": [], "srmcl": []}
        for seed in range(5):
            write_drives(folder / "drives.csv", count, seed)
            for method, found in errors.items():
                with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                    code = main(
                        ["calibrate", *map(str, arguments), "--as-given", "--method", method]
                    )
                found.append(np.inf if code else reward_error(load_profile(folder / "a.toml")))
        print(f"{count:>5} drives:", *(f"{m} {np.median(e):.3f}" for m, e in errors.items()))


def transfer(folder):
    """Fitted at 50 km/h in a left bend; scored there, and at 80 km/h in a right bend."""
    training = thesis_drives(1024, 0)
    tests = {"50 km/h": thesis_drives(1000, 10), "80 km/h": thesis_drives(1000, 11, 80, -0.0014)}
    models = {
        m: as_driver(fit_as_given(training, m), m, False) for m in ("exact", "srmce", "srmcl")
    }
    models["dpe1"] = LinearBaseline(training, THESIS)
    models["dpe2"] = TwoPointBaseline(training, THESIS)
    models["truth"] = RationalDriver(THESIS, receding=False)
    for name, model in models.items():
        cells = [(test, score(model, drives)) for test, drives in tests.items()]
        print(
            f"{name:<6}", *(f"| {t}: SE {s.se:.4f} NLL {s.nll:.2f} KL {s.kl:.4f}" for t, s in cells)
        )


def displays(folder):
    """Three displays' sensing from 585 drives, and the glances of as many other drives."""
    start, fixed = load_profile(), Options(fixed_sensing=True)
    path = write_study(folder / "study.csv", WITH_DISPLAYS, 585)
    held_out = calibrate(
        [write_study(folder / "more.csv", WITH_DISPLAYS, 585, seed=1)], start, fixed
    )
    short = [part for one in held_out.snippets for part in one.cut(5)]
    print("truth", [sensing.offset for sensing in studies.DISPLAYS.values()])
    methods = {m: Options(method=m) for m in ("exact", "srmcl", "phatak", "golub")}
    for name, options in (methods | {"fixed guess": fixed}).items():
        result = calibrate([path], start, options)
        found = [result.estimates.get(f"displays.{d}.offset") for d in studies.DISPLAYS]
        driver = RationalDriver(result.profile)
        kl = [score(driver, [p for p in short if p.display == d]).kl for d in studies.DISPLAYS]
        excess = gaze_loss(short, result.profile) - gaze_loss(short, WITH_DISPLAYS)
        print(
            f"{name:<12}",
            *(
                "inf" if e is None else f"{e.value:.2f} ({e.low:.2f} to {e.high:.2f})"
                for e in found
            ),
            f"| KL {np.mean(kl):.4f} | loss over the truth's {excess:.1f} {result.failure}",
        )


def coverage(folder):
    """How often the 95 % intervals hold the truth."""
    _cover_as_given(200)
    _cover_receding(50)
    _cover_simulator(folder, 50)


def _cover_as_given(repeats):
    fits = (fit_as_given(thesis_drives(128, 100 + seed)).estimates for seed in range(repeats))
    _print_coverage(f"128 drives as given, {repeats} times", fits, THESIS)


def _cover_receding(repeats):
    random, driver = np.random.default_rng(0), RationalDriver(WITH_DISPLAYS)
    roads = [road(speed, 0, 25, 0, name) for name in studies.DISPLAYS for speed in (17, 32)]
    start = replace(load_profile(), process_variance=WITH_DISPLAYS.process_variance)
    fits = (
        fit([d for one in roads for d in model_drives(driver, one, 25, random)], start).estimates
        for _ in range(repeats)
    )
    _print_coverage(f"150 receding drives, {repeats} times", fits, WITH_DISPLAYS)


def _cover_simulator(folder, repeats):
    paths = (write_study(folder / "a.csv", WITH_DISPLAYS, 150, seed=s) for s in range(repeats))
    fits = (calibrate([path], options=Options(jobs=1)).estimates for path in paths)
    _print_coverage(f"150 simulator drives, all steps, {repeats} times", fits, WITH_DISPLAYS)


def _print_coverage(title, fits, profile):
    truth = dict(zip(REWARDS, astuple(profile.reward), strict=True))
    truth |= {f"displays.{name}.offset": s.offset for name, s in profile.displays.items()}
    truth |= {f"process_variance.{k}": v for k, v in vars(profile.process_variance).items()}
    given, held = Counter(), Counter()
    for estimates in fits:
        for name in truth.keys() & estimates.keys():
            given[name] += 1
            held[name] += estimates[name].low <= truth[name] <= estimates[name].high
    print(f"{title}: {held.total() / given.total():.1%}")
    for name in filter(given.get, truth):
        print(f"  {name:<28}{held[name]:>4} of {given[name]}")


def study(folder):
    """The whole command on a study of the thesis's size, with sensor noise, and on ten times it."""
    for drives in (585, 6000):
        path = write_study(folder / "study.csv", WITH_DISPLAYS, drives, noise=1)
        command = [
            sys.executable,
            "-m",
            "edge",
            "calibrate",
            path,
            "-o",
            folder / "a.toml",
            "--json",
        ]
        started_s = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            result = json.load(child.stdout)
            usage = os.wait4(child.pid, 0)[2]
        wall_s = time.perf_counter() - started_s
        print(
            f"{drives} drives: {wall_s:.1f} s wall, "
            f"{usage.ru_utime + usage.ru_stime:.1f} s CPU, {usage.ru_maxrss / 1024:.0f} MB;",
            f"thresholds {list(result['thresholds_s'].values())};",
            "displays",
            {name: round(s["offset"], 2) for name, s in result["parameters"]["displays"].items()},
        )
    print("true thresholds", thresholds_s(WITH_DISPLAYS).tolist())


def stropt(folder):
    """76 steps, with each reward some 0.25 to 4 times a built-in profile's."""
    random, seconds = np.random.default_rng(0), []
    for case in range(60):
        profile = load_profile(BUILT_IN[case % 3])
        profile = replace(
            profile,
            reward=Reward(*astuple(profile.reward) * random.lognormal(0, 0.7, 6)),
            off_road_variance=SensorVariance(*[(np.inf, np.inf), (9, 0.5)][case % 2]),
        )
        situation = (
            random.uniform(6, 38),
            random.uniform(-2, 2),
            76,
            int(random.choice([0, 10, 40])),
        )
        started_s = time.process_time()
        gain_over_holding(profile, *situation)
        seconds.append(time.process_time() - started_s)
    print(
        "CPU s: median {:.3f}, p90 {:.2f}, worst {:.2f}".format(
            *np.quantile(seconds, [0.5, 0.9, 1])
        )
    )


if __name__ == "__main__":
    parts = {f.__name__: f for f in (recovery, transfer, displays, coverage, study, stropt)}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            print(f"{part}: {parts[part].__doc__}", flush=True)
            parts[part](Path(scratch))
