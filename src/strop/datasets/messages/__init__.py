"""Translates logged messages into Chat Completions messages, with one module for each dialect.

A dialect defines any of three functions, and each returns None for a value of another dialect:

- `unwrap_envelope` takes the messages out of a request or a response.
- `translate_message` returns a message with `role` and `content`, and optionally `tool_calls`.
- `translate_part` returns the canonical parts (see `parts`) for one part of a message's content.

`conversation` lists the dialects, and assembles their results.
"""
