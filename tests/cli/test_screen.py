"""The review's screen."""

import typer

from strop.cli.screen import ReviewScreen
from strop.cli.writer import TerminalWriter

QUESTION = {
    "kind": "test",
    "remaining": 3,
    "inputs": {"text": "[bold]x[/bold]\x1b[2J"},
    "output_a": "one\nOutput b",
    "output_b": "two",
}


def test_text_cannot_spoof_screen_and_other_keys_are_ignored(monkeypatch, capsys):
    monkeypatch.setattr(typer, "getchar", iter(["\x1b[A", "\r", "B"]).__next__)
    assert ReviewScreen(TerminalWriter(stdout_is_json=False))(QUESTION) == "b"
    lines = capsys.readouterr().out.splitlines()
    assert lines.count("Output b") == lines.count("│ Output b") == 1
    assert r"│ [bold]x[/bold]\x1b[2J" in lines


def test_review_without_terminal_suggests_alternative(cli):
    result = cli("review", "run")
    assert result.exit_code != 0
    assert "--export" in result.output
