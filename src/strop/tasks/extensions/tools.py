"""A student with tools, whose targets may be tool calls."""

from collections.abc import Sequence
from typing import override

from strop.candidates.tools import Tool
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.metrics.score import Metric
from strop.metrics.scorers import tool_calls
from strop.metrics.scorers.tool_targets import refers_to_tools
from strop.tasks.extensions.base import TaskExtension


class ToolsExtension(TaskExtension):
    @override
    def infer_metric(
        self, examples: Sequence[Example], columns: Columns, tools: list[Tool]
    ) -> str | None:
        targets = {example.target for example in examples} if tools else set()
        has_tool_targets = any(refers_to_tools(target, tools) for target in targets)
        return tool_calls.NAME if has_tool_targets else None

    @override
    def build_metric(
        self, name: str, examples: Sequence[Example], tools: list[Tool]
    ) -> Metric | None:
        if name != tool_calls.NAME:
            return None
        return tool_calls.build_tool_call_metric(examples, tools)
