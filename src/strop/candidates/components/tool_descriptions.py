"""The descriptions of a student's tools and of their parameters."""

import json
from collections.abc import Sequence
from typing import Any, Self

from strop.base.text import to_text
from strop.candidates.components.base import Component
from strop.candidates.parts import TOOL, Section
from strop.candidates.tools import Tool, iter_describable_nodes


class ToolDescriptions(Component):
    role = TOOL
    definition_key = "tool_json"
    sections_key = "descriptions"

    @classmethod
    def from_tools(cls, tools: Sequence[Tool], frozen: bool = False) -> Self:
        """Returns the component with one section for each tool and parameter of `tools`.

        A section's tags let `--freeze` name one tool, or `tools`. `frozen` freezes them all.
        """
        sections = (
            Section(
                name,
                str(node.get("description") or ""),
                cls.role,
                turn=-1,
                frozen=frozen,
                tags=("tools", tools[int(key_path[0])]["function"]["name"]),
            )
            for name, key_path, node in iter_describable_nodes(tools)
        )
        return cls(json.dumps(tools), tuple(sections))

    @property
    def tools(self) -> list[Tool]:
        """The tools with the text of `sections` as their descriptions."""
        tools: list[Tool] = json.loads(self.definition)
        for section, (_, _, node) in zip(self.sections, iter_describable_nodes(tools), strict=True):
            if section.body or node.get("description"):
                node["description"] = section.body
        return tools

    @property
    def params(self) -> dict[str, Any]:
        return {"tools": tools} if (tools := self.tools) else {}

    @property
    def payloads(self) -> list[Any]:
        return self.tools

    @property
    def editable_sections(self) -> list[Section]:
        """Excludes a parameter without a description, which may need none. A tool always does."""
        return [
            section
            for section in super().editable_sections
            if section.body or section.name == f"{self.role} {section.tags[-1]}"
        ]

    def format_header(self, section: Section) -> str:
        """Returns the schema of the tool of `section`, without its descriptions."""
        name = section.tags[-1]
        tool = next(tool for tool in self.tools if tool.get("function", {}).get("name") == name)
        for _, _, node in iter_describable_nodes([tool]):
            node.pop("description", None)
        return f"[a tool] {to_text(tool['function'])}"
