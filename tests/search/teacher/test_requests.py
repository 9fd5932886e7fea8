"""Rendering of requests, and parsing of responses."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from strop.search.teacher.requests import FieldsRequest
from tests.fakes.text_strategies import TOKENS, texts

property_settings = settings(max_examples=100)


def check_response(text):
    fields = {"reason": "", "instruction": "rule"}
    answer = FieldsRequest("repair", fields, {}, optional_fields=("reason",)).parse_response(text)
    assert answer is None or answer["instruction"].encode()


@property_settings
@given(
    st.lists(
        st.sampled_from([*TOKENS, '"instruction"', "Instruction:", '"\\ud800"', "[", "null"])
    ).map("".join)
)
def test_response_parser_accepts_arbitrary_text(text):
    check_response(text)


@property_settings
@given(texts, st.sampled_from(["{}", "Sure!\n```json\n{}\n```", "{} Hope that helps."]))
def test_response_parser_preserves_text(text, wrapping):
    rule = f"Use {{{{text}}}} {text}".strip()
    question = FieldsRequest("repair", {"instruction": "rule"}, {})
    assert question.parse_response(wrapping.format(json.dumps({"Instruction": rule}))) == {
        "instruction": rule
    }


def test_response_parser_falls_back_to_labelled_lines():
    question = FieldsRequest("repair", {"reason": "why", "instruction": "rule"}, {})
    assert question.parse_response("**Reason:** too long\n- Instruction: Be brief.") == {
        "reason": "too long",
        "instruction": "Be brief.",
    }
    assert question.parse_response('{"reason": "why", "instruction": "rule"}') is None
