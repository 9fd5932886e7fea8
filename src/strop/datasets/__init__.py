"""Reads data files into examples, and splits the examples."""
