"""Checks of a car's set-up: what arrives, whether it makes sense, and where the driver looks."""
