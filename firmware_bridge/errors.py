"""The error that a user can mend."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message is one line that names file, place and cause; commands exit 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    import difflib

    choices = list(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"expected one of {', '.join(choices)}"


def printable(text: str) -> str:
    """Users' text on one line, without the control characters that would steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
