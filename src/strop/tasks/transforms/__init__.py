"""Reshapes input tables before their columns are bound."""
