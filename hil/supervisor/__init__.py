"""Simulated operators for the supervisor to learn from and be judged on."""
