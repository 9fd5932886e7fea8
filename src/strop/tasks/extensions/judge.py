"""A task whose metric is an aligned judge, under `--metric judge:PATH`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import override

from strop.base.errors import StropError
from strop.candidates.render_check import check_rendering
from strop.datasets.examples import Example
from strop.datasets.exports.rated_logs import RESPONSE_COLUMN
from strop.datasets.table import DataTable
from strop.evaluation.judges.judge import Judge
from strop.tasks.extensions.base import TaskExtension


@dataclass
class JudgeExtension(TaskExtension):
    judge: Judge
    target_option: str | None

    @override
    def list_reference_columns(self, table: DataTable, inputs: Sequence[str]) -> list[str]:
        bound_columns = {table.find_column(name) for name in (*inputs, self.target_option or "")}
        names = (*self.judge.log_columns, RESPONSE_COLUMN)
        return [name for name in names if table.find_column(name) not in bound_columns]

    @override
    def infer_inputs(
        self, table: DataTable, target: str | None, reserved: Collection[str]
    ) -> list[str]:
        columns = map(table.find_column, self.judge.context_columns)
        return [column for column in columns if column and column != target]

    @override
    def check_columns(self, table: DataTable) -> None:
        names = self.judge.context_columns
        for name in names if len(names) > 1 else ():  # a single input may have any name
            if not table.find_column(name):
                raise StropError(
                    f"The judge reads {name}, which is no column. {table.describe_columns()}"
                )

    @override
    def check_rendering(self, examples: Sequence[Example]) -> None:
        values = ((e.number, self.judge.build_template_values(e, "")) for e in examples)
        check_rendering(self.judge.prompt, values)
