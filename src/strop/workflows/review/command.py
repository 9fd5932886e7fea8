"""`review`: collects a person's decisions on a run, and publishes the verdict on them."""

from collections.abc import Callable
from pathlib import Path

import filelock

from strop.base.errors import StropError
from strop.base.events import Json
from strop.base.options import FilePath
from strop.base.text import format_count
from strop.datasets.table import Warn, format_row_numbers
from strop.storage.run_directory import RunDirectory
from strop.tasks.decision_log import ReviewDecision
from strop.workflows.outputs.result import Record
from strop.workflows.review.questions import CHOICES, Question
from strop.workflows.review.session import ReviewSession
from strop.workflows.review.spreadsheet import read_choices, write_questions
from strop.workflows.review.verdict import publish_verdict

# Takes a question's `id`, `kind`, `inputs`, `output_a`, `output_b` and the count of `remaining`
# questions of its kind. Returns a choice, SKIP, UNDO or QUIT.
Reviewer = Callable[[Record], str]

SKIP, UNDO, QUIT = "skip", "undo", "quit"


def review_run(
    run_directory: RunDirectory,
    *,
    export_file: FilePath | None,
    import_file: FilePath | None,
    reviewer: Reviewer | None,
    warn: Warn,
    write_report: Callable[[Path], object],
) -> Json:
    """Reviews the run in `run_directory` by `export_file`, `import_file` or `reviewer`, if any.

    Returns the run's result with the state of the `review`. `write_report` takes the directory's
    path, and `warn` receives warnings. Raises `StropError` for an unfinished run or invalid input.
    """
    if sum(argument is not None for argument in (export_file, import_file, reviewer)) > 1:
        raise StropError("A review takes only one of --export, --import and a reviewer function.")
    session = ReviewSession(run_directory, warn)
    if import_file is not None:
        _import_choices(session, Path(import_file), warn)
    elif export_file is not None:
        _export_questions(session, Path(export_file))
    try:
        if reviewer:
            _ask_questions(session, reviewer)
    finally:  # the decisions before an interrupt count too
        with filelock.FileLock(run_directory.path / "review.lock"):
            result = publish_verdict(session, warn)
            if "review" in result.test or "review" in session.result_event["test"]:
                write_report(run_directory.path)
    return {**result.to_json(), "review": _describe_state(session, export_file)}


def _ask_questions(session: ReviewSession, reviewer: Reviewer) -> None:
    skipped, history = set[str](), list[tuple[Question, ReviewDecision | None]]()
    while pending := [q for q in session.list_pending_questions() if q.key not in skipped]:
        question = pending[0]
        remaining_count = sum(other.kind == question.kind for other in pending)
        view = {**question.describe_question(session.columns.inputs), "remaining": remaining_count}
        action = reviewer(Record.from_json(view))
        if action in CHOICES:
            decision = question.create_decision(action)
            session.save_decisions({question: decision})
            history.append((question, decision))
        elif action == SKIP:
            skipped.add(question.key)
            history.append((question, None))
        elif action == UNDO and history:
            previous, undone = history.pop()
            skipped.discard(previous.key)
            if undone:
                session.save_decisions({previous: undone.create_undo_record()})
        elif action == QUIT:
            return
        elif action != UNDO:
            actions = ", ".join((*CHOICES, SKIP, UNDO, QUIT))
            raise StropError(f"reviewer must return one of {actions}, got {action!r}.")


def _export_questions(session: ReviewSession, path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        try:
            is_saved = not _list_new_decisions(session, path)
        except StropError as error:
            raise StropError(f"{path} exists, and --export would overwrite it. {error}") from error
        if not is_saved:
            raise StropError(
                f"{path} has choices that are not saved. Import it, or export to another file."
            )
    inputs = session.columns.inputs
    questions = (
        question.describe_question(inputs) for question in session.list_pending_questions()
    )
    write_questions(path, inputs, questions)


def _import_choices(session: ReviewSession, path: Path, warn: Warn) -> None:
    decisions = _list_new_decisions(session, path)
    if changed_count := sum(question.key in session.choices for question in decisions):
        warn(f"{path} overrides {format_count(changed_count, 'earlier decision')}.")
    if not decisions:
        warn(f"{path} has no new choice. Fill in its column choice with a, b, both or neither.")
    session.save_decisions(decisions)


def _list_new_decisions(session: ReviewSession, path: Path) -> dict[Question, ReviewDecision]:
    """The choices in the file `path` that differ from the saved ones."""
    questions, rows = session.index_questions(), read_choices(path)
    if unknown_rows := [number for number, question_id, _ in rows if question_id not in questions]:
        raise StropError(
            f"{path}, {format_row_numbers(unknown_rows)}: the id is not from an export of "
            f"{session.run_directory.path}. Nothing was imported."
        )
    choices: dict[str, str] = {}
    for number, question_id, choice in rows:
        if choices.setdefault(question_id, choice) != choice:
            raise StropError(
                f"{path}, row {number}: an earlier row has the id {question_id} with the choice "
                f"{choices[question_id]!r}, and this one has {choice!r}. Nothing was imported."
            )
    decisions = {
        questions[question_id]: questions[question_id].create_decision(choice)
        for question_id, choice in choices.items()
    }
    return {
        question: decision
        for question, decision in decisions.items()
        if session.choices.get(question.key) != decision.choice
    }


def _describe_state(session: ReviewSession, export_file: FilePath | None) -> Json:
    pending_kinds = [question.kind for question in session.list_pending_questions()]
    return {
        "finished": session.is_test_finished(),
        "differing": len(session.test_questions),
        "choices": session.choice_count,
        "labels_settled": sum(entry.key in session.choices for entry in session.label_questions),
        "pending": {kind: pending_kinds.count(kind) for kind in ("test", "label")},
        "decisions_file": str(session.log_path),
        "exported": None if export_file is None else str(export_file),
    }
