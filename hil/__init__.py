"""Rigs, real-time replay, faults, timing, and whatever simulates."""
