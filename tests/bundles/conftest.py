import gc
from contextlib import closing

import pytest

from tests.bundles.bus import Bus
from tests.bundles.lab import Lab
from tests.service.conftest import folder  # noqa: F401


@pytest.fixture
def lab(folder):  # noqa: F811
    return Lab(folder)


@pytest.fixture
def bus(folder):  # noqa: F811
    # A full collection stops the bus's thread, and the car would seem to fall silent.
    gc.disable()
    with closing(Bus(folder / "bus")) as bus:
        yield bus
    gc.enable()
