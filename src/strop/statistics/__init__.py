"""Confidence intervals, hypothesis tests and power analysis over scores."""
