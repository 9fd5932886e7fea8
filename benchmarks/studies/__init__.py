"""Studies of single methods, with real models."""
