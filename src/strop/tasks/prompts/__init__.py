"""Reads the prompts and the schema that the options name."""
