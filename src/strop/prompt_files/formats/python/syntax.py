"""Python's syntax: parsing, offsets, the dotted names of nodes, string tokens and escapes."""

import ast
import functools
import io
import itertools
import re
import tokenize
import warnings
from dataclasses import dataclass

Span = tuple[int, int]  # start and end character offsets

_OPENING = re.compile(r"""([a-zA-Z]*)('{3}|"{3}|['"])""")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class StringToken:
    """One of adjacent string literals."""

    start: int
    end: int
    prefix: str
    quote: str
    fields: list[Span]  # of an f-string, with their braces

    @property
    def content_span(self) -> Span:
        return self.start + len(self.prefix + self.quote), self.end - len(self.quote)


def parse_module(text: str) -> ast.Module | None:
    """Returns the syntax tree of `text`, or None if it is not valid Python."""
    try:
        # The user's strings may have invalid escapes.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def get_span(text: str, node: ast.expr | ast.keyword | ast.stmt | ast.alias) -> Span:
    """Returns the start and end offsets of `node` in `text`. A node's columns count UTF-8 bytes."""
    line_starts = _list_line_starts(text)

    def get_offset(line_number: int, byte_column: int) -> int:
        start = line_starts[line_number - 1]
        return start + len(text[start : start + byte_column].encode()[:byte_column].decode())

    end = get_offset(node.end_lineno or 1, node.end_col_offset or 0)
    return get_offset(node.lineno, node.col_offset), end


@functools.lru_cache(maxsize=4)
def _list_line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]


def get_name(node: ast.AST | None) -> str:
    """Returns the last name of `node`: `a`, `x.a`, `x["a"]` or `"a"`. Otherwise returns ""."""
    match node:
        case ast.Constant(str(name)) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return get_variable(node)


def get_variable(node: ast.AST | None) -> str:
    """Returns the name of the variable or attribute `node`, or "" for any other node."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def list_named_children(node: ast.AST) -> list[tuple[ast.AST, str]]:
    """Returns the children of `node` that can contain a prompt, each with its part of a name."""
    match node:
        case ast.Assign([target, *_], value) | ast.AugAssign(target, _, value):
            return [(value, get_name(target))]
        case ast.AnnAssign(target, annotation, optional_value):
            children = [
                optional_value,
                None if isinstance(annotation, ast.Constant) else annotation,
            ]
            return [(child, get_name(target)) for child in children if child]
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [(child, name) for child in ast.iter_child_nodes(node)]
        case ast.keyword(keyword, argument) | ast.arg(keyword, ast.expr() as argument):
            return [(argument, keyword or "")]
        case ast.Dict(keys, values):
            return list(zip(values, map(get_name, keys), strict=True))
        case ast.List(items) | ast.Tuple(items):
            return [(item, str(index)) for index, item in enumerate(items)]
        case ast.Subscript(_, ast.Tuple(items)):  # such as Annotated[str, Field(...)]
            return [(item, "") for item in items]
        case ast.Expr(ast.Constant() as docstring):
            return [(docstring, "__doc__")]
    return [(child, "") for child in ast.iter_child_nodes(node)]


def list_string_tokens(code: str) -> list[StringToken]:
    """Returns each of the adjacent string literals in `code`, with offsets in `code`."""
    line_starts = [-1, *(match.end() for match in re.finditer("\n", code))]
    with warnings.catch_warnings(action="ignore"):  # the tokenizer warns of invalid escapes
        tokens = list(tokenize.generate_tokens(io.StringIO(f"({code})").readline))
    strings, field_offsets, depth, string_start = list[StringToken](), list[int](), 0, 0
    for token in tokens[:-1]:  # the end marker is past the last line
        start, end = (line_starts[row - 1] + column for row, column in (token.start, token.end))
        if token.exact_type == tokenize.LBRACE:
            field_offsets += [start] if depth == 0 else []
            depth += 1
        elif token.exact_type == tokenize.RBRACE:
            depth -= 1
            field_offsets += [end] if depth == 0 else []
        if depth == 0 and token.type in (tokenize.STRING, tokenize.FSTRING_START):
            string_start, field_offsets = start, []
        if depth == 0 and token.type in (tokenize.STRING, tokenize.FSTRING_END):
            prefix, quote = _OPENING.findall(code, string_start, end)[0]
            fields = [(a, b) for a, b in itertools.batched(field_offsets, 2, strict=True)]
            strings.append(StringToken(string_start, end, prefix, quote, fields))
    return strings


def escape_string(text: str, prefix: str, quote: str) -> str:
    """Returns `text` escaped for a literal with `prefix` and `quote`, except for its braces."""
    if "r" in prefix.lower():
        return text
    text = re.sub(f"(?={quote})", r"\\", text.replace("\\", "\\\\")).replace("\r", "\\r")
    text = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return text.replace("\n", "\\n") if len(quote) == 1 else text
