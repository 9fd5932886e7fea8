"""The state of a run's review: its questions, the saved decisions, and the test on them."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from strop.base.errors import StropError
from strop.base.events import Json
from strop.datasets.table import Warn
from strop.metrics.score import Score
from strop.statistics.hypothesis import PairedScores
from strop.statistics.review import PREFERENCE, UNREVIEWED, ReviewTest
from strop.storage.manifest import deserialize_columns
from strop.storage.run_directory import RunDirectory
from strop.tasks.decision_log import (
    ReviewDecision,
    append_decisions,
    get_log_path,
    get_project_log_path,
    read_decisions,
)
from strop.workflows.review.questions import Question, QuestionBuilder, ReviewUnit, list_test_pairs

_TIE = Score(0), Score(0)


class ReviewSession:
    """Reads the finished run in `run_directory`. It runs none of its code, and calls no model.

    `warn` receives warnings. Raises `StropError` if the run is damaged or unfinished.
    """

    def __init__(self, run_directory: RunDirectory, warn: Warn) -> None:
        self.run_directory, self.manifest = run_directory, run_directory.read_manifest()
        events = run_directory.read_events()
        self.result_event = require_result(run_directory, events)
        self.columns = deserialize_columns(self.manifest["columns"])
        plan, splits = self.manifest["legs"][-1]["plan"], run_directory.read_splits()
        metric_name = None if plan["own_metric"] else plan["metric"]
        self._builder = QuestionBuilder(splits, self.columns, metric_name, self.manifest["id"])
        *self._earlier_tests, pairs = list_test_pairs(events) or [[]]
        self.pairs = [pair for pair in pairs if all(t["finish"] != "capped" for t in pair)]
        self.truncated_count = len(pairs) - len(self.pairs)
        self.units = self._builder.build_units(self.pairs)
        self.test_questions = [unit.question for unit in self.units if unit.question]
        self.label_questions = self._list_label_questions(events)
        self.test = ReviewTest(
            tuple(unit.question is not None for unit in self.units),
            self.result_event["test"]["alpha"],
            self.result_event["test"].get("margin"),
        )
        self._warn = functools.cache(warn)  # a log is read several times
        self._data_paths = self._map_data_paths()
        self._splits_by_example = {
            example: name for name, examples in vars(splits).items() for example in examples
        }
        self._log_paths = {name: self._select_log_path(name) for name in vars(splits)}
        self.choices: dict[str, str] = {}  # the latest `choice` by question key
        self.reload_decisions()

    @property
    def log_path(self) -> Path:
        """The log of the decisions on test rows."""
        return self._log_paths["test"]

    @property
    def choice_count(self) -> int:
        """The number of test questions with a decision."""
        return sum(question.key in self.choices for question in self.test_questions)

    def reload_decisions(self) -> None:
        """Reads the logs again, which another reviewer may have extended."""
        decisions = read_decisions(map(Path, self.manifest["files"]), self._warn)
        self.choices = {decision.question: decision.choice for decision in decisions}

    def is_test_finished(self) -> bool:
        """Whether the test requires no further decision."""
        return self.test.should_stop(self.build_scores())

    def list_pending_questions(self) -> list[Question]:
        """Returns the questions that still need a decision, the test's first."""
        test_questions = [] if self.is_test_finished() else self.test_questions
        questions = [*test_questions, *self.label_questions]
        return [question for question in questions if question.key not in self.choices]

    def index_questions(self) -> dict[str, Question]:
        """Returns by id every question that an export of this run can contain."""
        earlier_units = (u for p in self._earlier_tests for u in self._builder.build_units(p))
        questions = [*(unit.question for unit in earlier_units), *self.label_questions]
        return {entry.id: entry for entry in filter(None, [*questions, *self.test_questions])}

    def build_scores(self) -> PairedScores:
        """Returns the scores that the decisions give the two arms, in the order of review."""
        pairs = list(map(self._score_unit, self.units))
        baseline, candidate = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return PairedScores(PREFERENCE, baseline, candidate, range(len(pairs)))

    def save_decisions(self, decisions: Mapping[Question, ReviewDecision]) -> None:
        """Appends `decisions` to their logs. Raises `StropError` if that fails."""
        decisions_by_path: dict[Path, list[ReviewDecision]] = {}
        for question, decision in decisions.items():
            path = self._log_paths[self._splits_by_example[question.example]]
            decisions_by_path.setdefault(path, []).append(decision)
        for path, entries in decisions_by_path.items():
            append_decisions(path, entries)
        self.reload_decisions()

    def _score_unit(self, unit: ReviewUnit) -> tuple[Score, Score]:
        if not unit.question:
            return _TIE
        if (choice := self.choices.get(unit.question.key)) is None:
            return UNREVIEWED, UNREVIEWED
        baseline, candidate = (
            Score(unit.weight * (o.key == choice)) for o in unit.question.options
        )
        return baseline, candidate

    def _list_label_questions(self, events: Sequence[Json]) -> list[Question]:
        """A row with a test question is excluded, since that question settles its label."""
        lists = [event["rows"] for event in events if event["kind"] == "suspect_labels"]
        tested_rows = {question.row_key for question in self.test_questions}
        questions = self._builder.build_label_questions(lists[-1] if lists else [])
        return list({q.key: q for q in questions if q.row_key not in tested_rows}.values())

    def _map_data_paths(self) -> dict[str, Path]:
        """The file of each split. It is empty if some data had no file."""
        drawn_splits = self.manifest["legs"][0].get("drawn", ("val", "test"))
        given_splits = ["train", *(name for name in ("val", "test") if name not in drawn_splits)]
        paths = list(map(Path, self.manifest["files"]))
        if len(paths) != len(given_splits):
            return {}
        return dict.fromkeys(drawn_splits, paths[0]) | dict(zip(given_splits, paths, strict=True))

    def _select_log_path(self, split: str) -> Path:
        path = self._data_paths.get(split)
        is_usable = path and path.is_file() and os.access(path.parent, os.W_OK)
        return get_log_path(path) if path and is_usable else get_project_log_path()


def require_result(run_directory: RunDirectory, events: Sequence[Json]) -> Json:
    """Returns the result among the `events` of `run_directory`.

    Raises `StropError` if the run is unfinished.
    """
    results = [event for event in events if event["kind"] == "result"]
    if not (results and run_directory.read_manifest()["legs"][-1].get("finished")):
        raise StropError(
            f"{run_directory.path} has not finished, so there is nothing to review. "
            f"If it has stopped, resume it with: strop resume {run_directory.path}"
        )
    return results[-1]
