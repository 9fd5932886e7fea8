"""A pydantic class in a Python file, whose descriptions are edited in place. It is never run."""

import ast
import functools
from collections import Counter
from typing import Any, override

from strop.base.errors import StropError, build_unknown_name_error
from strop.candidates.parts import Section
from strop.candidates.prompt import Prompt
from strop.candidates.response_schema import SCHEMA
from strop.prompt_files.descriptions.pydantic_classes import ModuleClasses, get_type_node
from strop.prompt_files.descriptions.pydantic_slots import (
    DescriptionSlot,
    find_class_slot,
    find_field_slot,
)
from strop.prompt_files.formats.python.syntax import parse_module
from strop.prompt_files.line_endings import normalize_line_endings, restore_line_endings
from strop.prompt_files.source import UnrepresentableEditError, apply_splices
from strop.prompt_files.source_file import SourceFile


class PydanticFile(SourceFile):
    @property
    def json_schema(self) -> dict[str, Any]:
        """An outline of the schema, from the source text alone. Types are Python annotations.

        Raises `StropError` if the file is invalid or lacks the class.
        """
        root, *nested = self._reachable_classes
        schema = self._outline_class(root)
        definitions = {node.name: self._outline_class(node) for node in nested}
        return {"name": root.name, "schema": schema | ({"$defs": definitions} if nested else {})}

    def is_editable(self, section: Section) -> bool:
        """Returns whether the file has the text of `section`, in a literal of its own."""
        slot = self._slots.get(_normalize_name(section.name))
        return slot is not None and slot.text == section.body

    @override
    def render_content(self, prompt: Prompt) -> str | None:
        sections = (s for s in prompt.all_sections if s.role == SCHEMA and not s.frozen)
        if not (changed := [section for section in sections if not self.is_editable(section)]):
            return self.content
        try:
            splices = {  # a set, since several fields may add the same import
                splice
                for section in changed
                for splice in self._slots[_normalize_name(section.name)].compute_splices(
                    section.body
                )
            }
            text = apply_splices(self._text, list(splices))
            updated = self.replace_content(restore_line_endings(text, self.content))
            updated.content.encode()  # raises for text that UTF-8 cannot encode
            return updated.content if all(map(updated.is_editable, changed)) else None
        except KeyError, UnrepresentableEditError, StropError, UnicodeError:
            return None

    @functools.cached_property
    def _text(self) -> str:
        return normalize_line_endings(self.content)

    @functools.cached_property
    def _tree(self) -> ast.Module:
        if not (tree := parse_module(self._text)):
            raise StropError(f"{self.path} is not valid Python, for the Python that Strop runs on.")
        return tree

    @functools.cached_property
    def _classes(self) -> ModuleClasses:
        return ModuleClasses(self._tree)

    @functools.cached_property
    def _reachable_classes(self) -> list[ast.ClassDef]:
        names = self._classes.by_name
        if not self.key:
            listing = ", ".join(names) or "no class"
            raise StropError(f"Name the schema's class, as {self.path}:CLASS. It has: {listing}.")
        if self.key not in names:
            raise build_unknown_name_error(f"class in {self.path}", self.key, names)
        return self._classes.list_reachable_classes(names[self.key])

    @functools.cached_property
    def _slots(self) -> dict[str, DescriptionSlot]:
        """By normalized section name. A field that two classes inherit has no slot of its own."""
        classes = self._classes
        slots = [
            (f"{SCHEMA} {node.name}", find_class_slot(self._text, node))
            for node in self._reachable_classes
        ]
        fields = [(n, field) for n in self._reachable_classes for field in classes.list_fields(n)]
        use_counts = Counter(field.node for _, field in fields)
        slots += [
            (
                f"{SCHEMA} {node.name}.{field.name}",
                find_field_slot(self._text, self._tree, field, classes.is_model(field.owner)),
            )
            for node, field in fields
            if use_counts[field.node] == 1
        ]
        name_counts = Counter(_normalize_name(name) for name, _ in slots)
        return {
            _normalize_name(name): slot
            for name, slot in slots
            if slot and name_counts[_normalize_name(name)] == 1
        }

    def _outline_class(self, node: ast.ClassDef) -> dict[str, Any]:
        def describe_node(name: str) -> dict[str, str]:
            slot = self._slots.get(_normalize_name(f"{SCHEMA} {name}"))
            return {"description": slot.text} if slot and slot.text else {}

        properties = {
            field.name: {"type": ast.unparse(get_type_node(field.node.annotation))}
            | describe_node(f"{node.name}.{field.name}")
            for field in self._classes.list_fields(node)
        }
        return describe_node(node.name) | ({"properties": properties} if properties else {})


def _normalize_name(section_name: str) -> str:
    """An `alias_generator` may turn the field `due_date` into `dueDate`."""
    class_name, dot, field_name = section_name.partition(".")
    return class_name + dot + field_name.replace("_", "").lower()
