"""A string literal in a Python module, with its substitution method and its settings."""
