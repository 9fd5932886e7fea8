"""Runs candidates on examples, scores the rollouts, and checks the traces."""
