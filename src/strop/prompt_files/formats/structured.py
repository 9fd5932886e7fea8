"""YAML and JSON: a message list, another tool's prompt file, or one named string."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from strop.base.document import DocumentNode, parse_json_document, parse_yaml_document
from strop.base.errors import StropError, build_unknown_name_error
from strop.candidates.export import FORMAT
from strop.candidates.templates import SYNTAXES
from strop.prompt_files.formats.document_edit import set_document_value
from strop.prompt_files.formats.message_list import MessageList
from strop.prompt_files.formats.yaml_text import build_json_literal, build_yaml_literal
from strop.prompt_files.literal import Literal, build_literal_source
from strop.prompt_files.settings import find_settings
from strop.prompt_files.source import MODEL, KeyPath, PromptSource, Setting

LiteralFactory = Callable[
    [DocumentNode, DocumentNode], Literal
]  # takes a string's node and its parent

_CODE_AS_JSON = re.compile(r'(?:":|[\[}]|\},)\s*\{[{%]')
_PROMPT_KEYS = ("messages", "prompts", "prompt", "template")
_TURN_KEYS = {"system": "system", "system_prompt": "system", "user": "user", "user_prompt": "user"}
_TEMPLATE_FORMATS = {"f-string": "format", "jinja2": "jinja"}  # as LangChain names them


def read_yaml(name: str, text: str, key: str) -> PromptSource:
    """Returns the prompt at `key` in `text`. Raises `StropError`, naming `name`, if invalid."""
    source = _read_document(
        name,
        text,
        key,
        parse_yaml_document(name, text),
        functools.partial(build_yaml_literal, text),
    )
    if name.lower().endswith((".prompt.yml", ".prompt.yaml")):
        source = replace(source, syntax="plain", locate_param=_locate_github_param)
    return replace(source, is_free_text=False)


def _locate_github_param(name: str) -> KeyPath:
    key = {"temperature": "temperature", "max_tokens": "maxTokens", "top_p": "topP"}.get(name)
    return ("modelParameters", key) if key else ()


def read_json(name: str, text: str, key: str) -> PromptSource:
    """Returns the prompt at `key` in `text`. Raises `StropError`, naming `name`, if invalid."""
    try:
        root = parse_json_document(name, text)
    except StropError as error:
        hint = " It seems to be a template around JSON, which Strop does not read."
        raise StropError(f"{error}{hint * bool(_CODE_AS_JSON.search(text))}") from error
    source = _read_document(name, text, key, root, lambda node, _: build_json_literal(text, node))
    exported = root.value if isinstance(root.value, dict) and "messages" in root.value else {}
    if exported.get("format", 1) not in range(1, FORMAT + 1):
        raise StropError(f"{name} was written by a newer Strop. Upgrade to read it.")
    if not all(isinstance(exported.get(key, {}), dict) for key in ("params", "defaults")):
        raise StropError(f"The params and the defaults of {name} must be objects.")
    if "format" in exported:
        if (syntax := str(exported.get("template", "plain"))) not in SYNTAXES:
            raise build_unknown_name_error("template", syntax, SYNTAXES)
        source = replace(source, syntax=syntax, defaults=exported.get("defaults", {}))
        source = replace(source, inputs=[str(name) for name in exported.get("inputs") or ()])
    settings = {k: Setting(v, ("params", k)) for k, v in exported.get("params", {}).items()}
    if "format" in exported and isinstance(exported.get("student"), str):
        settings[MODEL] = Setting(exported["student"], ("student",))
        source = replace(source, locate_param=lambda param: ("params", param))
    return replace(source, settings=settings | dict(source.settings), is_free_text=not key)


def _read_document(
    name: str, text: str, key: str, root: DocumentNode, build_literal: LiteralFactory
) -> PromptSource:
    settings = root.value if isinstance(root.value, dict) else {}
    source_fields: dict[str, Any] = {"settings": find_settings(name, settings)}
    if "prompts" in settings and {"providers", "tests"} & settings.keys():
        source_fields = {"syntax": "nunjucks", "settings": _find_promptfoo_settings(name, settings)}
    source_fields["set_value"] = functools.partial(set_document_value, text, root)
    if syntax := _TEMPLATE_FORMATS.get(str(settings.get("template_format"))):
        source_fields["syntax"] = syntax
    key_path = _find_named_path(name, root, key) if key else _find_default_path(name, root)
    parent, node = _get_node(root, key_path[:-1]), _get_node(root, key_path)
    source_fields["settings"] |= find_settings(name, parent.value, key_path[:-1]) if key else {}
    if isinstance(node.value, str):
        if node.value.startswith("file://"):
            raise StropError(f"{name} takes its prompt from {node.value[7:]}. Name that file.")
        return build_literal_source([("", build_literal(node, parent))], **source_fields)
    if isinstance(node.value, list):
        message_list = MessageList(name, text, node, build_literal)
        source_fields.setdefault("syntax", "nunjucks" if message_list.is_short else None)
        return PromptSource(
            message_list.messages,
            splices=message_list.compute_splices,
            is_shared=message_list.is_shared,
            **source_fields,
        )
    if turns := _find_turns(node):
        source_fields["settings"] |= find_settings(name, node.value, key_path)
        return build_literal_source(
            [(role, build_literal(turn, node)) for role, turn in turns], **source_fields
        )
    if not (node.children and all(isinstance(value, list) for value in node.value.values())):
        raise _build_missing_key_error(name, root)
    stages = {
        stage: MessageList(name, text, n, build_literal) for stage, n in node.children.items()
    }
    return PromptSource(
        {stage: message_list.messages for stage, message_list in stages.items()},
        splices=lambda new: [
            s
            for stage, message_list in stages.items()
            for s in message_list.compute_splices(new[stage])
        ],
        **source_fields,
    )


def _get_node(root: DocumentNode, key_path: KeyPath) -> DocumentNode:
    return functools.reduce(lambda node, key: node.children[key], key_path, root)


def _find_default_path(name: str, root: DocumentNode) -> KeyPath:
    """Returns the prompt's key path for a file without a NAME."""
    if isinstance(root.value, list) or _find_turns(root):
        return ()
    keys = [key for key in root.children if key.lower() in _PROMPT_KEYS]
    if not keys:
        raise _build_missing_key_error(name, root)
    key = min(keys, key=lambda key: _PROMPT_KEYS.index(key.lower()))
    node = root.children[key]
    if key.lower() != "prompts" or isinstance(node.value, str):
        return (key,)
    if len(node.children) != 1:
        names = " or ".join(f"{name}:{key}.{inner}" for inner in list(node.children)[:5])
        raise StropError(f"{name} has {len(node.children)} prompts. Name one, as {names}.")
    [(inner_key, prompt_node)] = node.children.items()
    return (key, inner_key, "raw") if "raw" in prompt_node.children else (key, inner_key)


