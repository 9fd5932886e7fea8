"""Spans in OpenInference's conventions, as OpenTelemetry attributes or as Phoenix's columns."""

from strop.datasets.exports.spans import (
    Fields,
    Span,
    collect_list,
    get_first_field,
    has_attribute_columns,
)

INPUT_KEYS: tuple[str, ...] = ("llm.input_messages", "input.value")
OUTPUT_KEYS: tuple[str, ...] = ("llm.output_messages", "output.value")

_KIND_KEY = "openinference.span.kind"


def matches_columns(columns: set[str]) -> bool:
    """Returns whether a table with the lowercase `columns` may contain OpenInference spans."""
    return has_attribute_columns(columns, _KIND_KEY, INPUT_KEYS[0])


def read_span(fields: Fields) -> Span | None:
    """Returns the span in `fields`, or None if it has neither a kind nor input messages."""
    messages = collect_list(fields, "llm.input_messages")
    has_phoenix_kind = "span_kind" in fields and "input.value" in fields
    if not (messages or _KIND_KEY in fields or has_phoenix_kind):
        return None
    choices = collect_list(fields, "llm.output_messages")
    return Span(
        messages or fields.get("input.value"),
        (choices[:1] if isinstance(choices, list) else choices) or fields.get("output.value"),
        bool(messages) or str(get_first_field(fields, _KIND_KEY, "span_kind")).upper() == "LLM",
        fields.get("llm.model_name"),
    )
