"""One provider for each protocol."""
