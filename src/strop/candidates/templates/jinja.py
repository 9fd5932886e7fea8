"""Jinja, in its sandbox. `render_check` limits a template's time and memory."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

lazy import jinja2
lazy from jinja2 import Environment, Template, nodes
lazy from jinja2.sandbox import ImmutableSandboxedEnvironment

from strop.base.errors import StropError
from strop.candidates.templates.base import Syntax, Values
from strop.chat.images import is_image
from strop.chat.messages import format_cell

_BUILTIN_NAMES = {
    "range",
    "dict",
    "lipsum",
    "cycler",
    "joiner",
    "namespace",
    "loop",
    "caller",
    "varargs",
}


@dataclass(frozen=True)
class Jinja(Syntax):
    keep_trailing_newline: bool = False
    prints_json: bool = False  # for an object, a list or a boolean, as promptfoo does

    CODE = re.compile(r"(\{\{.{0,2000}?\}\}|\{%.{0,2000}?%\}|\{#.{0,9000}?#\})", re.DOTALL)
    description = "It is a Jinja template. Leave each {{ }} and {% %} tag as it is, and add none."

    def render_text(self, text: str, values: Values) -> str:
        context: dict[str, Any] = {}
        for name, value in values.items():
            value = _parse_cell(value) if name in self._find_logic_variables(text) else value
            _set_nested_value(
                context, name.split("."), format_cell(value) if is_image(value) else value
            )
        try:
            return self._compile_template(text).render(context)
        except Exception as error:  # a template is code, which can raise anything
            raise StropError(f"The template fails: {type(error).__name__}: {error}.") from None

    def find_variables(self, text: str) -> dict[str, bool]:
        """Returns each variable of `text`, and whether it requires a value.

        Jinja treats a missing value as false, so only a printed variable requires one.
        """
        tree = self._parse_template(text)
        local_names = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        local_names |= {macro.name for macro in tree.find_all(nodes.Macro)} | _BUILTIN_NAMES
        variables: dict[str, bool] = {}
        for path, is_printed in _iter_variable_paths(tree, is_printed=False):
            if path.partition(".")[0] not in local_names:
                variables[path] = variables.get(path, True) and is_printed
        return variables

    def escape_text(self, text: str) -> str:
        return re.sub(r"\{[{%#]|\{$", lambda match: f'{{{{ "{match[0]}" }}}}', text)

    def find_syntax_error(self, text: str) -> str | None:
        try:
            tree = self._parse_template(text)
        except jinja2.TemplateSyntaxError as error:
            return f"{error.message} (line {error.lineno})"
        except RecursionError:
            return "it nests too deeply"
        if tree.find((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):  # type: ignore[arg-type]
            return "it takes in another file, so put that file's text in its place"
        return None

    def is_substitution_only(self, text: str) -> bool:
        return all(
            isinstance(node, nodes.Output)
            and all(_is_text(part) or _get_variable_path(part) for part in node.nodes)
            for node in self._parse_template(text).body
        )

    @functools.cached_property
    def _environment(self) -> Environment:
        dump = functools.partial(json.dumps, ensure_ascii=False, separators=(",", ":"))

        def format_value(value: Any) -> Any:
            return dump(value) if isinstance(value, dict | list | bool) else value

        environment = ImmutableSandboxedEnvironment(
            keep_trailing_newline=self.keep_trailing_newline,
            finalize=format_value if self.prints_json else None,
        )
        environment.filters["dump"] = dump  # Nunjucks' name for JSON
        return environment

    @functools.lru_cache(maxsize=256)  # noqa: B019  (each syntax lives as long as the process)
    def _parse_template(self, text: str) -> nodes.Template:
        return self._environment.parse(text)

    @functools.lru_cache(maxsize=256)  # noqa: B019
    def _compile_template(self, text: str) -> Template:
        return self._environment.from_string(text)

    @functools.lru_cache(maxsize=256)  # noqa: B019
    def _find_logic_variables(self, text: str) -> set[str]:
        """Returns the variables that `text` tests, compares or iterates over."""
        tree = self._parse_template(text)
        uses = [node.test for node in tree.find_all((nodes.If, nodes.CondExpr))]  # type: ignore[attr-defined]
        uses += [node.iter for node in tree.find_all(nodes.For)]
        uses += [
            node.node for node in tree.find_all(nodes.Filter) if node.name in ("join", "round")
        ]
        compared = (node for use in uses for node in (use, *use.find_all(nodes.Compare)))
        string_comparisons = (
            node for node in compared if isinstance(node, nodes.Compare)
            and any(isinstance(const.value, str) for const in node.find_all(nodes.Const))
        )  # fmt: skip
        string_variables = {
            path
            for node in string_comparisons
            for path, _ in _iter_variable_paths(node, False)
            if node.ops[0].op != "in"
        }
        return {
            path for use in uses for path, _ in _iter_variable_paths(use, False)
        } - string_variables


def _parse_cell(cell: Any) -> Any:
    """Returns `cell` as the value that the application would pass, such as False or a list."""
    if not isinstance(cell, str):
        return cell
    try:
        value = json.loads(cell.lower() if cell.lower() in ("true", "false") else cell)
    except ValueError, RecursionError:
        return cell
    return cell if isinstance(value, str) or value is None else value


def _set_nested_value(context: dict[str, Any], path: list[str], value: Any) -> None:
    """Sets `value` at `path` in `context`. None is left undefined."""
    for key in path[:-1]:
        context = context.setdefault(key, {})
    if value is not None and isinstance(context, dict):
        context.setdefault(path[-1], value)


def _is_text(node: nodes.Node) -> bool:
    return type(node).__name__ in ("TemplateData", "Const")


def _get_variable_path(node: nodes.Node) -> str | None:
    """Returns `a.b` or `a["b"]` as a dotted name, or None for another `node`."""
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=str(key))):
            parent = _get_variable_path(node.node)
            return parent and f"{parent}.{key}"
    return None


def _iter_variable_paths(node: nodes.Node, is_printed: bool) -> Iterator[tuple[str, bool]]:
    """Yields each dotted name under `node`, and whether it is printed without a default."""
    if path := _get_variable_path(node):
        yield path, is_printed
        return
    is_optional = isinstance(node, nodes.CondExpr) or getattr(node, "name", "") in ("default", "d")
    for child in node.iter_child_nodes():
        is_method = isinstance(node, nodes.Call) and child is node.node
        child = child.node if is_method and isinstance(child, nodes.Getattr) else child
        yield from _iter_variable_paths(
            child, (is_printed or isinstance(node, nodes.Output)) and not is_optional
        )
