"""String literals, template literals and concatenations in JavaScript, TypeScript and TSX."""

import re
from functools import partial

lazy import tree_sitter
lazy import tree_sitter_javascript
lazy import tree_sitter_typescript

from strop.prompt_files.formats.code.expression import Part, Quoting, StringExpression
from strop.prompt_files.formats.code.syntax_tree import (
    FileText,
    Grammar,
    get_node_text,
    list_tree_expressions,
)

_ESCAPE = re.compile(
    r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{0*((?:10|[\da-fA-F])?[\da-fA-F]{1,4})\}"
    r"|(0(?![0-9])|[^xu0-9]))"
)
_ESCAPED_CHARACTERS = dict(zip("0bfnrtv", "\0\b\f\n\r\t\v", strict=True))
_ESCAPED_CHARACTERS |= dict.fromkeys("\n\u2028\u2029", "")  # line continuations
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u2028\u2029\ud800-\udfff\ufeff]")


def list_javascript_expressions(text: str) -> list[StringExpression] | None:
    """The string expressions of the JavaScript or JSX `text`, or None for a syntax error."""
    return list_tree_expressions(text, tree_sitter_javascript.language(), _GRAMMAR)


def list_typescript_expressions(text: str) -> list[StringExpression] | None:
    """The string expressions of the TypeScript `text`, or None for a syntax error."""
    return list_tree_expressions(text, tree_sitter_typescript.language_typescript(), _GRAMMAR)


def list_tsx_expressions(text: str) -> list[StringExpression] | None:
    """The string expressions of the TSX `text`, or None for a syntax error."""
    return list_tree_expressions(text, tree_sitter_typescript.language_tsx(), _GRAMMAR)


def _decode_string(quote: str, raw: str) -> str | None:
    forbidden = ("\\", "\r", quote, "${" if quote == "`" else "\n")
    unescaped = _ESCAPE.sub(" ", raw)
    if any(token in unescaped for token in forbidden):
        return None
    value = _ESCAPE.sub(_decode_escape, raw)
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _decode_escape(match: re.Match[str]) -> str:
    if digits := match[1] or match[2] or match[3]:
        return chr(int(digits, 16))
    return _ESCAPED_CHARACTERS.get(match[4], match[4])


def _escape_string(quote: str, text: str) -> str:
    text = text.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    text = text.replace("${", "\\${") if quote == "`" else text.replace("\n", "\\n")
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _split_string(node: tree_sitter.Node, file: FileText) -> list[Part]:
    quote = get_node_text(node)[0]
    quoting = Quoting(partial(_decode_string, quote), partial(_escape_string, quote))
    parent = node.parent
    if parent and parent.type == "jsx_attribute":  # it has HTML entities instead of escapes
        quoting = Quoting(lambda raw: None if re.search(r"&#?\w+;|\n", raw) else raw, str)
    elif parent and get_node_text(parent.child_by_field_name("function")) == "String.raw":
        quoting = Quoting(lambda raw: None if "\r" in raw else raw, str)
    parts, start = list[Part](), node.start_byte + 1
    for child in node.named_children:
        if child.type == "template_substitution":
            parts += [file.create_fragment(start, child.start_byte, quoting), get_node_text(child)]
            start = child.end_byte
    return [*parts, file.create_fragment(start, node.end_byte - 1, quoting)]


_GRAMMAR = Grammar(
    string_types=frozenset({"string", "template_string"}),
    skipped_types=frozenset({"import_statement", "literal_type", "template_literal_type"}),
    name_fields={
        "assignment_expression": "left",
        "assignment_pattern": "left",
        "augmented_assignment_expression": "left",
        "class_declaration": "name",
        "enum_assignment": "name",
        "field_definition": "property",
        "function_declaration": "name",
        "generator_function_declaration": "name",
        "method_definition": "name",
        "pair": "key",
        "public_field_definition": "name",
        "variable_declarator": "name",
    },
    get_item_name=lambda parent, index: str(index) if parent.type == "array" else "",
    split_string=_split_string,
)
