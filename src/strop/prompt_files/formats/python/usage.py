"""Analyzes how a Python module uses a string: its substitution, its role and its calls."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from strop.prompt_files.formats.python.syntax import get_name, get_variable

SYSTEM_NAME = re.compile(r"system|instructions|developer", re.IGNORECASE)
TEMPLATE_CONSTRUCTORS = ("Template", "from_template", "from_string")
SYNTAX_OF_METHOD = {"format": "format", "format_map": "format", "render": "jinja"}
SYNTAX_OF_METHOD |= {"substitute": "dollar", "safe_substitute": "dollar"}
_STRING_METHODS = (*SYNTAX_OF_METHOD, "replace", "strip", "lstrip", "rstrip")


@dataclass(frozen=True)
class Substitution:
    syntax: str | None = None  # None if the file substitutes nothing into the string
    positional_names: tuple[str, ...] = ()  # the arguments of the `%` operator
    replacements: Mapping[str, str] = field(default_factory=dict)  # by the marker of `.replace`


class Usage:
    """The uses of the string literal `literal`, which the module `tree` assigns to `name`."""

    def __init__(self, tree: ast.Module, literal: ast.expr, name: str) -> None:
        self._nodes, self._literal, self._name = list(ast.walk(tree)), literal, name
        self._aliases = {name}
        self._add_assigned_names(self._aliases, self._is_derived_value)

    def find_substitution(self) -> Substitution:
        """Returns how the module substitutes the string's placeholders."""
        replace_calls = []
        for node in self._nodes:
            match node:
                case ast.BinOp(left, ast.Mod(), right) if self._is_derived_value(left):
                    arguments = right.elts if isinstance(right, ast.Tuple) else [right]
                    return Substitution("percent", tuple(map(get_name, arguments)))
                case ast.Call(ast.Attribute(subject, "replace"), [_, _, *_]) if (
                    self._is_derived_value(subject)
                ):
                    replace_calls.append(node)
                case ast.Call() if self._is_derived_value(node) and (
                    syntax := self._get_syntax(node)
                ):
                    return Substitution(syntax)
        if all(isinstance(call.args[1], ast.Constant) for call in replace_calls):
            return Substitution()
        replacements = {
            str(marker.value): _format_replacement(str(marker.value), value)
            for marker, value, *_ in (call.args for call in reversed(replace_calls))
            if isinstance(marker, ast.Constant) and marker.value
        }
        return Substitution("plain", replacements=replacements)

    def is_system_message(self) -> bool:
        """Whether the file passes the string as a system message or as an agent's instructions."""
        for node in self._nodes:
            match node:
                case ast.keyword(str(role), value) | ast.Tuple([ast.Constant(str(role)), value]):
                    pass
                case ast.Dict(keys, values):
                    entries = dict(zip(map(get_name, keys), values, strict=True))
                    role, value = get_name(entries.get("role")), entries.get("content", node)
                case ast.Call(function, [value]) if get_name(function) == "SystemMessage":
                    role = "system"
                case _:
                    continue
            if SYSTEM_NAME.search(role) and self._is_derived_value(value):
                return True
        return False

    def list_calls(self) -> Iterator[list[ast.Call]]:
        """Yields the calls that take the string, then those that take a value containing it."""
        names = set(self._aliases)

        def contains_string(node: ast.AST) -> bool:
            return any(n is self._literal or get_variable(n) in names for n in ast.walk(node))

        calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        yield list(filter(contains_string, calls))
        self._add_assigned_names(names, contains_string)
        yield list(filter(contains_string, calls))

    def count_variable_reads(self, name: str) -> int:
        """Returns how many times the module reads the variable `name`."""
        names = (node for node in self._nodes if isinstance(node, ast.Name))
        return sum(node.id == name and isinstance(node.ctx, ast.Load) for node in names)

    def _add_assigned_names(self, names: set[str], is_match: Callable[[ast.expr], bool]) -> None:
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if value and is_match(value):
                        names.add(name)

    def _is_derived_value(self, node: ast.AST) -> bool:
        """Whether the expression is the string, optionally stripped, formatted or concatenated."""
        match node:
            case ast.Call(ast.Attribute(subject, method)) if method in _STRING_METHODS:
                return self._is_derived_value(subject)
            case ast.Call(function, [argument, *_]) if get_name(function) in (
                *TEMPLATE_CONSTRUCTORS,
                *("dedent", "cleandoc"),
            ):
                return self._is_derived_value(argument)
            case ast.Call(function):
                return get_variable(function) == self._name
            case ast.BinOp(left, ast.Add(), right):
                return self._is_derived_value(left) or self._is_derived_value(right)
            case ast.BinOp(left, ast.Mod()):
                return self._is_derived_value(left)
            case ast.Subscript(_, ast.Constant(key)):
                return key == self._name
        return node is self._literal or get_variable(node) in self._aliases

    def _get_syntax(self, call: ast.Call) -> str | None:
        name = get_name(call.func)
        if name not in TEMPLATE_CONSTRUCTORS:
            return SYNTAX_OF_METHOD.get(name)
        if name == "from_template":
            return (
                "jinja" if "jinja2" in map(get_name, (k.value for k in call.keywords)) else "format"
            )
        imports = (n for n in self._nodes if isinstance(n, ast.Import | ast.ImportFrom))
        return (
            "jinja"
            if name == "from_string" or any("jinja2" in ast.dump(n) for n in imports)
            else "dollar"
        )


def _format_replacement(marker: str, value: ast.expr) -> str:
    """What stands for `marker` in a plain template: the constant `value`, or a placeholder."""
    if isinstance(value, ast.Constant):
        return str(value.value)
    word = re.search(r"[^\W\d_](?:[\w .]*[^\W_])?", marker.removeprefix("%s"))
    return f"{{{{{word[0] if word else get_name(value) or 'input'}}}}}"
