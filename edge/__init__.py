"""The runtime: the tick, warning policy, replay, profiles and the in-car service."""
