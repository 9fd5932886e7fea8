"""Runs Strop and its peers on the same tasks, splits and models, and reports their scores."""
