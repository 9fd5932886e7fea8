"""A task that aligns a judge: the student grades by a rubric, and the target is the grade."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import override

from strop.base.text import parse_number
from strop.candidates.templates import SYNTAXES
from strop.candidates.tools import Tool
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.datasets.table import DataTable
from strop.evaluation.judges.rubric import FORMAT_HEADING, Rubric
from strop.metrics.score import Metric
from strop.prompt_files.source import PromptSource
from strop.tasks.extensions.base import TaskExtension

MAX_MAJORITY_SHARE = 0.7  # above this share of one rating, raw agreement is uninformative


@dataclass
class RubricExtension(TaskExtension):
    rubric: Rubric
    frozen_sections = (FORMAT_HEADING,)

    @override
    def list_reference_columns(self, table: DataTable, inputs: Sequence[str]) -> list[str]:
        dimension_names = [dimension.name for dimension in self.rubric.dimensions]
        rationales = [f"{name}_rationale" for name in (*dimension_names, self.rubric.grade.name)]
        return [*rationales, *dimension_names]

    @override
    def select_target(self, tables: Sequence[DataTable]) -> str:
        for table in tables:
            if self.rubric.derive_grade and not table.find_column(self.rubric.grade.name):
                self._add_derived_grades(table)
        return tables[0].require_column(self.rubric.grade.name)

    @override
    def extend_prompt(self, source: PromptSource) -> PromptSource:
        assert isinstance(source.messages, list)
        escape = SYNTAXES[source.syntax or "plain"].escape_text
        return replace(source, messages=self.rubric.extend_messages(source.messages, escape))

    @override
    def infer_metric(self, examples: Sequence[Example], columns: Columns, tools: list[Tool]) -> str:
        majority_count = max(Counter(example.target for example in examples).values())
        is_imbalanced = majority_count / len(examples) > MAX_MAJORITY_SHARE
        return "kappa" if self.rubric.draft and is_imbalanced else "agreement"

    @override
    def build_metric(self, name: str, examples: Sequence[Example], tools: list[Tool]) -> Metric:
        return self.rubric.build_metric(name, examples)

    def _add_derived_grades(self, table: DataTable) -> None:
        columns = {d.name: table.require_column(d.name) for d in self.rubric.dimensions}
        table.columns.append(self.rubric.grade.name)
        for _, row in table.rows:
            scores = {
                name: score
                for name, column in columns.items()
                if (score := parse_number(row[column])) is not None
            }
            is_complete = len(scores) == len(columns)
            grade = self.rubric.compute_weighted_grade(scores) if is_complete else None
            row[self.rubric.grade.name] = grade
