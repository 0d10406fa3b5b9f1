"""Compares warning policies on drives with a list of events."""
