"""Each format round-trips: the application renders exactly the prompt that was scored."""

import json
import random
from pathlib import Path

import pytest

import strop
from strop.candidates.edits import Edit
from strop.candidates.export import export_prompt
from strop.candidates.guards.checks import Guards
from strop.candidates.parts import Demo
from strop.prompt_files.prompt_file import PromptFile
from tests.fakes import ticket_routing
from tests.fakes.prompt_files import (
    FILES,
    ROWS,
    SUBSTITUTION_FILES,
    capture_requests,
    load_file_prompt,
    write_case,
)

ROW = {**ROWS[0], "text": 'invoice {{region}} {% x %} {a} $b "c"\nuser'}

EDIT_FRAGMENTS = [
    *"\"'\\{}$%#:-|>\n\t é账😀",
    *(
        '"' * 3,
        "'" * 3,
        "\n\n",
        "  ",
        "no",
        "Be exact.",
        "user:",
        "\x1b",
        "\\n",
        "10% off",
        "%s",
        "%%",
    ),
    *("{{", "}}", "{%", "{#", '{"a": {"b": 1}}', "{text}", "{{ text }}", "$$", "$text", "[text]"),
]

FUZZ_EDIT_COUNT = 40
MESSAGE_LIST_CASES = (
    "a YAML list",
    "YAML that folds",
    "GitHub's",
    "prompty with no logic",
    "a JSON list",
)


def encode_for_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def mix_line_endings(text):
    return text.replace("\n", "\r\n", 2)


@pytest.mark.parametrize("case", FILES | SUBSTITUTION_FILES)
def test_requests_match_reference_renderer(case):
    location, _, render = write_case(case)
    assert capture_requests(location, [ROW, ROWS[1]]) == [render(ROW), render(ROWS[1])]


@pytest.fixture(scope="module")
def load_case():
    """Writes a case's file. Its prompt is parsed once per module, which may start a subprocess."""
    prompts = {}

    def load_encoded_case(case, encode=str):
        location, path, render = write_case(case, encode)
        if case not in prompts:
            prompts[case] = load_file_prompt(location)[1]
        return PromptFile.read_file(location), prompts[case], path, render

    return load_encoded_case


@pytest.mark.parametrize("case", FILES | SUBSTITUTION_FILES)
def test_unedited_prompt_round_trips_with_any_line_endings(case, load_case):
    for encode in (encode_for_windows, mix_line_endings, str):
        file, prompt, path, render = load_case(case, encode)
        assert prompt.messages(ROW) == render(ROW)
        assert file.render_content(prompt).encode() == path.read_bytes()


@pytest.mark.parametrize("case", FILES | SUBSTITUTION_FILES)
def test_random_edit_round_trips_or_is_rejected(case, load_case):
    file, original, path, render = load_case(case, encode_for_windows)
    guards, accepted_count = Guards(original, ROWS, [], 2, file.find_rejection_reason), 0
    section = next(s for s in original.sections if ticket_routing.PROMPT in s.body)
    rng = random.Random(case)
    for _ in range(FUZZ_EDIT_COUNT):
        new = "".join(rng.choices(EDIT_FRAGMENTS, k=rng.randint(0, 3)))
        # A substring at random offsets may split an escape or a placeholder.
        start = rng.randrange(len(section.body))
        old = rng.choice(["", "the ticket", section.body[start : start + rng.randint(1, 25)]])
        prompt = Edit(section.name, new, old).apply_edit(original) or original
        if rng.random() < 0.5 and file.source.supports_turns and prompt.supports_demos:
            prompt = prompt.replace_demos([Demo((("text", f"a{new}"),), "no")])
        if guards.find_rejection_reason(prompt, original):
            continue
        accepted_count += 1
        content = file.render_content(prompt)
        path.write_bytes(content.encode())
        assert render(ROW) == prompt.messages(ROW), (old, new)
        assert "\n" not in content.replace("\r\n", "") or "\n" not in file.content
        assert all(c in content for c in ("# policy", "# input", "# live") if c in file.content)
    assert accepted_count > 0.4 * FUZZ_EDIT_COUNT


@pytest.mark.parametrize("case", FILES)
def test_edit_changes_only_edited_words_and_matches_export(case, load_case):
    file, original, path, render = load_case(case)
    old, new = "to billing or", f"({ticket_routing.RULE}) to billing or"
    section = next(section for section in original.sections if old in section.body)
    prompt = Edit(section.name, new, old).apply_edit(original)
    content = file.render_content(prompt)
    assert content == new.join(file.content.rsplit(old, 1))
    path.write_bytes(content.encode())
    exported = json.dumps(export_prompt(prompt, "openai/x", file.source.params))
    Path("exported.json").write_text(exported)
    assert strop.load_prompt("exported.json").messages(ROWS[0]) == render(ROWS[0])
    assert "a secret test" not in exported + json.dumps(prompt.to_json())


# The excluded cases have inputs outside the last turn.
@pytest.mark.parametrize("case", [c for c in FILES if c not in ("prompty", "promptfoo's list")])
def test_only_message_lists_store_demos(case, load_case):
    file, original, path, render = load_case(case)
    prompt = original.replace_demos(
        [Demo(tuple((name, "a") for name in original.inputs), "billing")]
    )
    content = file.render_content(prompt)
    assert file.source.supports_turns == (content is not None) == (case in MESSAGE_LIST_CASES)
    if content:
        path.write_bytes(content.encode())
        assert render(ROW) == prompt.messages(ROW)
        assert all(line in content for line in file.content.splitlines() if line.startswith("#"))


def test_task_file_accepts_prompt_file_with_key(tickets):
    name, _, _ = write_case("TOML")
    Path("task.toml").write_text(f'data = "tickets.csv"\nprompt_file = "{name}"')
    assert strop.evaluate("task.toml", student=ticket_routing.route_ticket).score == pytest.approx(
        2 / 3
    )
    assert PromptFile.read_file(name).key == "route.text"
