"""Learns a model of an operator from logs, and solves it for how to intervene."""
