"""The stored formats of a run, and their migrations."""
