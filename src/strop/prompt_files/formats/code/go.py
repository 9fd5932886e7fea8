"""String literals, concatenations and the format strings of `fmt.Sprintf` in Go."""

import codecs
import re

lazy import tree_sitter
lazy import tree_sitter_go

from strop.prompt_files.formats.code.expression import Part, Quoting, StringExpression
from strop.prompt_files.formats.code.syntax_tree import (
    FileText,
    Grammar,
    get_node_text,
    list_code_children,
    list_tree_expressions,
)

_ESCAPE = re.compile(
    rb'\\(?:[abfnrtv\\"]|x[\da-fA-F]{2}|[0-3][0-7]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})'
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_FORMAT_VERB = re.compile(rb"%%|(%[-+# 0-9.*\[\]]*[a-zA-Z])")


def list_go_expressions(text: str) -> list[StringExpression] | None:
    """The string expressions of the Go `text`, or None for a syntax error."""
    return list_tree_expressions(text, tree_sitter_go.language(), _GRAMMAR)


def _decode_string(raw: str) -> str | None:
    try:
        if re.search(rb'[\\"\n]', _ESCAPE.sub(b"", raw.encode())):
            return None
        return _ESCAPE.sub(_decode_escape, raw.encode()).decode()
    except UnicodeError:
        return None


def _decode_escape(match: re.Match[bytes]) -> bytes:
    is_code_point = match[0][1:2] in b"uU"  # other escapes are single bytes
    return codecs.decode(match[0], "unicode_escape").encode("utf-8" if is_code_point else "latin-1")


def _escape_string(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


_QUOTINGS = {
    "interpreted_string_literal": Quoting(_decode_string, _escape_string),
    "raw_string_literal": Quoting(
        lambda raw: None if re.search("[`\r\0\ufeff]", raw) else raw, str
    ),
}


def _split_string(node: tree_sitter.Node, file: FileText) -> list[Part]:
    quoting = _QUOTINGS[node.type]
    parts, start = list[Part](), node.start_byte + 1
    if (arguments := _list_format_arguments(node)) is not None:
        quoting = _wrap_format_quoting(quoting)
        verbs = [verb for verb in _FORMAT_VERB.finditer(node.text or b"") if verb[1]]
        is_positional = len(verbs) == len(arguments) and not any(b"[" in v[1] for v in verbs)
        for index, verb in enumerate(verbs):
            code = verb[1].decode()
            if is_positional:
                code = arguments[index] + ("" if code in ("%s", "%v", "%d") else f" {code}")
            parts += [file.create_fragment(start, node.start_byte + verb.start(), quoting), code]
            start = node.start_byte + verb.end()
    return [*parts, file.create_fragment(start, node.end_byte - 1, quoting)]


def _list_format_arguments(node: tree_sitter.Node) -> list[str] | None:
    """The code of the later arguments if `node` is in the format of `fmt.Sprintf`, or else None."""
    while node.parent and node.parent.type in ("binary_expression", "parenthesized_expression"):
        node = node.parent
    if not (node.parent and node.parent.parent):
        return None
    if get_node_text(node.parent.parent.child_by_field_name("function")) != "fmt.Sprintf":
        return None
    first, *rest = list_code_children(node.parent)
    return list(map(get_node_text, rest)) if first == node else None


def _wrap_format_quoting(quoting: Quoting) -> Quoting:
    def decode_text(raw: str) -> str | None:
        return None if "%" in raw.replace("%%", "") else quoting.decode(raw.replace("%%", "%"))

    return Quoting(decode_text, lambda text: quoting.escape(text).replace("%", "%%"))


def _get_item_name(parent: tree_sitter.Node, index: int) -> str:
    if parent.type != "literal_value":
        return ""
    first_item = list_code_children(parent)[0]
    return "" if first_item.type == "keyed_element" else str(index)


_GRAMMAR = Grammar(
    string_types=frozenset(_QUOTINGS),
    skipped_types=frozenset({"import_declaration", "struct_type"}),
    name_fields={
        "assignment_statement": "left",
        "const_spec": "name",
        "function_declaration": "name",
        "keyed_element": "key",
        "method_declaration": "name",
        "short_var_declaration": "left",
        "var_spec": "name",
    },
    get_item_name=_get_item_name,
    split_string=_split_string,
)
