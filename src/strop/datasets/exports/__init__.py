"""Readers for the exports and logs of other tools."""
