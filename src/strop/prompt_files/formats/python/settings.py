"""The model and the parameters that a Python file passes along with its prompt."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from strop.prompt_files.formats.python.syntax import get_name, get_span
from strop.prompt_files.formats.python.usage import Usage
from strop.prompt_files.settings import KNOWN_PARAMS, find_settings
from strop.prompt_files.source import KeyPath, Setting, UnrepresentableEditError

_SETTING_CONSTANTS = ("MODEL", "MODEL_NAME", "TEMPERATURE", "MAX_TOKENS")


class PythonSettings:
    """The arguments of the one call that takes both the prompt and settings.

    If there is no such call, they are the module's constants, such as `MODEL`. `assignments` has
    the value of each name that the module assigns once.
    """

    def __init__(
        self, file_name: str, text: str, usage: Usage, assignments: Mapping[str, ast.expr]
    ) -> None:
        self._text, self._assignments, self._usage = text, assignments, usage
        self._root: ast.expr | None = None
        for calls in usage.list_calls():
            matches = [
                call for call in calls if find_settings(file_name, self._evaluate_literal(call))
            ]
            nested = {node for call in matches for node in ast.walk(call) if node is not call}
            if len(outermost := [call for call in matches if call not in nested]) == 1:
                self._root = outermost[0]
                break
        self.settings: dict[str, Setting] = find_settings(
            file_name, self._evaluate_literal(self._root)
        )

    def set_value(self, key_path: KeyPath, value: Any) -> str:
        """Returns the file's text with `value` at `key_path`.

        Raises `UnrepresentableEditError` if code computes the current value.
        """
        code = json.dumps(value) if isinstance(value, str) else repr(value)
        container = self._root
        for key in key_path[:-1]:
            container = self._resolve_constant(self._get_entries(container)[str(key)])
        entries, key = self._get_entries(container), str(key_path[-1])
        if node := entries.get(key):
            if self._evaluate_literal(node) is None:
                raise UnrepresentableEditError
            is_private = (
                isinstance(node, ast.Name) and self._usage.count_variable_reads(node.id) == 1
            )
            start, end = get_span(self._text, self._resolve_constant(node) if is_private else node)
            if isinstance(value, str) and self._text[start] == "'":
                code = repr(value)
            return self._text[:start] + code + self._text[end:]
        if isinstance(container, ast.Dict) and (first_key := container.keys[0]):
            start, entry = get_span(self._text, first_key)[0], f'"{key}": {code}'
        elif isinstance(container, ast.Call) and key.isidentifier():
            start, entry = get_span(self._text, container.keywords[-1])[0], f"{key}={code}"
        else:
            raise UnrepresentableEditError
        indent = self._text[self._text.rfind("\n", 0, start) + 1 : start]
        separator = ", " if indent.strip() else f",\n{indent}"
        return self._text[:start] + entry + separator + self._text[start:]

    def _resolve_constant(self, node: ast.expr) -> ast.expr:
        is_constant = isinstance(node, ast.Name) and node.id.isupper()
        return self._assignments.get(get_name(node), node) if is_constant else node

    def _get_entries(self, node: ast.expr | None) -> dict[str, ast.expr]:
        match node:
            case None:
                return {k: v for k, v in self._assignments.items() if k in _SETTING_CONSTANTS}
            case ast.Dict(keys, values):
                return dict(zip(map(get_name, keys), values, strict=True))
            case ast.Call(function, arguments, keywords):
                entries = {keyword.arg or "": keyword.value for keyword in keywords}
                # The first argument of pydantic-ai's Agent is its model.
                has_model = get_name(function) == "Agent" and arguments
                return {"model": arguments[0], **entries} if has_model else entries
        return {}

    def _evaluate_literal(self, node: ast.expr | None, depth: int = 0) -> Any:
        """The value of a literal, with a call as its keywords. None for what only code gives."""
        node = node and self._resolve_constant(node)
        if node is not None and not isinstance(node, ast.Call):
            try:
                return json.loads(json.dumps(ast.literal_eval(node)))
            except ValueError, TypeError:
                pass
        is_container = depth == 0 or (depth == 1 and isinstance(node, ast.Dict | ast.Call))
        entries = self._get_entries(node) if is_container else {}
        values = {key: self._evaluate_literal(child, depth + 1) for key, child in entries.items()}
        # Only a container of settings may be partly known, and a setting itself may not.
        return {
            key: value
            for key, value in values.items()
            if key.lower() not in KNOWN_PARAMS or _is_literal(self._resolve_constant(entries[key]))
        } or None


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(n, ast.Name | ast.Call | ast.JoinedStr) for n in ast.walk(node))
