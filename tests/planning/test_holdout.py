"""Test rows stay held out across edits of the data, reruns and comparisons."""

import json
import random
import shutil
from pathlib import Path

import pytest
import yaml

import strop
from strop.base.events import EventEmitter
from strop.candidates.parts import Demo
from strop.storage.holdout_ledger import read_ledger
from strop.storage.run_directory import RunDirectory
from strop.tasks.options_loader import load_options
from strop.workflows.optimize import load_split_task
from tests.fakes import ticket_routing

MODELS = {"student": ticket_routing.route_ticket, "teacher": ticket_routing.teacher}
STORED_RUNS = Path(__file__).parents[1] / "stored"
VOCABULARY = [f"word{first}{second}" for first in "abcdefghijklmnop" for second in "abcdefghijklm"]


def create_long_rows(count, seed=0):
    rng = random.Random(seed)
    return [
        row | {"text": f"{' '.join(rng.sample(VOCABULARY, 20))}, {row['text']}"}
        for row in ticket_routing.generate_tickets(count)
    ]


def map_values_to_splits(splits, column="text"):
    return {e.row[column]: name for name, examples in vars(splits).items() for e in examples}


def load_task(rows, prompt=ticket_routing.PROMPT, **options):
    options = {"prompt": prompt, "data": rows, "input": ["text"], **MODELS, **options}
    return load_split_task(load_options(options), EventEmitter())


def get_assignments(rows, prompt=ticket_routing.PROMPT, column="text", **options):
    """Return the pool of each row that a new run would use."""
    task = load_task(rows, prompt, **options)
    return map_values_to_splits(task.splits, column) | {
        e.row[column]: "val" for e in task.surplus_val
    }


def select_texts(assignments, *split_names):
    return {text for text, name in assignments.items() if name in split_names}


async def add_rule(search):
    changed = search.best.rewrite("instructions", f"{ticket_routing.PROMPT} {ticket_routing.RULE}")
    await search.gate([search.propose(changed, "rule", [search.best])])


async def return_original_prompt(search):
    """A strategy that proposes no candidate."""


def run_optimize(rows, strategy=return_original_prompt, prompt=ticket_routing.PROMPT, **options):
    options = {"input": ["text"], "out": f"run-{len(list(Path().glob('run-*')))}", **options}
    result = strop.optimize(prompt, rows, strategy=strategy, **MODELS, **options)
    return result, map_values_to_splits(RunDirectory(options["out"]).read_splits())


def count_earlier_uses(rows):
    return strop.plan(ticket_routing.PROMPT, rows, input=["text"], **MODELS).earlier_test_uses


@pytest.mark.parametrize(
    ("edit_rows", "options"),
    [
        (lambda rows: rows[1:300], {}),
        (lambda rows: rows, {}),
        (lambda rows: rows[:300][::-1], {}),
        (lambda rows: [row | {"label": "billing"} for row in rows[:9]] + rows[9:300], {}),
        (lambda rows: rows[:300], {"seed": 7}),
        (lambda rows: rows[:300], {"budget": 200}),
        (lambda rows: rows[:300], {"budget": 5000}),
    ],
    ids=["delete", "append", "reorder", "relabel", "seed", "small_budget", "large_budget"],
)
def test_example_retains_split_without_ledger(edit_rows, options):
    rows = create_long_rows(360)
    original_splits, updated_splits = (
        get_assignments(rows[:300]),
        get_assignments(edit_rows(rows), **options),
    )
    common = original_splits.keys() & updated_splits.keys()
    assert len(common) > 140
    assert {text: original_splits[text] for text in common} == {
        text: updated_splits[text] for text in common
    }


def test_excess_validation_examples_are_used_for_training_and_retain_pool():
    rows = create_long_rows(300)
    pools = get_assignments(rows)
    _, assignments = run_optimize(rows, budget=200)
    assert len(select_texts(assignments, "val")) == 15
    assert select_texts(assignments, "train", "val") == select_texts(pools, "train", "val")
    assert get_assignments(rows) == pools


@pytest.mark.parametrize(("file_size", "expected_size"), [(40, 40), (100, 30)])
def test_large_validation_file_is_partly_used_for_training(file_size, expected_size):
    rows = create_long_rows(100 + file_size)
    splits = load_task(rows[:50], test=rows[50:100], val=rows[100:], budget=400).splits
    assert (len(splits.val), len(splits.train)) == (expected_size, 50 + file_size - expected_size)


def test_split_ignores_case_and_whitespace():
    rows = create_long_rows(100)
    reformatted = [row | {"text": row["text"].upper().replace(" ", "  ")} for row in rows]
    updated_splits = get_assignments(reformatted)
    assert {
        " ".join(t.lower().split()): name for t, name in updated_splits.items()
    } == get_assignments(rows)


def test_group_preserves_split_when_all_examples_are_replaced():
    rows = [row | {"customer": f"c{n % 60}"} for n, row in enumerate(create_long_rows(240))]
    options = {"group": "customer", "column": "customer"}
    assert get_assignments(rows[:120], **options) == get_assignments(rows[120:], **options)


