"""Spans in OpenTelemetry's GenAI conventions, with their content in attributes or in events."""

from typing import Any

from strop.datasets.exports.spans import (
    Fields,
    Span,
    collect_list,
    get_first_field,
    has_attribute_columns,
)
from strop.datasets.formats.otlp import decode_attributes
from strop.datasets.nested_fields import decode_cell

# The second of each predates version 1.27 of the conventions. OpenLLMetry flattens it.
INPUT_KEYS: tuple[str, ...] = ("gen_ai.input.messages", "gen_ai.prompt")
OUTPUT_KEYS: tuple[str, ...] = ("gen_ai.output.messages", "gen_ai.completion")

# An inference operation may have a provider's own name, so the others are listed.
_OTHER_OPERATIONS = (
    *("embeddings", "retrieval", "execute_tool", "create_agent", "invoke_agent", "invoke_workflow"),
)
# Up to version 1.36, each message is an event.
_ROLES_BY_EVENT = {f"gen_ai.{r}.message": r for r in ("system", "user", "assistant", "tool")}
_CHOICE_EVENT = "gen_ai.choice"


def matches_columns(columns: set[str]) -> bool:
    """Returns whether a table with the lowercase `columns` may contain GenAI spans."""
    return has_attribute_columns(columns, "gen_ai.")


def read_span(fields: Fields) -> Span | None:
    """Returns the span in `fields`, or None if it has no GenAI attribute or event."""
    fields = _read_events(decode_cell(fields.get("events"))) | fields
    if not any(key.startswith("gen_ai.") for key in fields):
        return None
    messages, output = _read_messages(fields, INPUT_KEYS), _read_messages(fields, OUTPUT_KEYS)
    if isinstance(messages, list) and (system := fields.get("gen_ai.system_instructions")):
        parts = decode_cell(system)
        system_content = parts if isinstance(parts, list) else system
        messages = [{"role": "system", "content": system_content}, *messages]
    is_model_call = str(fields.get("gen_ai.operation.name")).lower() not in _OTHER_OPERATIONS
    if not (is_model_call or INPUT_KEYS[0] in fields):  # such as the texts of an embedding
        messages = None
    # Any span may have an attribute such as gen_ai.conversation.id.
    is_model_call &= bool(messages) or "gen_ai.request.model" in fields
    first_choice = output[:1] if is_model_call and isinstance(output, list) else output
    model = get_first_field(fields, "gen_ai.response.model", "gen_ai.request.model")
    return Span(messages, first_choice, is_model_call, model)


def _read_messages(fields: Fields, keys: tuple[str, ...]) -> Any:
    return next(filter(None, (collect_list(fields, key) for key in keys)), None)


def _read_events(events: Any) -> Fields:
    """Returns the GenAI attributes of `events`, with their messages under the current keys."""
    fields: Fields = {}
    messages, choices = [], []
    for event in events if isinstance(events, list) else ():
        if not (isinstance(event, dict) and str(name := event.get("name")).startswith("gen_ai.")):
            continue
        attributes = decode_attributes(event.get("attributes"))
        fields |= {key: value for key, value in attributes.items() if key.startswith("gen_ai.")}
        # A span event has no body, so its fields are attributes, or JSON text in one attribute.
        body = decode_cell(event.get("body") or attributes.get("gen_ai.event.content"))
        body = body if isinstance(body, dict) else attributes
        if name == _CHOICE_EVENT:
            message = decode_cell(body.get("message"))
            content = message if isinstance(message, dict) else {"content": message}
            choices.append(_build_message("assistant", body | content))
        elif role := _ROLES_BY_EVENT.get(str(name)):
            messages.append(_build_message(role, body))
    if any(message["content"] for message in messages):
        fields |= {INPUT_KEYS[0]: messages, OUTPUT_KEYS[0]: choices}
    return fields


def _build_message(role: str, body: Fields) -> Fields:
    return {
        "role": role,
        "content": body.get("content"),
        "tool_calls": decode_cell(body.get("tool_calls")),
        "tool_call_id": body.get("id"),
    }
