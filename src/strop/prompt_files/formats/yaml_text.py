"""YAML and JSON string literals."""

import json
import re

lazy import yaml

from strop.base.document import DocumentNode, parse_yaml_document
from strop.base.errors import StropError
from strop.prompt_files.literal import Literal

_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def quote_string(text: str) -> str:
    """Returns `text` as a double-quoted scalar, which is valid in both JSON and YAML."""
    return _UNPRINTABLE.sub(lambda m: json.dumps(m[0])[1:-1], json.dumps(text, ensure_ascii=False))


def format_block_scalar(text: str, indent: int) -> str:
    """Returns `text` as a YAML literal block, indented by `indent` spaces."""
    chomping = "" if text.endswith("\n") else "-"
    return f"|{chomping}" + _indent_lines("\n" + text.removesuffix("\n"), indent)


def parse_yaml_entry(entry: str) -> object:
    """Returns the value of the YAML `entry`, `k: ...`, or None if it is invalid.

    Also returns None if YAML 1.1 and 1.2 parse it differently, as with `no`.
    """
    try:
        mapping = parse_yaml_document("", entry).value
        return mapping["k"] if mapping == yaml.safe_load(entry) and len(mapping) == 1 else None
    except StropError, yaml.YAMLError, TypeError, KeyError, ValueError:
        return None


def _indent_lines(text: str, indent: int) -> str:
    return re.sub(r"\n(?!\n)", "\n" + " " * indent, text)


def build_json_literal(text: str, node: DocumentNode) -> Literal:
    """Returns the literal for the string `node` in the JSON document `text`."""

    def decode_literal(raw: str) -> object:
        try:
            return json.loads(raw)
        except ValueError:
            return None

    raw = text[node.start : node.end]
    return Literal(
        node.value,
        node.start,
        raw,
        decode_literal,
        lambda t: quote_string(t)[1:-1],
        lambda t: [quote_string(t)],
        (1, 1),
    )


def build_yaml_literal(text: str, node: DocumentNode, parent: DocumentNode) -> Literal:
    """Returns the literal for the string `node`, a child of `parent`, in the YAML `text`."""
    start = node.start + len(re.match(r"(?:[&!]\S*\s+)*", text[node.start : node.end])[0])  # type: ignore[index]
    raw = text[start : node.end].rstrip()
    is_flow, column = parent.style == "flow", parent.start - text.rfind("\n", 0, parent.start) - 1
    suffix = re.compile(r".*\n?(?:[ \t]*\n)*").match(text, start + len(raw))[0]  # type: ignore[index]
    second_line = re.search(r"\n( *)\S", raw)
    indent = len(second_line[1]) if second_line else column + 2

    def decode_literal(encoding: str) -> object:
        entry = f"{{k: {encoding}}}" if is_flow else f"{' ' * column}k: {encoding}{suffix}"
        return parse_yaml_entry(entry)

    def escape_text(new: str) -> str:
        if node.style == '"':
            return quote_string(new)[1:-1]
        new = new.replace("'", "''") if node.style == "'" else new
        # Outside a literal block, one line break reads as a space.
        return _indent_lines(new if node.style == "|" else re.sub(r"\n+", "\\g<0>\n", new), indent)

    def list_encodings(new: str) -> list[str]:
        return (
            [format_block_scalar(new, indent), quote_string(new)]
            if node.style != '"'
            else [quote_string(new)]
        )

    is_block = node.style in ("|", ">")
    margins = (second_line.end(1) if second_line else 0, 0) if is_block else (len(node.style),) * 2
    return Literal(
        node.value,
        start,
        raw,
        decode_literal,
        escape_text,
        list_encodings,
        margins,
        is_shared=node.is_shared,
    )
