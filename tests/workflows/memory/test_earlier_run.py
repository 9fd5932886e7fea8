"""`--from` continues an earlier run, whether or not it was applied."""

import json
from pathlib import Path

import pytest

import strop
from strop.storage.run_directory import RunDirectory
from tests.crash_recovery import use_project
from tests.fakes import ticket_routing
from tests.fakes.ticket_routing import PROMPT, RULE, build_patch_teacher, generate_tickets

STORED_RUNS = Path(__file__).parents[2] / "stored"
NOTE, USELESS_EDIT, SECOND_RULE = "Keep rules short.", "Be brave.", "Invoices are billing too."


def route_ticket(messages):
    """Needs a second rule for overdue invoices, which only later data has."""
    ticket = ticket_routing.find_ticket(messages)
    if "overdue" in ticket and SECOND_RULE not in ticket_routing.join_messages(messages):
        return "shipping"
    return ticket_routing.route_ticket(messages)


def generate_later_tickets():
    rows = generate_tickets(seed=1)
    return [row | {"text": row["text"].replace("invoice", "invoice overdue")} for row in rows]


@pytest.fixture
def first_run(optimize):
    Path("prompt.md").write_text(PROMPT + "\n")
    teacher = build_patch_teacher([USELESS_EDIT], [RULE])
    result = optimize(Path("prompt.md"), teacher=teacher, budget=300, out="first", note=NOTE)
    assert result.shipped == "candidate"
    return result


def continue_run(optimize, prompt=None, data=None, rule=SECOND_RULE, **options):
    teacher = build_patch_teacher([rule])
    options = {"from": "first", "student": route_ticket, "budget": 200} | options
    return optimize(prompt, data, teacher=teacher, **options), "\n".join(teacher.asked)


@pytest.mark.parametrize("is_applied", [False, True])
@pytest.mark.parametrize("prompt", [None, Path("prompt.md")])
def test_shipped_prompt_is_baseline_and_apply_writes_both_edits(
    optimize, first_run, is_applied, prompt
):
    if is_applied:
        strop.apply("first")
    result, requests = continue_run(optimize, prompt, generate_later_tickets())
    assert result.original.id == first_run.prompt.id
    assert NOTE in requests
    assert USELESS_EDIT in requests
    assert strop.apply(result.run).changed
    assert all(text in Path("prompt.md").read_text() for text in (PROMPT, RULE, SECOND_RULE))


def test_run_without_gain_applies_unapplied_baseline_and_propagates_history(optimize, first_run):
    second, _ = continue_run(optimize, data=generate_later_tickets(), rule="Be kind.", out="second")
    assert second.shipped == "original"
    third, requests = continue_run(
        optimize, Path("prompt.md"), generate_later_tickets(), **{"from": "second"}
    )
    assert third.original.id == first_run.prompt.id
    assert all(text in requests for text in (NOTE, USELESS_EDIT, "Be kind."))
    assert RULE in Path("second/prompt.patch").read_text()
    assert strop.apply("second").changed
    assert RULE in Path("prompt.md").read_text()


def test_edited_prompt_file_is_never_overwritten_by_earlier_prompt(optimize, first_run):
    Path("prompt.md").write_text(edited := f"{PROMPT} Reply with one word.")
    result, _ = continue_run(optimize, Path("prompt.md"))
    assert edited in result.original.text
    assert RULE not in result.original.text
    result, _ = continue_run(optimize)
    assert result.original.id == first_run.prompt.id
    assert any("has changed" in event["text"] for event in result.events("warning"))
    assert not (result.run / "prompt.patch").exists()


@pytest.mark.parametrize("has_test_file", [False, True])
def test_untrusted_run_is_accepted_and_its_test_examples_are_not_sent_to_teacher(
    optimize, tmp_path, monkeypatch, has_test_file
):
    rows = generate_tickets()
    with use_project(tmp_path / "elsewhere"):
        earlier = optimize(data=rows[60:], test=rows[:60], budget=400, out=tmp_path / "first")
    manifest = json.loads(Path("first/run.json").read_text())
    manifest["options"] |= {"metric": "absent.py:score", "student_key_env": "OTHER_KEY"}
    Path("first/run.json").write_text(json.dumps(manifest))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other-state"))
    later_rows = [row for row in generate_later_tickets() if "overdue" in row["text"]]
    options = {"test": later_rows[:20]} if has_test_file else {}
    result, requests = continue_run(optimize, data=rows + later_rows[20:], **options)
    assert result.original.id == earlier.prompt.id
    assert any(row["text"] in requests for row in rows[60:])
    assert not any(row["text"] in requests for row in rows[:60])
    test_texts = {example.text for example in RunDirectory(result.run).read_splits().test}
    assert test_texts.isdisjoint(e.text for e in RunDirectory("first").read_splits().train)


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-store-3"])
def test_released_run_is_accepted_as_flag_and_in_task_file(cli, tickets, name):
    arguments = ("--student", "openai/gpt-6-luna", "--dry-run", "--json")
    plan = cli("optimize", tickets, "--from", STORED_RUNS / name, *arguments).json
    Path("task.toml").write_text(f"data = '{tickets}'\nfrom = '{STORED_RUNS / name}'")
    assert cli("optimize", "task.toml", *arguments).json == plan
    assert plan["inputs"] == ["text"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent", "not a run directory"), (STORED_RUNS / "unfinished/format-2", "has not finished")],
)
def test_unusable_run_is_rejected(optimize, path, message):
    with pytest.raises(strop.StropError, match=message):
        optimize(from_run=path)