@pytest.mark.parametrize("row_count", [12, 13, 20, 30])
def test_small_dataset_fills_every_split(row_count):
    for seed in range(3):
        assignments = get_assignments(create_long_rows(row_count, seed))
        assert len(assignments) == row_count
        assert len(select_texts(assignments, "test")) >= min(10, round(0.4 * row_count))
        assert min(len(select_texts(assignments, name)) for name in ("train", "val")) >= 3


def test_small_dataset_preserves_splits_as_it_grows():
    rows = create_long_rows(60, seed=1)
    _, original_splits = run_optimize(rows[:12])
    for row_count in (13, 20, 60):
        assert original_splits.items() <= get_assignments(rows[:row_count]).items()


def test_plan_revision_does_not_train_on_test_pool():
    rows = create_long_rows(300)
    test_pool = select_texts(get_assignments(rows), "test")

    async def call_student_three_times(row, run):
        return [await run.call("route", attempt=attempt) for attempt in range(3)][-1]

    prompt = {"route": ticket_routing.PROMPT + "\n{{attempt}} {{text}}"}
    _, assignments = run_optimize(rows, prompt=prompt, program=call_student_three_times, budget=600)
    assert select_texts(assignments, "test") < test_pool
    assert len(select_texts(assignments, "test")) == 40
    assert not select_texts(assignments, "train", "val") & test_pool


def test_edited_training_example_does_not_become_test_example():
    rows = create_long_rows(150)
    _, original_splits = run_optimize(rows)
    updated_splits = get_assignments([row | {"text": f"Hello! {row['text']}"} for row in rows])
    seen = {f"Hello! {text}" for text in select_texts(original_splits, "train", "val")}
    assert select_texts(updated_splits, "test")
    assert not select_texts(updated_splits, "test") & seen


def test_added_input_column_preserves_splits_and_use_count():
    rows = [row | {"notes": " ".join(VOCABULARY[:40])} for row in create_long_rows(150)]
    _, original_splits = run_optimize(rows, add_rule)
    options = {"input": ["notes", "text"], "target": "label"}
    assert get_assignments(rows, **options) == original_splits
    assert strop.plan(ticket_routing.PROMPT, rows, **options, **MODELS).earlier_test_uses == 1


def test_test_example_merged_with_training_example_is_not_used():
    rows = create_long_rows(150)
    _, original_splits = run_optimize(rows)
    trained, tested = (
        min(select_texts(original_splits, "train")),
        min(select_texts(original_splits, "test")),
    )
    rows = [row | {"customer": "a" if row["text"] in (trained, tested) else ""} for row in rows]
    del original_splits[tested]
    assert get_assignments(rows, group="customer") == original_splits


def test_test_file_cannot_reuse_training_examples():
    rows = create_long_rows(200)
    _, original_splits = run_optimize(rows[:100])
    updated_splits = get_assignments(rows[100:], test=rows[:100])
    assert select_texts(updated_splits, "test") == select_texts(original_splits, "test")
    seen_rows = [row for row in rows if original_splits.get(row["text"]) == "train"]
    with pytest.raises(strop.StropError, match="No row of --test is held out"):
        get_assignments(rows[100:], test=seen_rows)


def test_training_examples_of_run_with_test_file_are_excluded_from_later_tests():
    rows = create_long_rows(150)
    _, original_splits = run_optimize(rows[:100], test=rows[100:])
    assert select_texts(get_assignments(rows), "test") == select_texts(original_splits, "test")
    with pytest.raises(strop.StropError, match="No row can be a test row"):
        get_assignments(rows[:100])


def test_run_that_fails_before_scoring_commits_no_split_assignments():
    def raise_access_error(messages):
        raise strop.StropError("no access")

    rows = create_long_rows(100)
    original_splits = get_assignments(rows)
    with pytest.raises(strop.StropError):
        strop.optimize(
            ticket_routing.PROMPT,
            rows[:80],
            test=rows[80:],
            student=raise_access_error,
            teacher=ticket_routing.teacher,
        )
    assert get_assignments(rows) == original_splits


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_run_of_earlier_release_determines_splits(name):
    run = RunDirectory(shutil.copytree(STORED_RUNS / name, Path("strop-runs", name)))
    rows = [dict(e.row) for examples in vars(run.read_splits()).values() for e in examples]
    assert get_assignments(rows, budget=5000) == map_values_to_splits(run.read_splits())
    assert count_earlier_uses(rows) == 1


def test_examples_quoted_in_prompt_are_not_test_examples():
    rows = create_long_rows(100)
    original_splits = get_assignments(rows)
    quoted = sorted(select_texts(original_splits, "test"))[:8]
    prompt = "\n".join(
        [ticket_routing.PROMPT, *(f'- "{text.title()}" is billing' for text in quoted)]
    )
    assert select_texts(get_assignments(rows, prompt), "test") == select_texts(
        original_splits, "test"
    ) - set(quoted)


