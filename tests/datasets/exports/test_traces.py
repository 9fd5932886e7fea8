"""An export of traces gives one row for each request, and its logged output is no target."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import strop
from tests.fakes import ticket_routing, trace_exports
from tests.fakes.data_files import (
    assert_input_rejected,
    build_messages,
    evaluate_constant_output,
    record_evaluation,
    write_json_lines,
)
from tests.fakes.trace_exports import BUILDERS, build_export, build_otlp_request, build_sdk_span

ROWS = ticket_routing.generate_tickets(6)
REQUESTS = [build_messages(("system", ticket_routing.PROMPT), ("user", r["text"])) for r in ROWS]


@pytest.mark.parametrize("name", BUILDERS)
def test_logged_output_is_scored_only_when_named(name):
    path = write_json_lines(build_export(name, ROWS))
    assert_input_rejected(path, "--target logged_output")
    result = record_evaluation(path, target="logged_output")
    assert (result.requests, result.score) == (REQUESTS, pytest.approx(2 / 3))


@pytest.mark.parametrize("name", [name for name in BUILDERS if not name.startswith("OTLP")])
def test_export_round_trips_through_pandas_csv(name):
    pd.DataFrame(build_export(name, ROWS)).to_csv("spans.csv", index=False)
    result = record_evaluation("spans.csv", target="logged_output")
    assert (result.requests, result.score) == (REQUESTS, pytest.approx(2 / 3))


def test_blank_cells_and_header_variants_parse_identically():
    frame = pd.DataFrame(build_export("Phoenix", ROWS)).fillna(" ")
    frame.rename(columns=lambda name: name.replace("_", " ").title()).to_csv("spans.csv")
    assert record_evaluation("spans.csv", target="logged_output").requests == REQUESTS


@pytest.mark.parametrize(("operation", "row_count"), [("converse", 7), ("invoke_agent", 6)])
def test_operations_other_than_agent_and_tool_are_model_calls(operation, row_count):
    content = trace_exports.build_gen_ai_content("parcel red t9x", "shipping")
    spans = build_otlp_request(9, content | {"gen_ai.operation.name": operation})
    result = record_evaluation(build_export("OTLP", ROWS) + spans, target="logged_output")
    assert result.n == row_count


def test_single_otlp_document_is_read():
    resources = [request["resourceSpans"][0] for request in build_export("OTLP", ROWS)]
    Path("traces.json").write_text(json.dumps({"resourceSpans": resources}, indent=2))
    assert record_evaluation("traces.json", target="logged_output").requests == REQUESTS


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("OTLP", {"target": "gen_ai.output.messages"}),
        ("Phoenix", {"target": "attributes.llm.output_messages"}),
        ("Phoenix", {"input": "attributes.llm.input_messages", "target": "logged_output"}),
        ("LangSmith", {"target": "outputs"}),
        ("LangSmith roots", {"target": "outputs.output"}),
        ("Langfuse traces", {"target": "output", "group": "userId"}),
    ],
)
def test_format_specific_column_names_are_accepted(name, options):
    result = record_evaluation(build_export(name, ROWS), **options)
    assert (result.requests, result.score) == (REQUESTS, pytest.approx(2 / 3))


@pytest.mark.parametrize("name", ["Phoenix", "LangSmith", "Langfuse observations"])
def test_placeholder_selects_root_spans_that_have_its_field(name):
    result = record_evaluation(build_export(name, ROWS), "Route {{ticket}}", target="logged_output")
    assert result.requests == [build_messages(("user", f"Route {row['text']}")) for row in ROWS]


@pytest.mark.parametrize("name", ["SDK spans", "Langfuse traces"])
def test_added_label_column_is_target(name):
    records = [record | {"label": "billing"} for record in build_export(name, ROWS)]
    assert evaluate_constant_output(records, "billing") == (1, REQUESTS)


@pytest.mark.filterwarnings("ignore:The score is near zero")
def test_tool_loop_yields_first_call_and_isolated_later_step_is_retained():
    question = {"role": "user", "content": "Where is order 7?"}
    call = {
        "role": "assistant",
        "tool_calls.0.tool_call.id": "c1",
        "tool_calls.0.tool_call.function.name": "find_order",
        "tool_calls.0.tool_call.function.arguments": '{"id": 7}',
    }
    result = {"role": "tool", "tool_call_id": "c1", "content": "Leeds"}

    def build_span(messages, response):
        attributes = trace_exports.flatten_messages("llm.input_messages", messages, "message.")
        attributes |= trace_exports.flatten_messages("llm.output_messages", [response], "message.")
        return build_sdk_span(1, attributes)

    step = build_span([question, call, result], {"role": "assistant", "content": "In Leeds."})
    options = {"student": lambda _: "?", "target": "logged_output", "metric": "exact"}
    [row] = record_evaluation(step + build_span([question], call), **options).rows
    assert row.inputs.input == question["content"]
    assert "find_order" in row.target
    [request] = record_evaluation(step, **options).requests
    assert request[2]["tool_calls"][0]["function"]["name"] == "find_order"
    assert request[3] == result


def test_flattened_messages_are_in_numeric_order():
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"m{n}"} for n in range(13)]
    attributes = trace_exports.flatten_messages("llm.input_messages", messages, "message.")
    spans = build_sdk_span(1, dict(sorted(attributes.items())) | {"output.value": "x"})
    _, [request] = evaluate_constant_output(spans, "x", target="logged_output")
    assert request[1:] == messages


def test_spans_without_content_are_reported():
    empty_spans = build_otlp_request(99, trace_exports.GEN_AI)
    assert_input_rejected(empty_spans, "CAPTURE_MESSAGE_CONTENT")
    with pytest.warns(UserWarning, match="1 of the model calls"):
        assert record_evaluation(build_export("OTLP", ROWS) + empty_spans, target="logged_output")


def test_labelled_table_with_trace_metadata_is_unchanged():
    rows = [row | {"gen_ai.request.model": "a"} for row in ROWS]
    assert record_evaluation(rows).requests == REQUESTS


@pytest.mark.parametrize(
    "resources", [3, [3], [{"scopeSpans": [{"spans": [{"startTimeUnixNano": "soon"}]}]}]]
)
def test_malformed_otlp_is_rejected(resources):
    with pytest.raises(strop.StropError, match="not valid OTLP"):
        record_evaluation([{"resourceSpans": resources}])


def generate_labels_or_patch(messages):
    """A teacher that knows the correct label of each ticket."""
    if "answers" not in ticket_routing.find_requested_fields(messages):
        return ticket_routing.generate_role_response(messages)
    rows = re.findall(r'<row number="(\d+)">(\w+)', messages[-1]["content"])
    labels = {int(n): "shipping" if topic == "parcel" else "billing" for n, topic in rows}
    return json.dumps({"answers": [{"row": n, "label": label} for n, label in labels.items()]})


@pytest.mark.parametrize("name", ["OTLP", "Phoenix", "LangSmith", "Langfuse traces"])
def test_optimize_uses_teacher_labels_and_not_logged_errors(optimize, name):
    logged_rows = [row | {"label": "shipping"} for row in ticket_routing.generate_tickets(150)]
    result = optimize(
        data=build_export(name, logged_rows), teacher=generate_labels_or_patch, budget=300
    )
    assert result.test.after == 1 > result.test.before
    assert result.test.model_labels == result.test.n
