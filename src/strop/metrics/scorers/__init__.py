"""Functions that score one prediction against its reference."""
