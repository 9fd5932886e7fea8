"""Sets one value in the text of a YAML or JSON document, and leaves the rest as it is."""

import functools
import json
import re
from typing import Any

from strop.base.document import DocumentNode
from strop.prompt_files.formats.yaml_text import parse_yaml_entry
from strop.prompt_files.source import KeyPath, UnrepresentableEditError


def set_document_value(text: str, root: DocumentNode, key_path: KeyPath, value: Any) -> str:
    """Returns `text`, whose tree is `root`, with `value` at `key_path`.

    Raises `UnrepresentableEditError` if an alias shares that node.
    """
    node = root
    for depth, key in enumerate(key_path):
        is_inherited = key in node.merged_keys and depth == len(key_path) - 1
        if key not in node.children or is_inherited:
            inner_keys = reversed(key_path[depth + 1 :])
            entry = functools.reduce(lambda inner, name: {name: inner}, inner_keys, value)
            return _insert_entry(text, node, str(key), entry)
        node = node.children[key]
        if node.is_shared:
            raise UnrepresentableEditError
    end = node.start + len(text[node.start : node.end].rstrip())
    is_block = bool(node.children) and node.style != "flow"
    padding = "  " if is_block else " " * (node.start == end)
    return text[: node.start] + padding + _encode_value(value, is_plain=not node.style) + text[end:]


def _insert_entry(text: str, mapping: DocumentNode, key: str, value: Any) -> str:
    if not isinstance(mapping.value, dict):
        raise UnrepresentableEditError
    if mapping.style == "flow":
        index = mapping.start + 1
        space = text[index : mapping.end].removesuffix(text[index : mapping.end].lstrip())
        comma = ("," if space else ", ") * bool(mapping.children)
        return f"{text[:index]}{space}{json.dumps(key)}: {json.dumps(value)}{comma}{text[index:]}"
    indent = " " * (mapping.start - text.rfind("\n", 0, mapping.start) - 1)
    entry = f"{key}: {_encode_value(value, is_plain=True)}"
    unshared_children = (child for child in mapping.children.values() if not child.is_shared)
    scalars = [c for c in unshared_children if not c.children and "\n" not in text[c.start : c.end]]
    if not scalars:
        return f"{text[: mapping.start]}{entry}\n{indent}{text[mapping.start :]}"
    index = f"{text}\n".index("\n", max(scalar.end for scalar in scalars))
    return f"{text[:index]}\n{indent}{entry}{text[index:]}"


def _encode_value(value: Any, is_plain: bool) -> str:
    is_word = is_plain and isinstance(value, str) and re.fullmatch(r"[\w./:-]+", value)
    return str(value) if is_word and parse_yaml_entry(f"k: {value}") == value else json.dumps(value)
