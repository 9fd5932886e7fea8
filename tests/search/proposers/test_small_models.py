"""Format instructions and layouts for small models."""

import json

import pytest

from tests.fakes.hashing import hash_to_unit_interval
from tests.fakes.search import return_empty_response, route_ticket_with_rule
from tests.fakes.ticket_routing import PROMPT, build_rule_teacher, join_messages

INEFFECTIVE_TEACHER = build_rule_teacher("Hm.")


def route_ticket_if_instructions_are_last(messages):
    return route_ticket_with_rule(messages, not messages[-1]["content"].endswith("x"))


def test_short_prompt_is_repeated_after_input_unless_layout_is_fixed(optimize):
    options = {
        "student": route_ticket_if_instructions_are_last,
        "teacher": INEFFECTIVE_TEACHER,
        "no_demos": True,
    }
    assert optimize(**options).messages == [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": f"{{{{text}}}}\n\n{PROMPT}"},
    ]
    assert optimize(**options, keep_layout=True).verdict == "unproven"


LONG_PROMPT = f"{PROMPT}{' Take care.' * 150}"


def test_system_message_moves_only_for_significant_gain(optimize):
    def route_ticket_with_layout_noise(messages):
        return route_ticket_with_rule(
            messages, len(messages) == 1 and hash_to_unit_interval(messages) < 0.15
        )

    options = {"teacher": INEFFECTIVE_TEACHER, "no_demos": True}
    [moved] = optimize(
        LONG_PROMPT, student=route_ticket_if_instructions_are_last, **options
    ).messages
    assert moved["content"].startswith("{{text}}")
    runs = [
        optimize(LONG_PROMPT, student=route_ticket_with_layout_noise, seed=seed, **options)
        for seed in range(4)
    ]
    assert all(run.messages[0]["role"] == "system" for run in runs)
    assert any("no proven gain" in d["why"] for run in runs for d in run.events("decision"))


@pytest.mark.parametrize("teacher", [build_rule_teacher("Name the intent."), return_empty_response])
def test_label_list_contains_all_77_labels(optimize, teacher):
    labels = [f"card_payment_problem_of_kind_{n:02}" for n in range(77)]
    rows = [{"text": f"case {n % 77} t{n}x", "label": labels[n % 77]} for n in range(616)]
    # Explicit splits, so that every label has training rows.
    splits = {"data": rows[:385], "val": rows[385:462], "test": rows[462:]}

    def generate_student_response(messages):
        label = labels[int(messages[-1]["content"].split()[1])]
        return label if label in join_messages(messages) else "I cannot say."

    result = optimize(
        "Sort the message.", student=generate_student_response, teacher=teacher, **splits
    )
    assert [label for label in labels if label not in result.prompt.text] == []


def test_distinct_numbers_are_not_listed_as_labels(optimize):
    rows = [{"text": f"sum t{n}x", "label": n % 20} for n in range(240)]
    result = optimize(
        data=rows, student=lambda messages: "3", teacher=return_empty_response, metric="number"
    )
    assert 'Add: "Reply with the number alone."' in [
        c["change"] for c in result.events("candidate")
    ]


def test_ineffective_sentences_of_small_teacher_use_few_calls(optimize):
    sentence_calls = []

    def generate_student_response(messages):
        sentence_calls.extend([messages] * ("Hint" in join_messages(messages)))
        return route_ticket_with_rule(messages, has_rule=False)

    def generate_teacher_response_3b(messages):
        return json.dumps({"instruction": f"Hint {len(sentence_calls)}.", "reason": "why"})

    optimize(
        student=generate_student_response,
        teacher=generate_teacher_response_3b,
        no_demos=True,
        budget=1000,
    )
    assert 0 < len(sentence_calls) <= 15
