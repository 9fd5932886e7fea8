"""Measurements of Strop and its peers. docs/benchmarks.md has the commands."""