def _find_turns(node: DocumentNode) -> list[tuple[str, DocumentNode]]:
    """The roles and texts of a mapping such as `{system: ..., user: ...}`. Empty for any other."""
    roles = ((_TURN_KEYS.get(str(key).lower()), child) for key, child in node.children.items())
    turns = [(role, child) for role, child in roles if role and isinstance(child.value, str)]
    return sorted(turns, key=lambda turn: turn[0]) if "system" in dict(turns) else []


def _find_named_path(name: str, root: DocumentNode, key: str) -> KeyPath:
    key_paths = {dotted_name: key_path for dotted_name, key_path, _ in _walk_nodes(root)}
    if key not in key_paths:
        raise (
            build_unknown_name_error(f"name in {name}", key, _list_string_names(root))
            if _list_string_names(root)
            else _build_missing_key_error(name, root)
        )
    return key_paths[key]


def _walk_nodes(
    parent: DocumentNode, prefix: KeyPath = ()
) -> Iterator[tuple[str, KeyPath, DocumentNode]]:
    """Each node's dotted name, its key path and itself. Test rows and huge lists are skipped."""
    for key, node in parent.children.items():
        if key not in ("tests", "testData") and len(parent.children) <= 1000:
            key_path = (*prefix, key)
            yield ".".join(map(str, key_path)), key_path, node
            yield from _walk_nodes(node, key_path) if node.size < 100_000 else ()


def _list_string_names(root: DocumentNode) -> list[str]:
    texts = (
        (path, node.value) for path, _, node in _walk_nodes(root) if isinstance(node.value, str)
    )
    return [path for path, _ in sorted(texts, key=lambda pair: -len(pair[1]))[:10]]


def _build_missing_key_error(name: str, root: DocumentNode) -> StropError:
    names = ", ".join(_list_string_names(root))
    advice = f"For one text in it, write {name}:NAME. Its longest texts are: {names}."
    return StropError(
        f'{name} must be a list of messages, or an object with "messages". '
        f"{advice if names else 'It has no string value.'}"
    )


def _find_promptfoo_settings(name: str, config: dict[str, Any]) -> dict[str, Setting]:
    """The settings of the file's only provider. With several, it is unclear which to take."""
    match config.get("providers"):
        case [str(model)]:
            return {MODEL: Setting(model, ("providers", 0))}
        case [{"id": str(model)} as provider]:
            settings = find_settings(name, provider, ("providers", 0))
            return {MODEL: Setting(model, ("providers", 0, "id"))} | settings
        case [provider]:
            return find_settings(name, provider, ("providers", 0))
    return {}
