"""The protocols other than Chat Completions, through pydantic-ai."""
