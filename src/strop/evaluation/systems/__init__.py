"""The systems that turn a candidate and an example into a rollout."""
