import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from edge.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("EYESUP_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI skips nothing."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real recordings and reference cases (../shared) are absent")
    return SHARED


class Command:
    """Runs `eyesup` in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments, exit_code=0):
        code = main([str(argument) for argument in arguments])
        printed = self.capsys.readouterr()
        assert code == exit_code, printed
        return printed

    def json(self, *arguments, exit_code=0):
        return json.loads(self(*arguments, "--json", exit_code=exit_code).out)

    def refusal(self, *arguments):
        (line,) = self(*arguments, exit_code=2).err.splitlines()
        return line


@pytest.fixture
def eyesup(capsys):
    return Command(capsys)
