"""A fitted value, and the lack of one."""

import math
from typing import NamedTuple

CONFIDENCE = 0.95
NORMAL_QUANTILE = 1.96


class Estimate(NamedTuple):
    """A value with its 95 % interval, which is NaN where the method gives none."""

    value: float
    low: float = math.nan
    high: float = math.nan
    weak: bool = False
    """The interval is so wide that the value says little."""


class Unidentified(Exception):  # noqa: N818
    """The drives cannot tell a parameter. The message says why."""