def test_reruns_on_edited_data_count_earlier_uses():
    rows = create_long_rows(160)
    first, _ = run_optimize(rows[:120], add_rule)
    second, _ = run_optimize(rows[10:], add_rule, seed=3)
    assert (first.test.seen_before, second.test.seen_before) == (False, True)
    plan = strop.plan(ticket_routing.PROMPT, rows, input=["text"], **MODELS)
    assert (plan.earlier_test_uses, plan.alpha) == (2, pytest.approx(0.015))
    assert count_earlier_uses(create_long_rows(120, seed=9)) == 0
    shutil.rmtree(".strop")
    fresh_plan = strop.plan(ticket_routing.PROMPT, rows, input=["text"], **MODELS)
    assert fresh_plan.detectable_gain < plan.detectable_gain


def test_plan_and_unchanged_candidate_do_not_increment_use_count():
    rows = create_long_rows(60)
    assert count_earlier_uses(rows) == 0
    assert not Path(".strop").exists()
    run_optimize(rows)
    assert count_earlier_uses(rows) == 0


def test_resumed_test_counts_once():
    def interrupt_at_result(event):
        if event["kind"] == "traces":
            raise strop.StropError("interrupted")

    rows = create_long_rows(60)
    with pytest.raises(strop.StropError, match="interrupted"):
        run_optimize(rows, add_rule, on_event=interrupt_at_result)
    Path("run-0").rename("renamed")
    assert not strop.resume("renamed", strategy=add_rule, **MODELS).test.seen_before
    assert count_earlier_uses(rows) == 1


def test_ledger_is_ignored_at_repository_root_and_contains_no_text(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "service").mkdir()
    monkeypatch.chdir("service")
    run_optimize(create_long_rows(30), add_rule)
    assert (tmp_path / ".strop/.gitignore").read_text() == "*\n"
    assert len(read_ledger().pools) == 30
    stored = (tmp_path / ".strop/holdout.json").read_text()
    assert not any(word in stored for word in ("word", "voucher", "billing"))


def test_corrupt_ledger_is_rejected():
    Path(".strop").mkdir()
    Path(".strop/holdout.json").write_text("{")
    with pytest.raises(strop.StropError, match=r"holdout\.json is damaged"):
        count_earlier_uses(create_long_rows(30))


def test_compare_excludes_demonstrations():
    rows = create_long_rows(60)
    demonstrations = [row["text"] for row in rows if "voucher" in row["text"]][:10]
    memorized = "\n".join([ticket_routing.PROMPT, *(f"{text}: billing" for text in demonstrations)])

    def recall_demonstrations(messages):
        is_repeated = (
            ticket_routing.join_messages(messages).count(ticket_routing.find_ticket(messages)) > 1
        )
        return "billing" if is_repeated else ticket_routing.route_ticket(messages)

    result = strop.compare(ticket_routing.PROMPT, memorized, rows, student=recall_demonstrations)
    assert (result.verdict, result.test.n, result.test.fixed) == ("unproven", 50, 0)


def test_compare_excludes_examples_that_prompt_was_optimized_on():
    rows = create_long_rows(60)
    _, assignments = run_optimize(rows, add_rule)
    edited = f"Be brief. {ticket_routing.PROMPT}\n{ticket_routing.RULE}"
    result = strop.compare(ticket_routing.PROMPT, edited, rows, student=ticket_routing.route_ticket)
    assert result.test.n == len(select_texts(assignments, "test"))
    assert count_earlier_uses(rows) == 2
    unrelated = strop.compare(
        ticket_routing.PROMPT, "Route the ticket.", rows, student=ticket_routing.route_ticket
    )
    assert unrelated.test.n == 60


@pytest.mark.parametrize("file_name", ["prompt.json", "prompt.yaml"])
def test_applied_demonstrations_are_not_test_examples_without_ledger(file_name):
    demonstrated = []

    async def add_demonstrations(search):
        demonstrated.extend(search.train[:4])
        changed = search.best.rewrite(
            "instructions", f"{ticket_routing.PROMPT} {ticket_routing.RULE}"
        )
        demos = [Demo((("text", e.text),), e.target, row=e.number) for e in demonstrated]
        changed = changed.replace_demos(demos)
        await search.gate([search.propose(changed, "demonstrations", [search.best])])

    messages = [
        {"role": "system", "content": ticket_routing.PROMPT},
        {"role": "user", "content": "{text}"},
    ]
    serialize = json.dumps if file_name.endswith(".json") else yaml.safe_dump
    Path(file_name).write_text(serialize(messages))
    rows = [row | {"text": f'{{"é\\\n{row["text"]}'} for row in create_long_rows(90)]
    options = {"prompt": None, "prompt_file": file_name, "template": "format"}
    result, _ = run_optimize(rows, add_demonstrations, allow_row_demos=True, **options)
    assert strop.apply(result.run).changed
    shutil.rmtree(".strop")
    assignments = get_assignments(create_long_rows(30, seed=1), test=rows, **options)
    assert select_texts(assignments, "test") == {r["text"] for r in rows} - {
        e.text for e in demonstrated
    }
