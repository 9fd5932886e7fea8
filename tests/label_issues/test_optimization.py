"""Label issues in `optimize`: their events, the teacher's requests and the demonstrations."""

import itertools
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import strop
from strop.search.demos import add_demos, iter_reference_demos
from strop.search.diagnosis import diagnose_prompt
from strop.search.proposers.patches import propose_patch
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_error_response
from tests.fakes.noisy_labels import (
    build_student,
    flip_labels,
    generate_predictions,
    generate_random_rows,
    get_row_numbers,
)

FLIPPED_ROWS = set(range(5, 240, 17))
CLEAN_ROWS = ticket_routing.generate_tickets()
NOISY_ROWS = flip_labels(CLEAN_ROWS, FLIPPED_ROWS)


def propose_irrelevant_edit(messages):
    return json.dumps({"edits": [{"new": "Take care."}]})


def get_cached_prefix(request):
    heading = re.search(r"^# (Changes tried so far|The prompt now)", request, re.MULTILINE)
    return request[: heading.start()]


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def test_label_issues_are_emitted_and_excluded_from_demos(optimize):
    result = optimize(
        data=NOISY_ROWS,
        val=ticket_routing.generate_tickets(30, 1),
        test=ticket_routing.generate_tickets(30, 2),
        teacher=propose_irrelevant_edit,
        allow_row_demos=True,
    )
    issues = result.events("suspect_labels")[-1]["rows"]
    expected = {number: CLEAN_ROWS[number - 1]["label"] for number in FLIPPED_ROWS}
    assert {issue["row"]: issue["proposed"] for issue in issues} == expected
    prompts = [strop.Prompt.from_json(event["prompt"]) for event in result.events("candidate")]
    demo_rows = {number for prompt in prompts for number in prompt.demo_rows}
    assert len(demo_rows) > 40
    assert not demo_rows & FLIPPED_ROWS


def test_teacher_requests_mark_only_training_label_issues(optimize):
    teacher = ticket_routing.build_patch_teacher(["Take care."], [ticket_routing.RULE])
    result = optimize(data=NOISY_ROWS, teacher=teacher)
    assert ticket_routing.RULE in result.candidate.text
    stored = {row["number"]: row for row in read_jsonl(result.run / "examples.jsonl")}
    assert [stored[n]["target"] for n in range(1, 241)] == [row["label"] for row in NOISY_ROWS]
    expected = {number for number in FLIPPED_ROWS if stored[number]["split"] == "train"}
    assert set(get_row_numbers(result.events("suspect_labels")[-1]["rows"])) == expected
    marked = re.findall(r"^- (.*) \[suspect label\]$", teacher.asked[0], re.MULTILINE)
    visible_texts = {
        text for n in expected if (text := NOISY_ROWS[n - 1]["text"]) in teacher.asked[0]
    }
    assert marked
    assert set(marked) == visible_texts  # the other examples are held out for a trial
    assert "This row's label is suspect." in "".join(teacher.asked)
    patch_requests = [request for request in teacher.asked if "with a patch" in request]
    for earlier, later in itertools.pairwise(patch_requests):
        assert later.startswith(get_cached_prefix(earlier))


def test_late_label_issue_is_marked_and_removed_from_demos(optimize):
    rows, prompts = generate_random_rows(200), []
    teacher = ticket_routing.build_patch_teacher(["Take care."])

    async def run_strategy(search):
        def add_demo(prompt, row_number):
            examples = [example for example in search.train if example.number == row_number]
            return add_demos(search, prompt, iter_reference_demos(search, prompt, examples))

        [traces] = await search.evaluate([search.best], search.train)
        await propose_patch(search, await diagnose_prompt(search, search.best, []))
        incumbent = add_demo(search.best, 8)
        diagnosis = await diagnose_prompt(search, incumbent, traces)
        await propose_patch(search, replace(diagnosis, prompt=search.best, errors=[], slices=[]))
        prompts.extend([incumbent, add_demo(incumbent, 41)])

    holdout = [{**row, "text": f"other {n}"} for n, row in enumerate(rows[:60])]
    optimize(
        "Sort it.",
        flip_labels(rows, {8, 41}),
        student=build_student(generate_predictions(rows) | generate_predictions(holdout, 0.5)),
        teacher=teacher,
        allow_row_demos=True,
        val=holdout[:30],
        test=holdout[30:],
        strategy=run_strategy,
        budget=900,
    )
    assert [prompt.demo_rows for prompt in prompts] == [[8], []]
    first, second = teacher.asked
    assert second.startswith(get_cached_prefix(first))
    assert "[suspect label]" not in first
    assert sorted(re.findall(r"- item (n\d+) => \w+ \[suspect label\]", second)) == ["n40", "n7"]


def test_unchecked_examples_are_excluded_from_demos(optimize, monkeypatch):
    monkeypatch.setattr("strop.search.label_issue_tracker.MAX_CHECKED_EXAMPLES", 60)
    rows = ticket_routing.generate_tickets(600)
    result = optimize(data=rows, teacher=propose_irrelevant_edit, allow_row_demos=True)
    stored = read_jsonl(result.run / "examples.jsonl")
    checked = [row["number"] for row in stored if row["split"] == "train"][:60]
    event = next(e for e in result.events("candidate") if e.get("reason") == "A few rows.")
    assert set(strop.Prompt.from_json(event["prompt"]).demo_rows) < set(checked)


def test_resumed_run_emits_same_label_issues(server):
    def read_label_issue_events(run):
        return [e for e in read_jsonl(Path(run, "events.jsonl")) if e["kind"] == "suspect_labels"]

    options = server.options | {"no_cache": True, "budget": 250}
    strop.optimize(ticket_routing.PROMPT, NOISY_ROWS, out="complete", **options)
    max_requests = len(server.requests) * 3 // 2
    server.intercept = lambda body: (
        build_error_response(401) if len(server.requests) > max_requests else None
    )
    with pytest.raises(strop.StropError):
        strop.optimize(ticket_routing.PROMPT, NOISY_ROWS, out="interrupted", **options)
    server.intercept = lambda body: None
    strop.resume("interrupted")
    assert read_label_issue_events("interrupted") == read_label_issue_events("complete") != []
