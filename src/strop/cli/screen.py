"""The review's screen: shows one question, and reads one key."""

from collections.abc import Mapping
from typing import Any

import typer

from strop.base.text import format_count
from strop.cli.writer import TerminalWriter

_ACTIONS_BY_KEY = {
    "a": "a",
    "b": "b",
    "=": "both",
    "n": "neither",
    "s": "skip",
    "u": "undo",
    "q": "quit",
}
_HELP = "  ".join(f"[{key}] {action}" for key, action in _ACTIONS_BY_KEY.items())
_TEXTS_BY_KIND = {
    "test": ("Output", "Which output is better?"),
    "label": ("Label", "Which label is correct?"),
}


class ReviewScreen:
    """A reviewer that asks the person at the terminal of `writer`."""

    def __init__(self, writer: TerminalWriter) -> None:
        self._writer = writer
        self._last_kind = ""

    def __call__(self, question: Mapping[str, Any]) -> str:
        self._writer.stop_spinner()
        if (self._last_kind, question["kind"]) == ("test", "label"):
            self._writer.print_line(
                "\nThe test rows are done. These labels may be wrong: review them for later runs, "
                "or press q for the verdict.",
                "green",
            )
        self._last_kind = question["kind"]
        noun, prompt = _TEXTS_BY_KIND[question["kind"]]
        count = format_count(question["remaining"], f"{noun.lower()} pair")
        self._writer.print_line(f"\n━━ At most {count} left", "dim")
        for name, text in question["inputs"].items():
            self._writer.print_quotation(name, text)
        for side in "ab":
            self._writer.print_quotation(f"{noun} {side}", question[f"output_{side}"], "cyan")
        self._writer.print_line(f"{prompt}  {_HELP}", "bold")
        action = _read_action()
        self._writer.print_line(f"> {action}", "dim")
        return action


def _read_action() -> str:
    """A paste or an arrow key arrives as several characters, and is ignored."""
    try:
        while (key := typer.getchar()).strip().lower() not in _ACTIONS_BY_KEY:
            if not key:  # the terminal has closed
                return "quit"
    except KeyboardInterrupt, EOFError:
        return "quit"
    return _ACTIONS_BY_KEY[key.strip().lower()]
