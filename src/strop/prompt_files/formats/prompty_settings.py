"""The request parameters of a .prompty file, as prompty 2.1 sends them to Chat Completions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from strop.base.document import parse_json_document, parse_yaml_document
from strop.base.errors import StropError
from strop.base.files import read_text
from strop.prompt_files.settings import find_settings
from strop.prompt_files.source import KeyPath, Setting

_OPTION_NAMES = {
    "temperature": "temperature",
    "seed": "seed",
    "max_tokens": "maxOutputTokens",
    "top_p": "topP",
    "top_k": "topK",
    "stop": "stopSequences",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
    "reasoning_effort": "reasoningEffort",
    "parallel_tool_calls": "allowMultipleToolCalls",
}
_JSON_TYPES = {kind: kind for kind in ("string", "integer", "number", "boolean", "array", "object")}
_JSON_TYPES["float"] = "number"
_ADDITIONAL_PROPERTIES = ("model", "options", "additionalProperties")
# These contain credentials and sample data, which a request does not contain.
_UNREAD_KEYS = ("connection", "sample", "example", "metadata")


def resolve_file_references(file_name: str, value: Any) -> Any:
    """Returns `value` with each `${file:PATH}` replaced by that file's content.

    Raises `StropError` for a path outside the directory of `file_name`, as prompty does.
    """
    if isinstance(value, dict):
        return {
            key: child if key in _UNREAD_KEYS else resolve_file_references(file_name, child)
            for key, child in value.items()
        }
    if isinstance(value, list):
        return [resolve_file_references(file_name, child) for child in value]
    if not (isinstance(value, str) and value.lower().startswith("${file:") and value[-1] == "}"):
        return value
    directory = Path(file_name).resolve().parent
    path = (directory / value[len("${file:") : -1]).resolve()
    if not path.is_relative_to(directory):
        raise StropError(f"{file_name} refers to {path}, which is outside its directory.")
    text = read_text(path)
    if "${file:" in text:
        raise StropError(
            f"{path} has a ${{file:...}} reference too. Put that file's content there."
        )
    parse = {
        ".json": parse_json_document,
        ".yaml": parse_yaml_document,
        ".yml": parse_yaml_document,
    }.get(path.suffix)
    return parse(str(path), text).value if parse else text


def find_prompty_settings(file_name: str, front_matter: Mapping[str, Any]) -> dict[str, Setting]:
    """Returns the model, options, function tools and response format in `front_matter`.

    Raises `StropError`, which names `file_name`, if they are invalid.
    """
    settings = find_settings(file_name, front_matter)
    try:
        model = front_matter.get("model")
        options = (model.get("options") if isinstance(model, dict) else None) or {}
        for name, value in (options.get("additionalProperties") or {}).items():
            if name not in ("max_completion_tokens", "max_output_tokens"):
                settings.setdefault(name, Setting(value, (*_ADDITIONAL_PROPERTIES, name)))
        if "tools" in settings and settings["tools"].key_path == ("tools",):
            tools = _list_named_entries(settings.pop("tools").value, "kind")
            if functions := [
                _convert_tool(t) for t in tools if t.get("kind", "function") == "function"
            ]:
                settings["tools"] = Setting(functions)
        # prompty 1 also has `outputs`, with `type` instead of `kind`, and does not send them.
        outputs = _list_named_entries(front_matter.get("outputs"), "example")
        if any("kind" in output for output in outputs):
            schema = _convert_object(outputs, is_strict=True) | {"additionalProperties": False}
            definition = {"name": "structured_output", "strict": True, "schema": schema}
            settings["response_format"] = Setting(
                {"type": "json_schema", "json_schema": definition}
            )
    except (KeyError, TypeError, AttributeError) as error:
        raise StropError(
            f"The options, tools or outputs of {file_name} are not valid prompty ({error!r}). "
            "Each property needs a name and a kind, and a union needs anyOf."
        ) from error
    return settings


def locate_prompty_option(name: str) -> KeyPath:
    """Returns the key path at which prompty 2 reads the parameter `name`."""
    if name in _OPTION_NAMES:
        return "model", "options", _OPTION_NAMES[name]
    return *_ADDITIONAL_PROPERTIES, name


def _list_named_entries(collection: Any, scalar_key: str) -> list[dict[str, Any]]:
    """A collection is a list, or a mapping by name in which a scalar stands for `scalar_key`."""
    if not isinstance(collection, dict):
        return list(collection or ())
    return [
        {"name": name, **(item if isinstance(item, dict) else {scalar_key: item})}
        for name, item in collection.items()
    ]


def _convert_tool(tool: dict[str, Any]) -> dict[str, Any]:
    if "kind" not in tool:  # already in a provider's format
        return tool
    function = {key: tool[key] for key in ("name", "description", "strict") if tool.get(key)}
    if parameters := _list_named_entries(tool.get("parameters"), "example"):
        bound_names = {
            binding["name"] for binding in _list_named_entries(tool.get("bindings"), "input")
        }
        unbound = [parameter for parameter in parameters if parameter["name"] not in bound_names]
        function["parameters"] = _convert_object(unbound, "strict" in function)
        if "strict" in function:
            function["parameters"]["additionalProperties"] = False
    return {"type": "function", "function": function}


def _convert_object(properties: list[dict[str, Any]], is_strict: bool) -> dict[str, Any]:
    """A strict schema requires every property, so an optional one becomes nullable."""
    schemas = {
        item["name"]: _convert_property(item, is_strict, is_strict and not item.get("required"))
        for item in properties
    }
    required = [item["name"] for item in properties if is_strict or item.get("required")]
    return {"type": "object", "properties": schemas} | ({"required": required} if required else {})


def _convert_property(item: Any, is_strict: bool, is_optional: bool = False) -> dict[str, Any]:
    if not isinstance(item, dict):  # a scalar is an example of the type
        item = {
            "kind": {bool: "boolean", int: "integer", float: "float", str: "string"}[type(item)]
        }
    kind = item["kind"]
    schema: dict[str, Any] = {"type": _JSON_TYPES[kind]} if kind in _JSON_TYPES else {}
    if item.get("description"):
        schema["description"] = item["description"]
    if item.get("enumValues"):
        schema["enum"] = list(item["enumValues"])
    if kind == "array":
        schema["items"] = _convert_property(item.get("items") or "", is_strict)
    elif kind == "object":
        schema |= _convert_object(_list_named_entries(item.get("properties"), "example"), is_strict)
        schema["additionalProperties"] = False
    elif kind == "union":
        schema["anyOf"] = [_convert_property(branch, is_strict) for branch in item["anyOf"]]
    return _make_nullable(schema) if is_optional or item.get("nullable") else schema


def _make_nullable(schema: dict[str, Any]) -> dict[str, Any]:
    if "enum" in schema and None not in schema["enum"]:
        schema = schema | {"enum": [*schema["enum"], None]}
    if "type" in schema:
        return schema | {"type": [schema["type"], "null"]}
    return schema and schema | {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
