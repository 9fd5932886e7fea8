"""OTLP's JSON encoding, which nests spans and log records, and lists attributes as typed pairs."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from strop.base.errors import StropError

type JsonObject = dict[str, Any]

_ENVELOPE_KEYS = frozenset({"resourceSpans", "scopeSpans", "resourceLogs", "scopeLogs"})


def expand_envelopes(name: str, records: Iterable[Any]) -> Iterable[Any]:
    """Returns one record for each span if `records` are OTLP, and otherwise the same records.

    A log record becomes an event of its span. Raises `StropError` with `name` if OTLP is malformed.
    """
    records = iter(records)
    head = list(itertools.islice(records, 1))
    records = itertools.chain(head, records)
    if not (head and isinstance(head[0], Mapping) and _ENVELOPE_KEYS & head[0].keys()):
        return records
    try:
        return _collect_spans(list(records))
    except (AttributeError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise StropError(f"{name} is not valid OTLP JSON: {error}.") from error


def decode_attributes(attributes: Any) -> JsonObject:
    """Returns `attributes` by key, whether they are an object or a list of `KeyValue` messages."""
    if isinstance(attributes, dict):
        return attributes
    pairs = attributes if isinstance(attributes, list) else ()
    return {
        str(pair["key"]): _decode_value(pair.get("value"))
        for pair in pairs
        if isinstance(pair, dict) and "key" in pair
    }


def _decode_value(value: Any) -> Any:
    """Decodes an `AnyValue`. A 64-bit integer is encoded as a string."""
    match value:
        case {"stringValue": scalar} | {"boolValue": scalar} | {"doubleValue": scalar}:
            return scalar
        case {"intValue": str(digits)} if digits.removeprefix("-").isdecimal() and len(digits) < 21:
            return int(digits)
        case {"intValue": scalar} | {"bytesValue": scalar}:
            return scalar
        case {"arrayValue": {"values": list(items)}}:
            return [_decode_value(item) for item in items]
        case {"arrayValue": _}:
            return []
        case {"kvlistValue": dict(pairs)}:
            return decode_attributes(pairs.get("values"))
    return None if value == {} else value


def _collect_spans(envelopes: list[JsonObject]) -> list[JsonObject]:
    spans = [_convert_span(span) for span in _iterate_items(envelopes, "Spans", "spans")]
    spans_by_id = {(span["trace_id"], span["span_id"]): span for span in spans}
    for record in _iterate_items(envelopes, "Logs", "logRecords"):
        span_key = record.get("traceId"), record.get("spanId")
        if not record.get("spanId") or span_key not in spans_by_id:
            ids = {"traceId": span_key[0], "spanId": span_key[1]}
            spans.append(_convert_span(ids | {"startTimeUnixNano": record.get("timeUnixNano")}))
            spans_by_id[span_key] = spans[-1]
        attributes = decode_attributes(record.get("attributes"))
        name = record.get("eventName") or attributes.get("event.name")
        event = {"name": name, "attributes": attributes, "body": _decode_value(record.get("body"))}
        spans_by_id[span_key]["events"].append(event)
    return spans


def _iterate_items(envelopes: list[JsonObject], signal: str, key: str) -> Iterator[JsonObject]:
    """Yields the items under `key`. An envelope is an export request or one of its resources."""
    for envelope in envelopes:
        for resource in envelope.get(f"resource{signal}") or [envelope]:
            for scope in resource.get(f"scope{signal}") or ():
                yield from scope.get(key) or ()


def _convert_span(span: JsonObject) -> JsonObject:
    seconds = int(span.get("startTimeUnixNano") or 0) / 1e9
    return {
        "trace_id": span.get("traceId"),
        "span_id": span.get("spanId"),
        "parent_id": span.get("parentSpanId"),
        "name": span.get("name"),
        "start_time": datetime.fromtimestamp(seconds, UTC).isoformat() if seconds else None,
        "attributes": decode_attributes(span.get("attributes")),
        "events": list(span.get("events") or ()),
    }
