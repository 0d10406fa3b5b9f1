"""Signed bundles of parameters, and the store that keeps them on a board."""
