import pytest

from edge.cli import main
from tests.bundles.conftest import bus, folder  # noqa: F401
from tests.service.conftest import car  # noqa: F401

DRIVERS, DRIVE_S = 12, 300


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A folder with logs.csv, learnt.json and solved.json, made as the manual says."""
    place = tmp_path_factory.mktemp("study")
    logs, learnt, solved = (place / name for name in ("logs.csv", "learnt.json", "solved.json"))
    sensors = "--interventions", "--heart-rate", "--tracker", "zone", "--tracker-rate", 25
    for command in (
        ("simulate", "-o", logs, "--drivers", DRIVERS, "--duration", DRIVE_S, *sensors),
        ("supervisor", "learn", logs, "-o", learnt, "--most-states", 2),
        ("supervisor", "solve", learnt, "-o", solved, "--cost", "chime=0.03"),
    ):
        assert main(list(map(str, command))) == 0
    return place
