"""String expressions in source code, which is parsed and never run."""
