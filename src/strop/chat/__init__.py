"""Chat messages, with their images and tool calls."""
