"""Builds a task, and its models and metric, from the options."""
