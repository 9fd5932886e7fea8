"""Writes to the terminal. Text from data and models is never markup or an escape sequence."""

from collections.abc import Mapping, Sequence
from typing import Self

from rich.console import Console
from rich.status import Status
from rich.text import Text

from strop.base.text import escape_control_characters, truncate_middle
from strop.reporting.diff import DiffBlock, iterate_visible_lines

DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
LABEL_WIDTH = 10
QUOTE_MARGIN = "│ "


def truncate_line(text: str, max_chars: int = 300) -> str:
    """Returns `text` on one line, truncated in the middle to about `max_chars`."""
    return truncate_middle(" ".join(text.split()), max_chars)


class TerminalWriter:
    """As a context manager, it shows a spinner if stderr is a terminal."""

    def __init__(self, stdout_is_json: bool) -> None:
        self._stdout = Console(stderr=stdout_is_json, soft_wrap=True)
        self._stderr = Console(stderr=True, soft_wrap=True)
        self._spinner = Status("Starting", console=self._stderr)

    def __enter__(self) -> Self:
        if self.has_spinner:
            self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_spinner()

    @property
    def has_spinner(self) -> bool:
        return self._stderr.is_terminal

    def update_spinner(self, text: str) -> None:
        """Shows `text` beside the spinner."""
        self._spinner.update(Text(text))

    def stop_spinner(self) -> None:
        """Removes the spinner, if it is shown."""
        self._spinner.stop()

    def print_line(self, text: str, style: str = "", *, to_stderr: bool = False) -> None:
        """Prints `text` in the Rich `style`, on stdout unless `to_stderr`."""
        self._print_text(Text(escape_control_characters(text), style), to_stderr)

    def print_warning(self, text: str) -> None:
        """Prints `text` as a warning on stderr."""
        self.print_line(f"Warning: {text}", "yellow", to_stderr=True)

    def print_field(self, label: str, text: str, style: str = "") -> None:
        """Prints `label` in a fixed-width column and then `text`, in the Rich `style`."""
        self.print_line(f"{label:<{LABEL_WIDTH}}{text}", style)

    def print_quotation(self, title: str, text: str, style: str = "") -> None:
        """Prints `title` in the Rich `style`, and each line of `text` behind a margin."""
        self.print_line(truncate_line(title), f"bold {style}")
        quotation = Text(escape_control_characters(text.replace("\r\n", "\n")))
        for line in quotation.wrap(self._stdout, max(20, self._stdout.width - len(QUOTE_MARGIN))):
            self._print_text(Text.assemble((QUOTE_MARGIN, style), line))

    def print_table(self, rows: Sequence[Mapping[str, str]]) -> None:
        """Prints `rows` in aligned columns. Their keys are the headings."""
        lines = [list(rows[0]), *(list(row.values()) for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for cells in lines:
            self.print_line("  ".join(map(str.ljust, cells, widths, strict=True)).rstrip())

    def print_diff(self, blocks: Sequence[DiffBlock], *, is_coloured: bool) -> None:
        """Prints `blocks`, with added lines green and removed lines red if `is_coloured`."""
        for line in iterate_visible_lines(blocks):
            spans = (
                (escape_control_characters(text), "bold underline" if is_highlighted else "")
                for text, is_highlighted in line.truncated_spans
            )
            prefix = line.marker if line.marker == "@" else f"{line.marker} "
            style = DIFF_STYLES.get(line.marker, "") if is_coloured else ""
            self._print_text(Text.assemble(prefix, *spans, style=style))

    def _print_text(self, text: Text, to_stderr: bool = False) -> None:
        # If both streams are a terminal, only the spinner's console avoids overwriting the spinner.
        shares_terminal = self._stderr.is_terminal and self._stdout.is_terminal
        (self._stderr if to_stderr or shares_terminal else self._stdout).print(text)
