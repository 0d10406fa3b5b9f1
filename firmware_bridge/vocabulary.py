"""The words that files use for the values of categories and switches."""

from cython_core.samples import Indicator, Signal
from cython_core.signals import KINDS

FLAGS = frozenset({Signal.BRAKE, Signal.REVERSE, Signal.STEERING_ASSIST, Signal.WARNING_ACTIVE})

_FLAG_WORDS = {
    **dict.fromkeys(["0", "false", "off", "no"], 0.0),
    **dict.fromkeys(["1", "true", "on", "yes"], 1.0),
}


def words_of(signal: Signal) -> dict[str, float]:
    """Lower-case word to value. Empty for a signal that is a quantity."""
    if signal in FLAGS:
        return dict(_FLAG_WORDS)
    words = {choice.name.lower(): float(choice) for choice in KINDS[signal].choices or ()}
    if signal == Signal.INDICATOR:
        words |= {"none": float(Indicator.OFF), "hazard": float(Indicator.BOTH)}
    return words
