"""Strop inside other tools."""
