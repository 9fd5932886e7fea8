"""Tool definitions: their conversion to the Chat Completions format, and their traversal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from strop.base.errors import StropError
from strop.candidates.parts import TOOL

Tool = dict[str, Any]
KeyPath = tuple[str | int, ...]  # the keys and indexes that lead to a value in a document
DescribableNode = tuple[str, KeyPath, dict[str, Any]]  # a section name, a key path, the object

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_FUNCTION_KEYS = ("name", "description", "parameters", "strict")


def convert_to_chat_tools(tools: Any, source: str) -> list[Tool]:
    """Returns `tools` in the Chat Completions format, also from Responses, Anthropic and MCP.

    Raises `StropError`, which names `source`, for an invalid tool or a duplicate name.
    """
    if not (isinstance(tools, Sequence) and tools and all(isinstance(t, Mapping) for t in tools)):
        raise StropError(f"{source} must be a list of tools, as in OpenAI's `tools` parameter.")
    chat_tools = [_convert_tool(tool, f"Tool {n} of {source}") for n, tool in enumerate(tools, 1)]
    names = get_tool_names(chat_tools)
    if len(set(names)) < len(names):
        raise StropError(f"{source} has two tools named {max(names, key=names.count)}.")
    return chat_tools


def _convert_tool(tool: Mapping[str, Any], location: str) -> Tool:
    if not _is_function(tool):
        return dict(tool)
    function = tool.get("function", tool)
    if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
        raise StropError(f"{location} has no name.")
    if not all(isinstance(function.get(key) or {}, Mapping) for key in _SCHEMA_KEYS):
        raise StropError(f"{location} needs a JSON schema as its parameters.")
    if "function" in tool:
        return {**tool, "type": "function"}
    fields = {"parameters" if key in _SCHEMA_KEYS else key: value for key, value in tool.items()}
    return {"type": "function", "function": {k: fields[k] for k in _FUNCTION_KEYS if k in fields}}


def _is_function(tool: Mapping[str, Any]) -> bool:
    """Returns False for a tool that the provider executes, such as its web search."""
    return "function" in tool or str(tool.get("type", "function")).lower() == "function"


def get_tool_names(tools: Sequence[Tool]) -> list[str]:
    """Returns the function names of `tools`, which are in the Chat Completions format."""
    return [tool["function"]["name"] for tool in tools if "function" in tool]


def iter_describable_nodes(tools: Sequence[Tool]) -> Iterator[DescribableNode]:
    """Yields each function of `tools`, and each of its parameters at any depth."""
    for index, tool in enumerate(tools):
        if _is_function(tool):
            function = tool.get("function", tool)
            name = f"{TOOL} {function['name']}"
            key_path: KeyPath = (index, "function") if "function" in tool else (index,)
            yield name, key_path, function
            for key in _SCHEMA_KEYS:
                yield from iter_schema_properties(name, (*key_path, key), function.get(key))


def iter_schema_properties(name: str, key_path: KeyPath, schema: Any) -> Iterator[DescribableNode]:
    """Yields each property and definition of the JSON `schema`, below `name` and `key_path`."""
    if not isinstance(schema, dict):
        return
    yield from iter_schema_properties(name, (*key_path, "items"), schema.get("items"))
    for keyword in ("properties", "$defs"):
        for key, child in schema[keyword].items() if isinstance(schema.get(keyword), dict) else ():
            # In a strict schema, `$ref` has no sibling keys.
            if isinstance(child, dict) and "$ref" not in child:
                node = f"{name}.{key}", (*key_path, keyword, key), child
                yield node
                yield from iter_schema_properties(*node)
