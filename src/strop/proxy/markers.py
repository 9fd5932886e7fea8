"""Markers that show which prompt a request came from. No upstream receives one."""

import re

_MARKER = re.compile(rb"StropProbe(\d{1,6})x")


def format_marker(index: int) -> str:
    """Returns marker `index`. It is alphanumeric, so no template or encoding changes it."""
    return f"StropProbe{index}x"


def remove_text_markers(text: str) -> str:
    """Returns `text` without its markers."""
    return re.sub(_MARKER.pattern.decode(), "", text)


def remove_markers(body: bytes) -> tuple[bytes, set[int]]:
    """Returns `body` without its markers, and their indexes."""
    return _MARKER.sub(b"", body), set(map(int, _MARKER.findall(body)))
