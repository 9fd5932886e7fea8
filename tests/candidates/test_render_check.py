"""The time and memory limits on rendering a template."""

import json

import pytest

import strop
from strop.base import limits
from strop.candidates.parse import parse_prompt
from strop.candidates.parts import Demo
from tests.fakes.prompt_files import ROWS, write_prompt_file

NESTED_LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RENDER_SECONDS", 0.2)


@pytest.mark.usefixtures("short_timeout")
@pytest.mark.parametrize("template", [NESTED_LOOP, "{{ 9 ** (9 ** 9) }}"])
def test_render_timeout_raises_before_any_request(template, server):
    with pytest.raises(strop.StropError, match="without end"):
        strop.evaluate(write_prompt_file("p.j2", template), ROWS[:2], **server.options)
    assert server.requests == []


@pytest.mark.usefixtures("short_timeout")
def test_report_applies_render_timeout_to_stored_template(optimize):
    run = optimize(budget=150).run
    loop = NESTED_LOOP + "{{text}}"
    looping = parse_prompt(loop, ["text"], syntax="jinja").replace_demos(
        [Demo((("text", "a"),), "b")]
    )

    def replace_prompt(value):
        return looping.to_json() if "sections" in value and "demos" in value else value

    lines = (run / "events.jsonl").read_text().splitlines()
    events = (json.loads(line, object_hook=replace_prompt) for line in lines)
    (run / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    with pytest.raises(strop.StropError, match="may loop without end"):
        strop.write_report(run)
