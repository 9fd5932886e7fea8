"""The checks that reject a candidate before any student call."""
