"""Wires and their logs: CAN, trackers, outputs and the files that describe them."""
