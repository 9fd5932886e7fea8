"""The same requests, as each tracing tool exports them. Each builder returns one trace's spans."""

import json

SYSTEM, MODEL, START_TIME = "The old prompt.", "gpt-6-luna", "2026-03-01T10:00:00+00:00"


def encode_value(value):
    """Returns `value` as OTLP's `AnyValue`."""
    match value:
        case dict():
            return {"kvlistValue": {"values": encode_attributes(value)}}
        case list():
            return {"arrayValue": {"values": list(map(encode_value, value))}}
        case int():
            return {"intValue": str(value)}
    return {"stringValue": value}


def encode_attributes(attributes):
    return [{"key": key, "value": encode_value(value)} for key, value in attributes.items()]


def build_otlp_request(number, attributes, events=()):
    ids = {"traceId": f"{number:032x}", "startTimeUnixNano": "1772359200000000000"}
    root = ids | {"spanId": "a" * 16, "attributes": encode_attributes({"url.path": "/route"})}
    call = ids | {
        "spanId": "b" * 16,
        "parentSpanId": root["spanId"],
        "attributes": encode_attributes(attributes),
        "events": [{"name": name, "attributes": encode_attributes(body)} for name, body in events],
    }
    return [{"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": [root, call]}]}]}]


def build_chat(text):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]


GEN_AI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": MODEL,
    "gen_ai.usage.output_tokens": 3,
}


def build_gen_ai_content(text, output, serialize=json.dumps):
    def build_parts(content):
        return [{"type": "text", "content": content}]

    response = {"role": "assistant", "parts": build_parts(output), "finish_reason": "stop"}
    return {
        "gen_ai.system_instructions": serialize(build_parts(SYSTEM)),
        "gen_ai.input.messages": serialize([{"role": "user", "parts": build_parts(text)}]),
        "gen_ai.output.messages": serialize([response]),
    }


def build_message_events(text, output):
    choice = {"index": 0, "finish_reason": "stop", "message": {"content": output}}
    return [
        ("gen_ai.system.message", {"content": SYSTEM}),
        ("gen_ai.user.message", {"content": text}),
        ("gen_ai.choice", choice),
    ]


def build_otlp_logs(number, text, output):
    ids = {"traceId": f"{number:032x}", "spanId": "b" * 16}
    return [
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
        for name, body in build_message_events(text, output)
        for record in [ids | {"eventName": name, "body": encode_value(body)}]
    ]


def flatten_messages(key, messages, prefix=""):
    return {
        f"{key}.{index}.{prefix}{field}": value
        for index, message in enumerate(messages)
        for field, value in message.items()
    }


def build_openinference_attributes(text, output):
    response = [{"role": "assistant", "content": output}]
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": MODEL,
        "input.value": json.dumps({"messages": build_chat(text), "model": MODEL}),
        **flatten_messages("llm.input_messages", build_chat(text), "message."),
        **flatten_messages("llm.output_messages", response, "message."),
    }


def build_sdk_span(number, attributes):
    """The layout of the Python SDK's `ReadableSpan.to_json`."""
    context = {"trace_id": f"0x{number:032x}", "span_id": "0x" + "b" * 16}
    span = {"name": "chat", "context": context, "parent_id": None, "start_time": START_TIME}
    return [span | {"attributes": attributes, "events": [], "status": {"status_code": "UNSET"}}]


def build_phoenix_rows(number, text, output):
    def prefix_keys(messages):
        return [{f"message.{key}": value for key, value in m.items()} for m in messages]

    root = {
        "name": "route",
        "span_kind": "CHAIN",
        "context.trace_id": f"{number:032x}",
        "attributes.input.value": json.dumps({"ticket": text}),
        "attributes.output.value": output,
    }
    call = root | {
        "name": "ChatCompletion",
        "span_kind": "LLM",
        "parent_id": "a" * 16,
        "attributes.input.value": json.dumps({"messages": build_chat(text)}),
        "attributes.llm.input_messages": prefix_keys(build_chat(text)),
        "attributes.llm.output_messages": prefix_keys([{"role": "assistant", "content": output}]),
    }
    return [root, call]


def build_langsmith_runs(number, text, output):
    ids = {"trace_id": f"r{number}", "start_time": START_TIME, "error": None}
    root = ids | {"id": f"r{number}", "run_type": "chain", "name": "route"}
    call = ids | {"id": f"c{number}", "run_type": "llm", "parent_run_id": root["id"]}
    completion = {"choices": [{"message": {"role": "assistant", "content": output}}]}
    return [
        root | {"inputs": {"ticket": text}, "outputs": {"output": output}},
        call | {"inputs": {"messages": build_chat(text)}, "outputs": completion},
    ]


def build_langfuse_observations(number, text, output):
    root = {"id": f"s{number}", "traceId": f"t{number}", "type": "SPAN", "startTime": START_TIME}
    call = root | {"id": f"g{number}", "type": "GENERATION", "parentObservationId": root["id"]}
    response = {"role": "assistant", "content": output}
    return [
        root | {"input": {"ticket": text}, "output": output},
        call | {"input": build_chat(text), "output": response, "model": MODEL},
    ]


def build_langfuse_traces(number, text, output):
    trace = {"id": f"t{number}", "timestamp": START_TIME, "sessionId": None, "userId": f"u{number}"}
    return [trace | {"name": "route", "input": text, "output": output, "tags": ["production"]}]


BUILDERS = {
    "OTLP": lambda n, *io: build_otlp_request(n, GEN_AI | build_gen_ai_content(*io)),
    "OTLP structured": lambda n, *io: build_otlp_request(
        n, GEN_AI | build_gen_ai_content(*io, serialize=list)
    ),
    "OTLP details event": lambda n, *io: build_otlp_request(
        n, GEN_AI, [("gen_ai.client.inference.operation.details", build_gen_ai_content(*io))]
    ),
    "OTLP message events": lambda n, *io: build_otlp_request(n, GEN_AI, build_message_events(*io)),
    "OTLP logs": build_otlp_logs,
    "OTLP OpenInference": lambda n, *io: build_otlp_request(n, build_openinference_attributes(*io)),
    "SDK spans": lambda n, *io: build_sdk_span(n, GEN_AI | build_gen_ai_content(*io)),
    "OpenLLMetry": lambda n, text, output: build_sdk_span(
        n,
        flatten_messages("gen_ai.prompt", build_chat(text))
        | flatten_messages("gen_ai.completion", [{"role": "assistant", "content": output}]),
    ),
    "OpenInference columns": lambda n, *io: [build_openinference_attributes(*io)],
    "Phoenix": build_phoenix_rows,
    "LangSmith": build_langsmith_runs,
    "LangSmith roots": lambda *arguments: build_langsmith_runs(*arguments)[:1],
    "Langfuse observations": build_langfuse_observations,
    "Langfuse traces": build_langfuse_traces,
}


def build_export(name, rows):
    """Returns the records of the format `name`, in which each row's label is the logged output."""
    return [
        record
        for number, row in enumerate(rows, 1)
        for record in BUILDERS[name](number, row["text"], row["label"])
    ]
