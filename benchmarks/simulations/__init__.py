"""Measurements with simulated models, for questions that need many seeds."""
