"""Presents the events of a run or a command as HTML, Markdown and terminal text."""
