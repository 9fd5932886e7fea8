"""Python string expressions, including docstrings, `+`, and f-strings with arbitrary fields."""

import ast
import itertools
from collections.abc import Iterator

from strop.prompt_files.formats.code.expression import (
    Fragment,
    Part,
    Quoting,
    StringExpression,
    assign_unique_names,
    join_names,
)
from strop.prompt_files.formats.python.syntax import (
    escape_string,
    get_span,
    list_named_children,
    list_string_tokens,
    parse_module,
)


def list_python_expressions(text: str) -> list[StringExpression] | None:
    """The string expressions of the Python `text`, or None for a syntax error."""
    if not (tree := parse_module(text)):
        return None
    return assign_unique_names(_walk_tree(tree, text))


def _walk_tree(tree: ast.AST, text: str) -> Iterator[StringExpression]:
    stack = [(tree, "")]
    while stack:
        node, name = stack.pop()
        operands = _list_operands(node) if isinstance(node, ast.expr) else []
        if not any(map(_is_string, operands)):
            stack += reversed(
                [(child, join_names(name, key)) for child, key in list_named_children(node)]
            )
            continue
        parts = list[Part]()
        for operand in operands:
            start, end = get_span(text, operand)
            code = text[start:end]
            parts += _split_string(code, start) if _is_string(operand) else [code]
        yield StringExpression(name, parts)
        stack += [(operand, name) for operand in reversed(operands) if not _is_string(operand)]


def _list_operands(node: ast.expr) -> list[ast.expr]:
    operands = list[ast.expr]()
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        operands.append(node.right)
        node = node.left
    return [node, *reversed(operands)]


def _is_string(node: ast.expr) -> bool:
    is_constant = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_constant or isinstance(node, ast.JoinedStr)


def _split_string(code: str, offset: int) -> Iterator[Part]:
    """The parts of the adjacent string literals in `code`, which starts at `offset` in its file."""
    for token in list_string_tokens(code):
        quoting, (first, last) = _create_quoting(token.prefix, token.quote), token.content_span
        bounds = [first, *itertools.chain(*token.fields), last]
        for index, (start, end) in enumerate(itertools.pairwise(bounds)):
            raw = code[start:end]
            yield raw if index % 2 else Fragment(offset + start, raw, quoting)


def _create_quoting(prefix: str, quote: str) -> Quoting:
    def decode_text(raw: str) -> str | None:
        # The space separates a final quote character from the closing delimiter.
        match parse_module(f"{prefix}{quote}{raw} {quote}"):
            case ast.Module(
                [ast.Expr(ast.Constant(str(value)) | ast.JoinedStr([ast.Constant(str(value))]))]
            ):
                return value[:-1]
        return None

    def escape_text(text: str) -> str:
        text = escape_string(text, prefix, quote)
        return text.replace("{", "{{").replace("}", "}}") if "f" in prefix.lower() else text

    def escape_text_strictly(text: str) -> str:
        """In triple quotes, final quote characters would merge with the closing delimiter."""
        body = text if "r" in prefix.lower() else text.rstrip(quote[0])
        return escape_text(body) + f"\\{quote[0]}" * (len(text) - len(body))

    return Quoting(decode_text, escape_text, escape_text_strictly)
