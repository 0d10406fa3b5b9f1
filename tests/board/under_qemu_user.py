"""`make arm64-test`: the package's own files, run by arm64 Python under qemu-user."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from deploy.arm64.package import emulated_python
from edge.monitor import Policy
from tests.board import real_logs


@pytest.fixture(scope="module")
def arm64_python():
    command, environment = emulated_python()

    def run(*arguments):
        done = subprocess.run(
            [*command, *arguments], env=os.environ | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def cases(shared):
    """Less STRopt, which is the lab's and needs SciPy."""
    found = json.loads((shared / "reference/solver-cases.json").read_text())
    for case in found:
        case["stropt"] = False
        case["expected"].pop("stropt_gain_over_holding", None)
    return found


@pytest.fixture
def solve(arm64_python, tmp_path):
    def solve(cases, *options):
        (tmp_path / "cases.json").write_text(json.dumps(cases))
        command = ("-m", "edge", "solve", tmp_path / "cases.json", "--json", *options)
        return zip(cases, json.loads(arm64_python(*command)), strict=True)

    return solve


def test_solver_cases(solve, cases):
    for case, result in solve(cases):
        for key, expected in case["expected"].items():
            assert result[key] == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_solver_cases_from_tables(solve, cases):
    # Each set of parameters has its own tables, which take seconds to build under emulation.
    alike = [case for case in cases if case["parameters"] == cases[0]["parameters"]]
    for case, result in solve(alike, "--tables"):
        key = "srmce_switch_probability"
        assert result[key] == pytest.approx(case["expected"][key], abs=1e-3)


@pytest.mark.parametrize("name", real_logs.NAMES)
def test_decisions_are_those_of_this_machine(arm64_python, shared, tmp_path, name):
    files, plan = real_logs.prepare(name, shared, tmp_path)
    script = Path(__file__).with_name("decide.py")
    arm64_python(script, tmp_path / "arm64.npz", plan or "", *files)
    subprocess.run([sys.executable, "-P", script, tmp_path / "here.npz", plan or "", *files])
    arm64, here = np.load(tmp_path / "arm64.npz"), np.load(tmp_path / "here.npz")

    assert arm64["machine"] == "aarch64"
    assert here["DEFAULT"]["stage"].any()
    for policy in Policy:
        theirs, ours = arm64[policy.name], here[policy.name]
        for field in ours.dtype.names:
            if ours.dtype[field].kind == "f":
                # The two C libraries may round a sine or a logarithm differently.
                np.testing.assert_allclose(theirs[field], ours[field], 1e-9, 1e-9, err_msg=field)
            else:
                np.testing.assert_array_equal(theirs[field], ours[field], err_msg=field)
        alike = sum(a.tobytes() == b.tobytes() for a, b in zip(theirs, ours, strict=True))
        print(f"{name}, {policy.name}: {len(ours)} ticks agree, {alike} of them bit for bit")
