"""A JSON file with the schema of the response, whose descriptions are edited in place."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, override

from strop.base.document import DocumentNode
from strop.base.errors import StropError, build_unknown_name_error
from strop.candidates.response_schema import SCHEMA, iter_schema_nodes, unwrap_json_schema
from strop.candidates.tools import DescribableNode, KeyPath
from strop.prompt_files.descriptions.json_file import JsonDescriptionsFile
from strop.prompt_files.descriptions.pydantic_file import PydanticFile


class JsonSchemaFile(JsonDescriptionsFile):
    role = SCHEMA

    @property
    def json_schema(self) -> dict[str, Any]:
        """The `json_schema` of the `response_format`. Raises `StropError` if it is invalid."""
        return self._unwrap_schema(self.node.value)[0]

    @override
    def select_node(self, root: DocumentNode) -> DocumentNode:
        for key in self.key.split(".") if self.key else ():
            children = {str(name): child for name, child in root.children.items()}
            if key not in children:
                raise build_unknown_name_error(f"name in {self.path}", key, children)
            root = children[key]
        return root

    @override
    def iter_describable_nodes(self, definition: Any) -> Iterable[DescribableNode]:
        json_schema, prefix = self._unwrap_schema(definition)
        for name, key_path, node in iter_schema_nodes(json_schema):
            yield name, (*prefix, *key_path), node

    def _unwrap_schema(self, definition: Any) -> tuple[dict[str, Any], KeyPath]:
        default_name = self.key.rpartition(".")[2] or self.path.name.partition(".")[0]
        return unwrap_json_schema(definition, default_name or "response", self.location)


SchemaFile = JsonSchemaFile | PydanticFile

_FILE_TYPES: dict[str, type[SchemaFile]] = {".json": JsonSchemaFile, ".py": PydanticFile}


def read_schema_file(path: Path, key: str) -> SchemaFile:
    """Returns the file `path` with the schema at `key`, and runs no code.

    Raises `StropError` if it is unreadable, or neither JSON nor Python.
    """
    if not (file_type := _FILE_TYPES.get(path.suffix.lower())):
        raise StropError(
            f"schema must be FILE.json[:NAME] or FILE.py:CLASS, got {path}. Under --command, give "
            "each description in another language as --prompt-file FILE:NAME."
        )
    return file_type.from_path(path, key)
