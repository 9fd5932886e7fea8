"""Files whose descriptions are edited in place: tools, JSON schemas and pydantic classes."""
