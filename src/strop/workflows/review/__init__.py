"""A blind human review of a finished run."""
