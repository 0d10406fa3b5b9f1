from pathlib import Path

import pytest

from edge.config import load_config
from edge.profile import load_profile
from firmware_bridge.settings import read_toml, to_table


def leaves(table, path=()):
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


@pytest.mark.parametrize(
    ("name", "load"), [("profile-1.toml", load_profile), ("config-1.toml", load_config)]
)
def test_every_value_of_a_stored_file_is_kept(name, load):
    path = Path(__file__).with_name("samples") / name
    stored = read_toml(path)
    del stored["format"]
    expected, loaded = dict(leaves(stored)), dict(leaves(to_table(load(path))))
    assert {key: loaded.get(key) for key in expected} == expected
