"""Injects faults, and confirms that each one really happened."""
