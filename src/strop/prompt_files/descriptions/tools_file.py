"""A JSON file of tools, whose descriptions are edited in place."""

from collections.abc import Iterable
from typing import Any, override

from strop.base.document import DocumentNode
from strop.candidates.parts import TOOL
from strop.candidates.tools import (
    DescribableNode,
    Tool,
    convert_to_chat_tools,
    iter_describable_nodes,
)
from strop.prompt_files.descriptions.json_file import JsonDescriptionsFile


class ToolsFile(JsonDescriptionsFile):
    role = TOOL

    @property
    def tools(self) -> list[Tool]:
        return convert_to_chat_tools(self.node.value, str(self.path))

    @override
    def select_node(self, root: DocumentNode) -> DocumentNode:
        """Returns `root`, or the tool list in a request body or an MCP response."""
        for key in ("params", "result", "tools", "functions"):
            root = root.children.get(key, root)
        return root

    @override
    def iter_describable_nodes(self, definition: Any) -> Iterable[DescribableNode]:
        return iter_describable_nodes(definition)
