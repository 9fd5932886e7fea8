"""Python string literals: prefixes, quotes, f-strings and implicit concatenation."""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence

from strop.candidates.templates import SYNTAXES
from strop.prompt_files.formats.python.syntax import (
    escape_string,
    get_span,
    list_string_tokens,
    parse_module,
)
from strop.prompt_files.literal import Literal

Transform = Callable[[str], str]

DEDENTS: dict[str, Transform] = {"dedent": textwrap.dedent, "cleandoc": inspect.cleandoc}
_EMPTY_LITERAL = re.compile(r"""[a-zA-Z]*(?:""|'')""")


def get_string_value(node: ast.AST) -> str | None:
    """Returns the text of `node`, or None for other code. An f-string becomes a format string."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else None
    if not isinstance(node, ast.JoinedStr):
        return None
    text = "".join(
        _format_field(part)
        if isinstance(part, ast.FormattedValue)
        else SYNTAXES["format"].escape_text(get_string_value(part) or "")
        for part in node.values
    )
    return None if SYNTAXES["format"].find_syntax_error(text) else text


def _format_field(field: ast.FormattedValue) -> str:
    name = re.sub(r"\['(\w+)'\]", r"[\1]", ast.unparse(field.value)).removeprefix("self.")
    conversion = f"!{chr(field.conversion)}" if field.conversion > 0 else ""
    spec = f":{get_string_value(field.format_spec) or '{}'}" if field.format_spec else ""
    return f"{{{name}{conversion}{spec}}}"


def build_literal(
    text: str, node: ast.expr, transforms: Sequence[Transform], replacements: Mapping[str, str]
) -> Literal:
    """Returns the literal for the string `node` in the file's `text`.

    Its value is the string after the `transforms`, with each key of `replacements` replaced.
    """
    start, end = get_span(text, node)
    raw = text[start:end]
    tokens = list_string_tokens(raw)
    prefix, quote = tokens[0].prefix, tokens[0].quote
    is_dedented = any(transform in DEDENTS.values() for transform in transforms)
    indents = re.findall(r"\n([ \t]*)\S", raw.removesuffix(quote)) if is_dedented else []
    margin = min(indents, key=len, default="")

    def decode_literal(encoding: str) -> str | None:
        match parse_module(f"({encoding})"):
            case ast.Module([ast.Expr(expression)]):
                value = get_string_value(expression)
            case _:
                return None
        for transform in transforms:
            value = value and transform(value)
        for marker, replacement in replacements.items():
            value = value and value.replace(marker, replacement)
        return value

    def restore_markers(new: str) -> str:
        for marker, replacement in replacements.items():
            new = new.replace(replacement, marker) if replacement.startswith("{{") else new
        return new

    def escape_text(new: str) -> str:
        new = escape_string(restore_markers(new), prefix, quote)
        return re.sub(r"\n(?!\n)", f"\n{margin}", new)

    def list_encodings(new: str) -> list[str]:
        indent = " " * (start - text.rfind("\n", 0, start) - 1)
        between = (raw[a.end : b.start] for a, b in itertools.pairwise(tokens))
        comments = "".join(f"{c}\n{indent}" for gap in between for c in re.findall("#.*", gap))
        format_prefix = "f" * isinstance(node, ast.JoinedStr)
        encodings = (
            f"{prefix}{quote}{escape_text(new)}{quote}",
            format_prefix + repr(restore_markers(new)),
        )
        return [comments + encoding for encoding in encodings]

    gaps = [(a.content_span[1], b.content_span[0]) for a, b in itertools.pairwise(tokens)]
    margins = len(prefix + quote), len(tokens[-1].quote)
    clean_up = _drop_empty_literals if gaps else str
    value = decode_literal(raw) or ""
    return Literal(
        value, start, raw, decode_literal, escape_text, list_encodings, margins, gaps, clean_up
    )


def _drop_empty_literals(raw: str) -> str:
    """Returns `raw` without its empty adjacent literals, preserving their comments."""
    if not parse_module(f"({raw})"):
        return raw
    for token in reversed(list_string_tokens(raw)):
        start, end = token.start, token.end
        before, after = raw[:start], raw[end:].lstrip()
        ends_in_comment = not after and "#" in before.rstrip().rpartition("\n")[2]
        if _EMPTY_LITERAL.fullmatch(raw, start, end) and not ends_in_comment:
            raw = before + after if after else before.rstrip()
    return raw
