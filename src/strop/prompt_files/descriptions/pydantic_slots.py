"""Where a class's or a field's description is in its source text, or can be added."""

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass

from strop.prompt_files.descriptions.pydantic_classes import ClassField
from strop.prompt_files.formats.python.literal import Transform, build_literal
from strop.prompt_files.formats.python.reader import unwrap_string
from strop.prompt_files.formats.python.syntax import escape_string, get_span
from strop.prompt_files.source import Splice


@dataclass(frozen=True)
class DescriptionSlot:
    text: str  # empty if there is no description yet
    compute_splices: Callable[[str], list[Splice]]  # takes the new text


def find_class_slot(text: str, node: ast.ClassDef) -> DescriptionSlot | None:
    """Returns the slot for the docstring of the class `node` in `text`, or None if it has none."""
    match node.body[0]:
        case ast.Expr(ast.Constant(str()) as docstring):
            return _build_docstring_slot(text, docstring)
    first = node.body[0]
    start = get_span(text, next(iter(getattr(first, "decorator_list", ())), first))[0]
    line_start = text.rfind("\n", 0, start) + 1
    if (indent := text[line_start:start].removesuffix("@")).strip():
        return None  # the body is on the line of `class`
    while (previous_line := text[: line_start - 1].rpartition("\n")[2]).strip()[:1] in ("", "#"):
        line_start -= len(previous_line) + 1

    def compute_splices(new: str) -> list[Splice]:
        return [(line_start, line_start, f"{indent}{_encode_docstring(new, indent)}\n\n")]

    return DescriptionSlot("", compute_splices)


def find_field_slot(
    text: str, tree: ast.Module, field: ClassField, is_model: bool
) -> DescriptionSlot | None:
    """Returns the slot for the description of `field` in the module `text`, parsed as `tree`.

    A call of `Field` is added only if `is_model`. Returns None if code computes the description,
    or if adding one might change the field's behaviour.
    """
    if description := field.find_argument("description"):
        node, transforms = unwrap_string(description)
        is_formatted = str in transforms  # `unwrap_string` gives that for `.format` and the like
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and not is_formatted:
            return _build_literal_slot(text, node, transforms)
        return None
    if field.calls:
        return _build_argument_slot(text, field.calls[-1])
    return _build_call_slot(text, tree, field) if is_model else None


def _build_literal_slot(text: str, node: ast.expr, transforms: list[Transform]) -> DescriptionSlot:
    literal = build_literal(text, node, transforms, {})
    return DescriptionSlot(literal.value, literal.compute_splices)


def _build_docstring_slot(text: str, node: ast.Constant) -> DescriptionSlot:
    """A docstring of one line has no margin to copy, so a new line takes the statement's."""
    slot, (start, end) = _build_literal_slot(text, node, [inspect.cleandoc]), get_span(text, node)
    indent = text[text.rfind("\n", 0, start) + 1 : start]
    if "\n" in text[start:end] or indent.strip():
        return slot
    return DescriptionSlot(slot.text, lambda new: [(start, end, _encode_docstring(new, indent))])


def _build_argument_slot(text: str, call: ast.Call) -> DescriptionSlot | None:
    if any(keyword.arg is None for keyword in call.keywords):
        return None  # `**arguments` may contain a description
    start, end = get_span(text, call)
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    offset, separator = end - 1, ""
    if arguments:
        last_start, offset = max(get_span(text, argument) for argument in arguments)
        if ")" in re.sub("#.*", "", text[offset : end - 1]):
            return None  # the last argument is in parentheses
        indent = text[max(start, text.rfind("\n", 0, last_start) + 1) : last_start]
        separator = ", " if indent.strip() else f",\n{indent}"
    return DescriptionSlot(
        "", lambda new: [(offset, offset, f"{separator}description={_encode_string(new)}")]
    )


def _build_call_slot(text: str, tree: ast.Module, field: ClassField) -> DescriptionSlot | None:
    """`name: T` or `name: T = LITERAL` gets a call of `Field`, which is imported if necessary."""
    if not (reference := _find_field_reference(text, tree, field.owner)):
        return None
    function, import_splices = reference
    start = end = get_span(text, field.node)[1]
    opening = f" = {function}("
    if default := field.node.value:
        try:
            ast.literal_eval(default)
        except ValueError, TypeError:
            return None
        start, end = get_span(text, default)
        opening = f"{function}(default={text[start:end]}, "
    return DescriptionSlot(
        "",
        lambda new: [*import_splices, (start, end, f"{opening}description={_encode_string(new)})")],
    )


def _find_field_reference(
    text: str, tree: ast.Module, owner: ast.ClassDef
) -> tuple[str, list[Splice]] | None:
    """Returns the code for pydantic's `Field` in `owner`, and the splices that import it."""
    statements = [statement for statement in tree.body if statement.lineno < owner.lineno]
    imported_names = [
        alias
        for statement in statements
        if isinstance(statement, ast.ImportFrom) and statement.module == "pydantic"
        for alias in statement.names
    ]
    if any((alias.name, alias.asname) == ("Field", None) for alias in imported_names):
        return "Field", []
    modules = (alias for s in statements if isinstance(s, ast.Import) for alias in s.names)
    if module := next((alias for alias in modules if alias.name == "pydantic"), None):
        return f"{module.asname or module.name}.Field", []
    names = {
        getattr(node, key, None) for node in ast.walk(tree) for key in ("id", "name", "asname")
    }
    if not imported_names or names & {"Field", "*"}:
        return None
    earlier_names = [alias for alias in imported_names if alias.name < "Field"]
    offset = get_span(text, (earlier_names or imported_names)[-1])[1]
    return "Field", [(offset, offset, ", Field")]


def _encode_string(text: str) -> str:
    return f'"{escape_string(text, "", '"')}"'


def _encode_docstring(text: str, indent: str) -> str:
    body = re.sub(r"\n(?!\n)", f"\n{indent}", escape_string(text, "", '"' * 3))
    return _encode_string(text) if body.endswith('"') else f'"""{body}"""'
