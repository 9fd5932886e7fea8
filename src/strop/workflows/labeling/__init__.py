"""The commands in which the teacher writes data: `label` and `generate`."""
