"""Decisions are saved as they are made, and later commands apply them as labels."""

from pathlib import Path

import pytest

import strop
from tests.fakes import review_runs
from tests.fakes.forced_candidate import build_fixed_strategy
from tests.fakes.review_runs import CANDIDATE, ORIGINAL, choose_output, run_optimization_with_files
from tests.fakes.ticket_routing import write_csv

pytestmark = pytest.mark.filterwarnings("ignore:The candidate no longer ships")


def run_review_actions(run, *actions):
    """Takes `actions` in order, where "yes" and "no" choose that output. Returns the inputs."""
    remaining, texts = iter(actions), []

    def select_next_action(question):
        texts.append(question.inputs.text)
        action = next(remaining, "quit")
        return choose_output(question, action) if action in ("yes", "no") else action

    strop.review(run, reviewer=select_next_action)
    return texts


def load_targets(data):
    rows = strop.evaluate(ORIGINAL, data, input=["text"], student=review_runs.classify_number).rows
    return {row.inputs.text: row.target for row in rows}


def test_decisions_relabel_rows_without_modifying_data_file(optimize):
    run, content = run_optimization_with_files(optimize).run, Path("test.csv").read_bytes()
    targets = load_targets("test.csv")
    texts = run_review_actions(run, "no", "no", "neither")
    assert load_targets("test.csv") == targets | dict.fromkeys(texts[:2], "no")
    assert Path("test.csv").read_bytes() == content
    assert run_optimization_with_files(optimize).test.model_labels == review_runs.TEST_SIZE - 2


def test_decisions_on_a_list_are_saved_in_project(optimize):
    rows = review_runs.generate_rows("candidate")
    options = {"student": review_runs.classify_number, "strategy": build_fixed_strategy(CANDIDATE)}
    run = optimize(ORIGINAL, rows[100:], test=rows[:100], input=["text"], **options).run
    text, _ = run_review_actions(run, "no")
    assert Path("strop.decisions.jsonl").exists()
    assert load_targets(rows)[text] == "no"
    assert rows == review_runs.generate_rows("candidate")


def test_later_human_edit_of_data_overrides_decision(optimize):
    text, _ = run_review_actions(run_optimization_with_files(optimize).run, "no")
    write_csv("test.csv", [{"text": text, "label": "maybe"}, {"text": "99", "label": "yes"}])
    assert load_targets("test.csv")[text] == "maybe"


def test_undo_repeats_question_and_restores_scored_verdict(optimize):
    run = run_optimization_with_files(optimize).run
    first, second, repeated, _, after_skip = run_review_actions(run, "no", "undo", "skip", "undo")
    assert first == repeated == after_skip != second
    reviewed = strop.review(run)
    assert (reviewed.review.choices, reviewed.verdict) == (0, "improved")
    assert load_targets("test.csv")[first] == "yes"


def test_decision_persists_after_crash_and_partial_write(optimize):
    run = run_optimization_with_files(optimize).run
    with pytest.raises(strop.StropError, match="got 'maybe'"):
        run_review_actions(run, "no", "maybe")
    with Path("test.csv.decisions.jsonl").open("a") as log:
        log.write('{"row": "12')
    with pytest.warns(UserWarning, match="skipped row 2"):
        run_review_actions(run, "no")
    assert strop.review(run, on_event=lambda event: None).review.choices == 2


def test_concurrent_reviewer_adds_to_decisions(optimize):
    run, remaining_counts = run_optimization_with_files(optimize).run, []

    def submit_concurrent_decisions(question):
        remaining_counts.append(question.remaining)
        if len(remaining_counts) > 1:
            return "quit"
        run_review_actions(run, "skip", "no", "no")
        return "both"

    assert strop.review(run, reviewer=submit_concurrent_decisions).review.choices == 3
    assert remaining_counts == [30, 27]


def test_label_disagreement_is_resolved_after_test_examples(optimize):
    rows = [
        {**row, "label_disagreement": "no" * (row["text"] in ("101", "103"))}
        for row in review_runs.generate_rows("candidate")
    ]
    run, kinds = run_optimization_with_files(optimize, rows=rows).run, []

    def resolve_label(question):
        kinds.append(question.kind)
        return choose_output(question, "no" if question.inputs.text == "101" else "yes")

    assert strop.review(run, reviewer=resolve_label).review.labels_settled == 2
    assert kinds[-3:] == ["test", "label", "label"]
    targets = load_targets("data.csv")
    assert (targets["101"], targets["103"]) == ("no", "yes")
