"""Range checks for settings."""


def require_within(settings: object, low: float, high: float, *names: str) -> None:
    """Raise ValueError unless each named attribute lies in [low, high]. NaN never does."""
    for name in names:
        value = getattr(settings, name)
        if not low <= value <= high:
            raise ValueError(f"{name} is {value!r:.20}, but must be from {low:g} to {high:g}")
