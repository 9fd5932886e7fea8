"""A string in a Python file, as FILE.py:NAME. The file is parsed, and never run."""

import ast
from collections import Counter
from collections.abc import Iterator

from strop.base.errors import StropError
from strop.prompt_files.formats.code.expression import join_names, select_by_name
from strop.prompt_files.formats.python.literal import (
    DEDENTS,
    Transform,
    build_literal,
    get_string_value,
)
from strop.prompt_files.formats.python.settings import PythonSettings
from strop.prompt_files.formats.python.syntax import get_name, list_named_children, parse_module
from strop.prompt_files.formats.python.usage import SYNTAX_OF_METHOD, TEMPLATE_CONSTRUCTORS, Usage
from strop.prompt_files.literal import build_literal_source
from strop.prompt_files.source import PromptSource

NamedValue = tuple[str, ast.expr]  # a dotted name, and its value

_VALUE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return)
_STRIPS: dict[str, Transform] = {"strip": str.strip, "lstrip": str.lstrip, "rstrip": str.rstrip}


def read_python(file_name: str, text: str, key: str) -> PromptSource:
    """Returns the string `key` in the module `text`, with its syntax and settings.

    Raises `StropError`, which names `file_name`, unless `key` names exactly one string literal.
    """
    if not (tree := parse_module(text)):
        raise StropError(f"{file_name} is not valid Python, for the Python that Strop runs on.")
    named_values = list(_iter_assigned_values(tree, ""))
    node, transforms = unwrap_string(_select_value(file_name, key, named_values))
    if get_string_value(node) is None:
        raise StropError(
            f"{file_name}:{key} is built by code, which Strop does not run. It reads a string, "
            "or an f-string whose fields are names. For any other, use --command."
        )
    usage = Usage(tree, node, key.rpartition(".")[2])
    substitution, is_f_string = usage.find_substitution(), isinstance(node, ast.JoinedStr)
    if is_f_string and substitution.syntax:
        raise StropError(
            f"{file_name}:{key} is an f-string that is formatted a second time, which Strop cannot "
            "reproduce. Make it a plain string, and format it once."
        )
    counts = Counter(path for path, _ in named_values)
    assignments = {path: value for path, value in named_values if counts[path] == 1}
    constants = {p: n.value for p, n in named_values if isinstance(n, ast.Constant) and p.isupper()}
    python_settings = PythonSettings(file_name, text, usage, assignments)
    return build_literal_source(
        [("", build_literal(text, node, transforms, substitution.replacements))],
        syntax="format" if is_f_string else substitution.syntax,
        defaults={k: v for k, v in constants.items() if isinstance(v, str | int | float)},
        is_free_text=False,
        is_system=usage.is_system_message(),
        positional_names=substitution.positional_names,
        settings=python_settings.settings,
        set_value=python_settings.set_value,
    )


def _select_value(file_name: str, key: str, named_values: list[NamedValue]) -> ast.expr:
    matches = select_by_name(named_values, key)
    if len(matches) == 1:
        return matches[0]
    if not (names := [path for path, value in named_values if _is_string(value)]):
        raise StropError(f"{file_name} has no string that is assigned to a name or is returned.")
    problem = (
        f"{file_name} sets {key} more than once" if matches else f"Name a string in {file_name}"
    )
    raise StropError(f"{problem}, as {file_name}:NAME. Its strings are: {', '.join(names)}.")


def _iter_assigned_values(node: ast.AST, name: str) -> Iterator[NamedValue]:
    """Each assigned value and each function's returned value, and the strings inside them."""
    for child, key in list_named_children(node):
        child_name = join_names(name, key)
        if isinstance(child, ast.stmt):
            yield from _iter_assigned_values(child, child_name)
        elif child_name and isinstance(node, _VALUE_STATEMENTS) and child is node.value:
            yield child_name, child
            yield from _iter_inner_strings(child, child_name)


def _iter_inner_strings(node: ast.AST, name: str) -> Iterator[NamedValue]:
    """The strings among a call's keyword arguments, a dict's values or a list's items."""
    for child, key in list_named_children(node):
        if key and isinstance(child, ast.expr) and _is_string(child):
            yield join_names(name, key), child
        elif key or isinstance(child, ast.keyword):
            yield from _iter_inner_strings(child, join_names(name, key))


def _is_string(node: ast.expr) -> bool:
    return get_string_value(unwrap_string(node)[0]) is not None


def unwrap_string(node: ast.expr) -> tuple[ast.expr, list[Transform]]:
    """Returns the string in `node`, inside calls such as `dedent(...)`, and their effects."""
    transform: Transform = str
    match node:
        case ast.BinOp(inner, ast.Mod()):
            pass
        case ast.Call(function, [inner]) if get_name(function) in (
            *DEDENTS,
            *TEMPLATE_CONSTRUCTORS,
        ):
            transform = DEDENTS.get(get_name(function), str)
        case ast.Call(ast.Attribute(inner, method), []) if method in _STRIPS:
            transform = _STRIPS[method]
        case ast.Call(ast.Attribute(inner, method)) if method in SYNTAX_OF_METHOD:
            pass
        case ast.Call(ast.Attribute(inner, "replace"), [_, new]) if not isinstance(
            new, ast.Constant
        ):
            pass
        case _:
            return node, []
    string, transforms = unwrap_string(inner)
    return string, [*transforms, transform]
