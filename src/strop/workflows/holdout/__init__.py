"""Runs a hypothesis test on held-out examples, with its checks."""
