"""The teacher, and each kind of request to it."""
