"""The `hil` fixture, for users' own scenarios. Load it with `pytest -p hil.pytest_plugin`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from hil.harness import Result, run_scenario
from hil.page import write_report
from hil.rig import Rig, load_rig
from hil.scenario import Scenario, load_scenario


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("eyesup HIL").addoption
    add("--hil-rig", type=Path, metavar="RIG.toml", help="default: a local service")
    add("--hil-virtual", action="store_true", help="virtual time, with no timing verdict")
    add("--hil-report", type=Path, metavar="OUT.html", help="one page for all the runs")


@dataclass
class Harness:
    rig: Rig
    virtual: bool
    results: list[Result]

    def run(self, scenario: Scenario | Path | str, *, virtual: bool = False) -> Result:
        """Run a `Scenario`, a file or a shipped name, whatever the verdict."""
        loaded = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
        self.results.append(run_scenario(loaded, self.rig, virtual=virtual or self.virtual))
        return self.results[-1]

    def check(self, scenario: Scenario | Path | str, *, virtual: bool = False) -> Result:
        """Run it, and fail the test unless it passes. Invalid and not run are no pass."""
        result = self.run(scenario, virtual=virtual)
        if not result.passed:
            pytest.fail("\n".join([f"{result.name}:", *result.causes]), pytrace=False)
        return result


@pytest.fixture(scope="session")
def hil(pytestconfig: pytest.Config) -> Iterator[Harness]:
    rig, report = pytestconfig.getoption("hil_rig"), pytestconfig.getoption("hil_report")
    harness = Harness(load_rig(rig) if rig else Rig(), pytestconfig.getoption("hil_virtual"), [])
    yield harness
    if report and harness.results:
        write_report(report, harness.results)
