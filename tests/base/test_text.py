"""Text from data and models is sanitized at input, and escaped at output."""

import json
from pathlib import Path

import pytest

from strop.base.json_extraction import find_first_json_object
from tests.fakes import ticket_routing
from tests.fakes.data_files import evaluate_scripted_outputs


def test_control_characters_are_escaped_in_report_and_summary(optimize):
    control_text = "\x1b[2J\u202eevil\x9b"
    rows = [
        {**row, "text": f"{control_text} {row['text']}", "region": control_text}
        for row in ticket_routing.generate_tickets(90)
    ]
    result = optimize(
        data=rows,
        teacher=ticket_routing.build_rule_teacher(f"{ticket_routing.RULE} {control_text}"),
    )
    assert control_text in result.prompt.text
    for name in ("summary.md", "report.html"):
        text = (result.run / name).read_text("utf-8")
        assert ("evil" in text, {"\x1b", "\u202e", "\x9b"} & set(text)) == (True, set())
    embedded_json = text.partition('id="row-data">')[2].partition("</script>")[0]
    assert "\u202e" not in str(json.loads(embedded_json)["rows"][0]["input"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", r'{"text": "a\ud83d\ud83d\ude00", "label": "x"}'),
        ("a.csv", 'text,label\n"{""text"": ""a\\ud83d\\ud83d\\ude00""}",x\n'),
        ("a.csv", "text,label\n{'text': 'a\\ud83d\\U0001f600'},x\n"),
    ],
    ids=["JSON Lines", "JSON cell", "Python literal"],
)
def test_unpaired_surrogate_in_data_is_replaced(name, content):
    Path(name).write_text(content)
    placeholder = "{{text.text}}" if name == "a.csv" else "{{text}}"
    assert evaluate_scripted_outputs(name, ["x"], placeholder) == (1, ["a?\U0001f600"])


def test_unpaired_surrogate_in_extracted_json_is_replaced():
    output = r'Sure: {"\udc00": ["\uD83D", "\ud83d\ude00", "\\ud800"]}'
    assert find_first_json_object(output) == {"?": ["?", "\U0001f600", "\\ud800"]}
