"""Properties of the template parser."""

from hypothesis import example, given, settings

from strop.candidates.layouts import LAYOUTS
from strop.candidates.parse import parse_prompt
from tests.fakes.text_strategies import texts
from tests.fakes.ticket_routing import join_messages

property_settings = settings(max_examples=100)


def test_template_evaluates_no_expression_or_data():
    prompt = parse_prompt('{{7*7}} {% if x %} {"a": {b}} {text.upper} {text} {{ text }}', ["text"])
    [message] = prompt.messages(text="{{text}}{text}\\1")
    assert (
        message["content"]
        == '{{7*7}} {% if x %} {"a": {b}} {text.upper} {{text}}{text}\\1 {{text}}{text}\\1'
    )


def test_column_name_with_spaces_is_accepted_as_keyword():
    prompt = parse_prompt("Sell {{Product name}}", ["Product name"])
    assert prompt.messages(product_name="pans") == [{"role": "user", "content": "Sell pans"}]


def check_template(text):
    text = f"x{text} {{{{text}}}}"
    prompt = parse_prompt(text, ["text"])
    assert prompt.text.replace("{{text}}", "{text}") == text.replace("{{text}}", "{text}")
    values = {name: f"<<{n}>>" for n, name in enumerate(prompt.inputs)}
    filled = join_messages(prompt.messages(values))
    assert values["text"] in filled
    for variant in map(prompt.apply_layout, LAYOUTS):
        moved = join_messages(variant.messages(values))
        assert all(moved.count(value) == filled.count(value) for value in values.values())


@property_settings
@given(texts)
@example("{{\x0cname}}")
def test_template_parser_preserves_text_and_placeholders(text):
    check_template(text)
