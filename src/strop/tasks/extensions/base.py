"""The hooks through which an optional feature takes part in loading a task."""

from collections.abc import Collection, Sequence

from strop.candidates.tools import Tool
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.datasets.table import DataTable
from strop.metrics.score import Metric
from strop.prompt_files.source import PromptSource


class TaskExtension:
    """Each hook does nothing by default. Where one value is needed, the first extension's wins."""

    frozen_sections: Sequence[str] = ()  # those that it adds to a single prompt, and owns

    def list_reference_columns(self, table: DataTable, inputs: Sequence[str]) -> list[str]:
        """Returns the names that reveal the target in `table`, given the prompt's `inputs`."""
        return []

    def select_target(self, tables: Sequence[DataTable]) -> str | None:
        """Returns the target column of `tables` if the user names none. May add that column."""
        return None

    def infer_inputs(
        self, table: DataTable, target: str | None, reserved: Collection[str]
    ) -> list[str]:
        """Returns the inputs in `table` if the prompt names none.

        `target` and the `reserved` columns already have another use.
        """
        return []

    def check_columns(self, table: DataTable) -> None:
        """Raises `StropError` if `table` lacks a column that the extension reads."""

    def extend_prompt(self, source: PromptSource) -> PromptSource:
        """Returns the single prompt `source` with the extension's sections added."""
        return source

    def check_rendering(self, examples: Sequence[Example]) -> None:
        """Raises `StropError` if a template of the extension fails on one of `examples`."""

    def infer_metric(
        self, examples: Sequence[Example], columns: Columns, tools: list[Tool]
    ) -> str | None:
        """Returns the default metric's name for `examples`, their `columns` and `tools`."""
        return None

    def build_metric(
        self, name: str, examples: Sequence[Example], tools: list[Tool]
    ) -> Metric | None:
        """Returns the extension's version of the built-in metric `name`, if it has one.

        Raises `StropError` if it does not fit `examples` or `tools`.
        """
        return None
