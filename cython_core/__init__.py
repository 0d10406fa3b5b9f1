"""Numerics: no I/O, clock or allocation in a tick."""
