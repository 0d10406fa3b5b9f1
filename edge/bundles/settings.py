"""The `[store]` table of a config. docs/bundles.md describes each key."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StoreSettings:
    """`trust` is the owner's public key, and `vehicle` the name that a bundle's plan must have."""

    folder: Path
    trust: Path
    vehicle: str | None = None
