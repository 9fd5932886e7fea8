"""A command's event listener, and the output that commands share: verdicts, usage and errors."""

import shlex
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from strop.base.errors import StropError, UnrecoverableError, UserCodeError
from strop.base.events import AnyEvent
from strop.base.text import format_count
from strop.cli.progress import ProgressReporter
from strop.cli.writer import TerminalWriter, truncate_line
from strop.reporting.diff import diff_prompts
from strop.reporting.formatting import run
from strop.reporting.formatting.costs import format_usage
from strop.reporting.formatting.verdict import VerdictView
from strop.reporting.run_history import RunHistory
lazy from strop.storage.run_directory import RunDirectory

_SEVERITY_STYLES = {"success": "green", "warning": "yellow", "danger": "red", "neutral": ""}


class Terminal(TerminalWriter):
    """Pass it as `on_event`. `history` accumulates the events that it receives."""

    def __init__(self, stdout_is_json: bool) -> None:
        super().__init__(stdout_is_json)
        self.history = RunHistory()
        self._progress_reporter = ProgressReporter(self, self.history)

    def __call__(self, event: AnyEvent) -> None:
        self._progress_reporter.handle_event(event)
        if event["kind"] == "end" and not event["error"]:
            self._print_run_result(RunHistory.from_directory(RunDirectory(event["run"])))

    def print_verdict(self, verdict: VerdictView) -> None:
        """Prints `verdict` with its figures, its notes and the next step."""
        prefix = "Verdict: " if verdict.status else ""
        self.print_line(f"\n{prefix}{verdict.title}.", f"bold {_SEVERITY_STYLES[verdict.severity]}")
        self.print_line(verdict.reason, "bold")
        if verdict.score:
            self.print_field("Score", f"{verdict.score.title}: {verdict.score.text}")
        if verdict.test_summary:
            self.print_field("", verdict.test_summary)
        for index, figure in enumerate(verdict.costs):
            self.print_field("" if index else "Cost", f"{figure.title}: {figure.text}")
        for note in verdict.notes:
            self.print_field("Note", note.text, "yellow" if note.is_warning else "")
        self.print_field("Next", verdict.advice)
        if verdict.command:
            self.print_field("", verdict.command, "bold")

    def print_run_verdict(self, path: Path) -> None:
        """Prints the verdict and the files of the finished run in the directory `path`."""
        self._print_verdict_and_files(RunHistory.from_directory(RunDirectory(path)))

    def print_usage(self, usage: Mapping[str, Any]) -> None:
        """Prints a line for each model role in `usage`."""
        for line in format_usage(usage):
            self.print_line(line, "dim")

    def print_failure(self, error: BaseException) -> None:
        """Prints `error`, and the command that resumes the run if it is resumable."""
        if isinstance(error, UserCodeError) and error.__cause__:
            self._print_traceback(error.__cause__)
        elif not isinstance(error, StropError | OSError | KeyboardInterrupt):
            self._print_traceback(error)
        if isinstance(error, KeyboardInterrupt):
            self.print_line("\nStopped.", "bold")
            self._print_changes(self.history)
            if self.history.original_id and self.history.best_id == self.history.original_id:
                self.print_line("The best so far is still the original.")
        else:
            self.print_line(f"Error: {error}", "bold red", to_stderr=True)
        if run_directory := self.get_resumable_run(error):
            command = shlex.join(["strop", "resume", run_directory])
            self.print_line(f"Paid responses are saved. Resume with: {command}", to_stderr=True)

    def get_resumable_run(self, error: BaseException) -> str | None:
        """Returns the directory of the run that `error` stopped, or None if it cannot resume."""
        plan = self.history.get_last_event("plan")
        if not plan or isinstance(error, UnrecoverableError):
            return None
        return str(plan["run"]) if Path(plan["run"], "run.json").exists() else None

    def _print_traceback(self, error: BaseException) -> None:
        self.print_line("".join(traceback.format_exception(error)), to_stderr=True)

    def _print_run_result(self, history: RunHistory) -> None:
        """The verdict is printed last, so that it stays on the screen."""
        result = history.events["result"][-1]
        self._print_changes(history)
        if dropped_sentences := run.format_dropped_sentences(result):
            self.print_line(f"\n{run.DROPPED_SENTENCES_CAPTION}")
            for sentence in dropped_sentences:
                self.print_line(f"  {truncate_line(sentence)}", "dim")
        self.print_line("")
        for line in run.format_finalists(history, result):
            self.print_line(line, "dim")
        self.print_usage(result["usage"])
        self._print_verdict_and_files(history)

    def _print_verdict_and_files(self, history: RunHistory) -> None:
        shipped = history.events["result"][-1]["shipped"]
        self.print_verdict(run.build_run_verdict(history))
        self.print_field("Prompt", f"{history.path / 'prompt.json'} (the {shipped})")
        self.print_field("Report", str(history.path / "report.html"))

    def _print_changes(self, history: RunHistory) -> None:
        candidate_id, title = run.select_displayed_candidate(history)
        if candidate_id == history.original_id:
            return
        original, candidate = map(history.get_prompt, (history.original_id, candidate_id))
        self.print_line(f"\n{title}:", "bold")
        self.print_diff(diff_prompts(original, candidate), is_coloured=history.is_candidate_shipped)
        if original.demos != candidate.demos:
            self.print_line(f"It has {format_count(len(candidate.demos), 'demonstration')}.")
