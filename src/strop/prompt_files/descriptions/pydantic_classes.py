"""Finds the classes and fields of a pydantic schema in a module's syntax tree."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from strop.prompt_files.formats.python.syntax import get_name, get_variable, parse_module


@dataclass(frozen=True)
class ClassField:
    owner: ast.ClassDef  # the class that declares it, which may be a base
    node: ast.AnnAssign

    @property
    def calls(self) -> list[ast.Call]:
        """Its calls of `Field`, in `Annotated` and as the value. A later one takes precedence."""
        match self.node.annotation:
            case ast.Subscript(origin, ast.Tuple(items)) if get_variable(origin) == "Annotated":
                metadata = items[1:]
            case _:
                metadata = []
        calls = (node for node in (*metadata, self.node.value) if isinstance(node, ast.Call))
        return [call for call in calls if get_variable(call.func) == "Field"]

    @property
    def name(self) -> str:
        """Its name in the JSON schema."""
        match self.find_argument("validation_alias") or self.find_argument("alias"):
            case ast.Constant(str(alias)):
                return alias
        return get_name(self.node.target)

    def find_argument(self, name: str) -> ast.expr | None:
        """Returns the argument `name` of its `Field`, or None if it has none."""
        keywords = (keyword for call in reversed(self.calls) for keyword in call.keywords)
        return next((keyword.value for keyword in keywords if keyword.arg == name), None)


class ModuleClasses:
    """The classes that `tree` defines exactly once."""

    def __init__(self, tree: ast.Module) -> None:
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
        name_counts = Counter(node.name for node in nodes)
        self.by_name = {node.name: node for node in nodes if name_counts[node.name] == 1}

    def list_reachable_classes(self, root: ast.ClassDef) -> list[ast.ClassDef]:
        """Returns `root`, and each class that the types of its fields name at any depth."""
        classes = [root]
        for node in classes:
            for field in self.list_fields(node):
                for name in _iter_type_names(field.node.annotation):
                    if name in self.by_name and self.by_name[name] not in classes:
                        classes.append(self.by_name[name])
        return classes

    def list_fields(self, node: ast.ClassDef) -> list[ClassField]:
        """Returns the fields of the class `node`, with those that it inherits in this module."""
        fields = {
            statement.target.id: ClassField(owner, statement)
            for owner in reversed(self._list_ancestors(node))
            for statement in owner.body
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
        }
        return [
            field
            for name, field in fields.items()
            if not name.startswith("_") and name != "model_config"
            if "ClassVar" not in _iter_type_names(field.node.annotation)
        ]

    def is_model(self, node: ast.ClassDef) -> bool:
        """Returns whether this module shows that the class `node` derives from `BaseModel`."""
        bases = (base for owner in self._list_ancestors(node) for base in owner.bases)
        return "BaseModel" in map(get_variable, bases)

    def _list_ancestors(self, node: ast.ClassDef) -> list[ast.ClassDef]:
        ancestors = [node]
        for owner in ancestors:
            bases = (self.by_name.get(get_variable(base)) for base in owner.bases)
            ancestors.extend([base for base in bases if base and base not in ancestors])
        return ancestors


def get_type_node(annotation: ast.expr) -> ast.expr:
    """Returns the type in `annotation`, without the metadata of an outer `Annotated`."""
    match annotation:
        case ast.Subscript(origin, ast.Tuple([first, *_])) if get_variable(origin) == "Annotated":
            return first
    return annotation


def _iter_type_names(annotation: ast.AST) -> Iterator[str]:
    match annotation:
        case ast.Subscript(origin) if get_variable(origin) == "Literal":
            pass
        case ast.Constant(str(forward_reference)):
            nodes = ast.walk(tree) if (tree := parse_module(forward_reference)) else ()
            yield from map(get_variable, nodes)
        case ast.Name() | ast.Attribute():
            yield get_variable(annotation)
        case ast.Subscript() | ast.BinOp() | ast.Tuple():
            for child in ast.iter_child_nodes(annotation):
                yield from _iter_type_names(child)
