import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.service.car import Car
from tests.service.wires import Cable


@pytest.fixture
def folder(monkeypatch):
    """A folder with a path short enough for Unix sockets, in which control sockets go too."""
    with tempfile.TemporaryDirectory(prefix="eyesup-") as name:
        monkeypatch.setenv("RUNTIME_DIRECTORY", name)
        monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
        yield Path(name)


@pytest.fixture
def cable(folder):
    cable = Cable(folder / "tracker")
    yield cable
    cable.pull()


@pytest.fixture
def car(folder):
    with closing(Car(folder)) as car:
        yield car
