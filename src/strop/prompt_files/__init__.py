"""Prompt files: reading the prompt from each format, and writing an edited one back."""
