"""Scores model outputs against their references, and aggregates the scores."""
