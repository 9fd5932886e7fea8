"""Prints events as they are emitted."""

import time

from strop.base.events import AnyEvent
from strop.base.text import format_count
from strop.cli.writer import TerminalWriter, truncate_line
from strop.reporting.formatting import candidates
from strop.reporting.formatting.costs import format_role, format_usd
from strop.reporting.formatting.diagnosis import format_slice_statistics
from strop.reporting.formatting.labeling import format_labeling_summary, format_policy_questions
from strop.reporting.formatting.plan import format_plan, format_rubric, format_task
from strop.reporting.run_history import RunHistory

# The minimum intervals between progress lines where there is no spinner.
CALL_PROGRESS_INTERVAL_SECONDS, STEP_PROGRESS_INTERVAL_SECONDS = 30, 1


class ProgressReporter:
    """An event of the kind KIND is printed by `_print_KIND_event`, if that method exists."""

    def __init__(self, writer: TerminalWriter, history: RunHistory) -> None:
        self._writer, self._history = writer, history
        self._printed_slices: set[tuple[str, str]] = set()
        self._last_progress_time = time.monotonic()

    def handle_event(self, event: AnyEvent) -> None:
        """Adds `event` to the history, and prints it."""
        if event["kind"] not in ("traces", "progress"):  # they are large or frequent
            self._history.add_event(event)
        if print_event := getattr(self, f"_print_{event['kind']}_event", None):
            print_event(event)

    def _print_warning_event(self, event: AnyEvent) -> None:
        self._writer.print_warning(event["text"])

    def _print_scoring_event(self, event: AnyEvent) -> None:
        sample = format_count(event["rows"], "row")
        self._writer.print_line(f"Scoring {sample}: {format_task(event)}", "dim")

    def _print_plan_event(self, event: AnyEvent) -> None:
        for label, text in (*format_plan(event), ("Run", f"{event['run']}\n")):
            self._writer.print_field(label, text)

    def _print_revised_plan_event(self, event: AnyEvent) -> None:
        initial_fields = format_plan(self._history.get_last_event("plan") or event)
        self._writer.print_line("The plan, revised from the first responses:")
        for field in format_plan(event):
            if field not in initial_fields:
                self._writer.print_field(*field)
        self._writer.print_line("")

    def _print_progress_event(self, event: AnyEvent) -> None:
        if "step" in event:
            text, interval = event["step"], STEP_PROGRESS_INTERVAL_SECONDS
        else:
            text, interval = self._format_call_progress(event), CALL_PROGRESS_INTERVAL_SECONDS
        self._writer.update_spinner(text)
        if not self._writer.has_spinner and time.monotonic() - self._last_progress_time > interval:
            self._last_progress_time = time.monotonic()
            self._writer.print_line(text, to_stderr=True)

    def _format_call_progress(self, event: AnyEvent) -> str:
        calls, planned_count = event["calls"], self._history.plan.get("student_calls", 0)
        student_count = sum(count for role, count in calls.items() if role.startswith("student"))
        fields = []
        if planned_count:
            fields.append(f"{student_count:,} of about {planned_count:,} student calls")
        elif student_count:
            fields.append(format_count(student_count, "student call"))
        fields += [
            f"{count:,} {format_role(role)}"
            for role, count in calls.items()
            if count and not role.startswith("student")
        ]
        if event["dollars"]:
            fields.append(format_usd(event["dollars"]))
        return ", ".join(fields)

    def _print_rubric_event(self, event: AnyEvent) -> None:
        self._writer.print_line("The teacher generated this rubric for the judge:")
        for name, description in format_rubric(event["rubric"]):
            self._writer.print_line(f"  {name}: {truncate_line(description)}", "cyan")

    def _print_labels_event(self, event: AnyEvent) -> None:
        self._writer.print_line(format_labeling_summary(event))
        for question in format_policy_questions(event):
            self._writer.print_line(f"  Question: {truncate_line(question)}", "cyan")
        if event["questions"]:
            self._writer.print_line("  Answer each with --note in the next run.")

    def _print_baseline_event(self, event: AnyEvent) -> None:
        scale, sample = self._history.scale, format_count(event["rows"], "validation row")
        score = scale.format_value(event["score"])
        self._writer.print_line(f"The original's {scale.name} is {score} on {sample}.")

    def _print_slice_event(self, event: AnyEvent) -> None:
        line = f"Slice: {event['rule']}: {format_slice_statistics(event)}"
        if (event["prompt"], line) not in self._printed_slices:  # several repairs can share a slice
            self._printed_slices.add((event["prompt"], line))
            self._writer.print_line(line, "cyan")

    def _print_candidate_event(self, event: AnyEvent) -> None:
        if not event["parents"]:
            return
        number, origin = self._history.get_number(event["id"]), candidates.format_origin(event)
        self._writer.print_line(f"#{number}, {origin}: {truncate_line(event['change'])}")
        if event.get("reason") and ("slice" in event or "edits" in event):
            self._writer.print_line(f"   Reason: {truncate_line(event['reason'])}", "dim")

    def _print_decision_event(self, event: AnyEvent) -> None:
        number = self._history.get_number(event["id"])
        line = f"#{number} {candidates.format_outcome(self._history, event)}"
        self._writer.print_line(line, "green" if event.get("accepted", True) else "dim")

    _print_lead_event = _print_decision_event

    def _print_memory_event(self, event: AnyEvent) -> None:
        self._writer.print_line(f"Memory: {truncate_line(event['text'])}", "cyan")

    def _print_epoch_event(self, event: AnyEvent) -> None:
        scale = self._history.scale
        fitness = scale.format_value(self._history.fitness[event["elite"]])
        line = f"Epoch {event['number']}: the best {scale.name} on training rows is {fitness}."
        self._writer.print_line(line, "bold")

    def _print_stopped_event(self, event: AnyEvent) -> None:
        self._writer.print_line("The search stops: the remaining budget is reserved for the test.")

    def _print_testing_event(self, event: AnyEvent) -> None:
        self._writer.print_line(f"\nTesting on {format_count(event['rows'], 'held-out row')}.")
