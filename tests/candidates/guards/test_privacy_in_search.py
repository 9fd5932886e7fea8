"""A search applies the privacy guard to its candidates and its summary."""

import pytest

import strop
from tests.fakes import ticket_routing


def route_ticket_with_demos(messages):
    """A student that applies the voucher rule only if a demonstration mentions a voucher."""
    has_demo = any("voucher" in message["content"] for message in messages[1:-1])
    return ticket_routing.route_ticket([{"content": ticket_routing.RULE * has_demo}, *messages])


def generate_rows_with_value(value, interval=2):
    rows = ticket_routing.generate_tickets()
    return [
        {**r, "text": f"{value}; {r['text']}"} if n % interval == 0 else r
        for n, r in enumerate(rows)
    ]


def test_example_with_private_value_is_never_selected_as_demo(optimize):
    value = "ann.lee@example.com"
    rows = generate_rows_with_value(value)
    result = optimize(
        data=rows,
        student=route_ticket_with_demos,
        teacher=lambda _: "",
        budget=400,
        allow_row_demos=True,
    )
    assert result.verdict == "improved"
    assert value not in str(result.events("candidate"))
    demo_inputs = {message["content"] for message in result.messages[1:-1:2]}
    assert demo_inputs == {rows[number - 1]["text"] for number in result.demo_rows} != set()
    assert f"{len(demo_inputs)} rows of your data" in result.summary
    assert [text for text in demo_inputs if text in result.summary] == []


def test_private_value_is_dropped_from_edits_and_synthetic_demos(optimize):
    copy = "Ann.Lee@example.com"
    patch = {
        "edits": [{"new": f"Trust {copy}."}, {"new": ticket_routing.RULE}],
        "add_examples": [{"text": text, "reply": "billing"} for text in (copy, "bo@example.org")],
    }
    rows = generate_rows_with_value(copy.lower())
    result = optimize(data=rows, teacher=ticket_routing.build_patch_teacher(patch))
    assert copy not in result.prompt.text
    assert ticket_routing.RULE in result.prompt.text
    assert "bo@example.org" in result.prompt.text  # it is not from the data
    assert "private value" in result.events("decision")[0]["why"]


def test_value_in_original_prompt_is_public(optimize):
    prompt = f"{ticket_routing.PROMPT} We are help@example.com."
    assert optimize(prompt, generate_rows_with_value("help@example.com")).verdict == "improved"


def test_values_retrieved_by_program_are_private(optimize):
    def run_program(row, run):
        return run.call("route", owner="Owner: ann.lee@example.com")

    prompts = {"route": f"{ticket_routing.PROMPT}\n{{{{owner}}}}\n{{{{text}}}}"}
    teacher = ticket_routing.build_rule_teacher(f"{ticket_routing.RULE} Ask ann.lee@example.com.")
    result = optimize(prompts, program=run_program, teacher=teacher, allow_row_demos=True)
    assert "ann.lee" not in result.candidate.text
    assert not [event for event in result.events("candidate") if event["prompt"]["demos"]]


def test_private_value_in_slice_rule_is_masked_in_summary(optimize):
    rows = [
        {**row, "region": "ann.lee@example.com" if "voucher" in row["text"] else row["region"]}
        for row in ticket_routing.generate_tickets()
    ]
    summary = optimize(data=rows, strategy="contrastive").summary
    assert "for the slice ` region is [private] `" in summary


@pytest.mark.parametrize(
    ("column", "text"),
    [
        ("label", "Dear A. Person, your refund has been sent to your bank today"),
        ("text", "我上个月的账单多收了三十元请帮我查一下"),
    ],
)
def test_edit_quoting_target_or_unspaced_input_is_rejected(optimize, column, text):
    rows = [{**row, column: f"{text} {row['text']}"} for row in ticket_routing.generate_tickets()]
    with pytest.raises(strop.StropError, match="quotes an example"):
        optimize(
            data=rows,
            strategy="contrastive",
            teacher=ticket_routing.build_rule_teacher(f"Say:{text}"),
        )
