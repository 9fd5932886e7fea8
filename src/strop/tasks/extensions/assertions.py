"""Data whose examples carry promptfoo assertions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import override

from strop.candidates.tools import Tool
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.datasets.exports.promptfoo import ASSERTIONS
from strop.datasets.table import DataTable
from strop.tasks.extensions.base import TaskExtension


@dataclass
class AssertionsExtension(TaskExtension):
    provides_metric: bool

    @override
    def list_reference_columns(self, table: DataTable, inputs: Sequence[str]) -> list[str]:
        return [ASSERTIONS] if _has_assertions(table) else []

    @override
    def select_target(self, tables: Sequence[DataTable]) -> str | None:
        return tables[0].find_column("expected") if _has_assertions(tables[0]) else None

    @override
    def infer_inputs(
        self, table: DataTable, target: str | None, reserved: Collection[str]
    ) -> list[str]:
        if not _has_assertions(table):
            return []
        # Each of a test's `vars` is an input.
        return [column for column in table.columns if column != target and column not in reserved]

    @override
    def infer_metric(
        self, examples: Sequence[Example], columns: Columns, tools: list[Tool]
    ) -> str | None:
        return ASSERTIONS if self.provides_metric and ASSERTIONS in columns.references else None


def _has_assertions(table: DataTable) -> bool:
    cell = table.rows[0][1].get(ASSERTIONS)
    return isinstance(cell, list) and all(isinstance(a, dict) and "type" in a for a in cell)
