"""The schema of a response: its conversion to a `response_format`, and its traversal."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

lazy import pydantic

from strop.base.errors import StropError
from strop.candidates.tools import DescribableNode, KeyPath

SCHEMA = "schema"  # the role of a section that describes an object or a field of the response

_DEFINITION_KEYS = ("$defs", "definitions")
_BRANCH_KEYS = ("anyOf", "oneOf", "allOf", "prefixItems")


def convert_response_format(response_format: Any) -> Any:
    """A pydantic class as the strict JSON schema that OpenAI's SDK sends for it.

    Any other `response_format` that is not a class is returned unchanged. Raises `StropError` for
    a class that has no JSON schema.
    """
    if not isinstance(response_format, type):
        return response_format
    json_schema = convert_class(response_format, "response_format")
    json_schema["schema"] = make_schema_strict(json_schema["schema"])
    return {"type": "json_schema", "json_schema": json_schema}


def convert_class(schema_class: type, option_name: str) -> dict[str, Any]:
    """Returns the `json_schema` of a `response_format` for `schema_class`, not yet strict.

    Raises `StropError`, which names `option_name`, if the class has no JSON schema.
    """
    try:
        schema = pydantic.TypeAdapter(schema_class).json_schema()
    except pydantic.PydanticUserError as error:
        raise StropError(
            f"{option_name} must be a dict or a pydantic class, got {schema_class.__name__}."
        ) from error
    return {"name": schema_class.__name__, "strict": True, "schema": schema}


def unwrap_json_schema(value: Any, default_name: str, location: str) -> tuple[Any, KeyPath]:
    """Returns `value` as the `json_schema` of a `response_format`, and its schema's key path.

    `value` is a JSON schema, a `json_schema` or a `response_format`. Without a name or a title it
    gets `default_name`. Raises `StropError`, which names `location`, if it describes no object.
    """
    match value:
        case {"json_schema": {"schema": dict(schema)} as wrapper}:
            key_path: KeyPath = ("json_schema", "schema")
        case {"schema": dict(schema)}:
            wrapper, key_path = {k: v for k, v in value.items() if k != "type"}, ("schema",)
        case dict(schema):
            wrapper, key_path = {}, ()
        case _:
            schema, wrapper, key_path = {}, {}, ()
    name = re.sub(r"[^\w-]", "_", str(schema.get("title") or default_name), flags=re.ASCII)[:64]
    json_schema = {"name": name, **wrapper, "schema": schema}
    if len(list(iter_schema_nodes(json_schema))) < 2:
        raise StropError(f'{location} must be a JSON schema with "properties".')
    if not key_path and _is_strict_schema(schema):
        json_schema["strict"] = True
    return json_schema, key_path


def iter_schema_nodes(
    json_schema: Mapping[str, Any], allows_ref_siblings: bool = False
) -> Iterator[DescribableNode]:
    """Yields each object and field of `json_schema`, with a unique section name.

    Key paths start at its `schema`. A strict schema cannot add a description beside `$ref`, so
    such a field is skipped unless it has one already, or `allows_ref_siblings`.
    """
    schema, name_counts = json_schema["schema"], Counter[str]()
    roots: list[tuple[Any, KeyPath, Any]] = [(json_schema["name"], (), schema)]
    roots = [] if "$ref" in schema else roots  # a recursive class is among the definitions
    for keyword in _DEFINITION_KEYS:
        roots += [(key, (keyword, key), node) for key, node in _list_entries(schema, keyword)]
    for root_name, root_path, root in roots:
        root_node = f"{SCHEMA} {root_name}", root_path, root
        for name, key_path, node in (root_node, *_iter_fields(*root_node)):
            if allows_ref_siblings or "$ref" not in node or "description" in node:
                name_counts[name] += 1
                yield name + f" ({name_counts[name]})" * (name_counts[name] > 1), key_path, node


def _iter_fields(name: str, key_path: KeyPath, schema: Any) -> Iterator[DescribableNode]:
    for key_suffix, child in _list_subschemas(schema):
        is_field = key_suffix[0] == "properties"
        node = f"{name}.{key_suffix[1]}" if is_field else name, (*key_path, *key_suffix), child
        if is_field or "description" in child:
            yield node
        yield from _iter_fields(*node)


def _list_subschemas(schema: Mapping[str, Any]) -> list[tuple[KeyPath, dict[str, Any]]]:
    children: list[tuple[KeyPath, Any]] = [
        (("properties", key), child) for key, child in _list_entries(schema, "properties")
    ]
    children += [((key,), schema.get(key)) for key in ("items", "additionalProperties")]
    for keyword in _BRANCH_KEYS:
        if isinstance(branches := schema.get(keyword), list):
            children += [((keyword, index), branch) for index, branch in enumerate(branches)]
    return [(key_path, child) for key_path, child in children if isinstance(child, dict)]


def _list_entries(schema: Mapping[str, Any], keyword: str) -> list[tuple[str, dict[str, Any]]]:
    entries = schema[keyword] if isinstance(schema.get(keyword), dict) else {}
    return [(key, child) for key, child in entries.items() if isinstance(child, dict)]


def _is_strict_schema(schema: Mapping[str, Any]) -> bool:
    """Returns whether every object of `schema` requires all its properties and allows no others."""
    if schema.get("type") == "object" or "properties" in schema:
        required_names = schema.get("required") or []
        is_complete = all(name in required_names for name, _ in _list_entries(schema, "properties"))
        if schema.get("additionalProperties") is not False or not is_complete:
            return False
    definitions = [
        node for keyword in _DEFINITION_KEYS for _, node in _list_entries(schema, keyword)
    ]
    return all(
        map(_is_strict_schema, [*definitions, *(node for _, node in _list_subschemas(schema))])
    )


def make_schema_strict(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the JSON `schema` of a pydantic class as OpenAI's strict mode requires it."""
    strict_schema: dict[str, Any] = _make_node_strict(schema, schema.get("$defs", {}))
    return strict_schema


def _make_node_strict(
    schema: Any, definitions: dict[str, Any], inlined: tuple[str, ...] = ()
) -> Any:
    """In strict mode an object requires all its properties, and `$ref` has no sibling keys."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if (key, value) != ("default", None)}
    if "$ref" in schema and len(schema) > 1:
        name = schema["$ref"].rpartition("/")[2]
        if name in inlined:  # a recursive class
            return {"$ref": schema["$ref"]}
        del schema["$ref"]
        return _make_node_strict(definitions[name] | schema, definitions, (*inlined, name))
    for key in schema.keys() & {"$defs", "properties"}:
        schema[key] = {
            k: _make_node_strict(v, definitions, inlined) for k, v in schema[key].items()
        }
    for key in schema.keys() & {"anyOf", "allOf"}:
        schema[key] = [_make_node_strict(branch, definitions, inlined) for branch in schema[key]]
    if "items" in schema:
        schema["items"] = _make_node_strict(schema["items"], definitions, inlined)
    if schema.get("type") == "object":
        schema.setdefault("additionalProperties", False)
    return schema | ({"required": list(schema["properties"])} if "properties" in schema else {})
