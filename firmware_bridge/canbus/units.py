"""The units that a vehicle file or DBC may state, and their sizes in the signal table's units."""

import math

from cython_core.samples import Signal
from cython_core.signals import KINDS
from firmware_bridge.errors import suggest

_DEGREE = math.pi / 180
_KILOMETRE_PER_HOUR = 1 / 3.6

# By the unit that ends a signal's column name.
UNITS: dict[str, dict[str, float]] = {
    "mps": {
        "m/s": 1,
        "mps": 1,
        "cm/s": 0.01,
        "km/h": _KILOMETRE_PER_HOUR,
        "kph": _KILOMETRE_PER_HOUR,
        "kmh": _KILOMETRE_PER_HOUR,
        "mph": 0.44704,
    },
    "mps2": {"m/s2": 1, "m/s/s": 1, "mps2": 1, "g": 9.80665},
    "rad": {"rad": 1, "mrad": 0.001, "deg": _DEGREE},
    "radps": {"rad/s": 1, "radps": 1, "mrad/s": 0.001, "deg/s": _DEGREE},
    "m": {"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048},
    "per_m": {"1/m": 1, "per_m": 1, "1/km": 0.001},
    "bpm": {"bpm": 1, "1/min": 1, "hz": 60},
    "ms": {"ms": 1, "s": 1000},
    "": {"": 1, "%": 0.01},
}
_SPELLINGS = {
    " ": "",
    "^": "",
    "²": "2",
    "°": "deg",
    "degrees": "deg",
    "degree": "deg",
    "radians": "rad",
    "meters": "m",
    "meter": "m",
    "sec": "s",
}


def unit_size(signal: Signal, unit: str) -> float:
    """What one `unit` is in the signal's own unit. Raises ValueError if it is no such unit."""
    sizes = UNITS[KINDS[signal].unit]
    word = unit.lower()
    for spelling, short in _SPELLINGS.items():
        word = word.replace(spelling, short)
    if word not in sizes:
        raise ValueError(f"{unit!r} is no unit of this signal; {suggest('', filter(None, sizes))}")
    return sizes[word]
