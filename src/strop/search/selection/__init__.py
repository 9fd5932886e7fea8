"""Compares candidates with the incumbent: trials, races, validation and estimates."""
