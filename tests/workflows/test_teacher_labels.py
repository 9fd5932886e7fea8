"""`optimize` on data in which only some rows have labels, or none."""

import re

import pytest

import strop
from strop.storage.run_directory import RunDirectory
from tests.fakes.http_server import build_completion, build_error_response
from tests.fakes.labeling import LabelingTeacher, find_exemplars, find_rows, hide_labels
from tests.fakes.ticket_routing import PROMPT, RULE, generate_tickets, route_ticket, teacher

TICKETS = generate_tickets(516)
MODELS = {"student": route_ticket, "teacher": teacher}


@pytest.mark.parametrize(("labeled_count", "human_test_count"), [(0, 0), (16, 0), (30, 14)])
def test_human_labelled_exemplars_and_test_examples_are_disjoint(
    optimize, labeled_count, human_test_count
):
    labeler = LabelingTeacher()
    result = optimize(data=hide_labels(TICKETS, labeled_count), teacher=labeler, budget=200)
    splits, requests = RunDirectory(result.run).read_splits(), labeler.list_requests("conventions")
    assert (result.verdict, RULE in result.prompt.text) == ("improved", True)
    assert [e.has_human_label for e in splits.test] == [n < human_test_count for n in range(40)]
    assert result.test.model_labels == result.test.n - min(result.test.n, human_test_count)
    assert "agreement with a model" in result.next
    exemplars = {text for request in requests for text in find_exemplars(request)}
    assert exemplars == {e.text for e in splits.train if e.has_human_label}
    assert len(exemplars) == min(labeled_count, 16)
    test_texts = {example.text for example in splits.test}
    for request in labeler.requests:
        if any(text in request for text in test_texts):
            assert request in requests
            assert test_texts.issuperset(find_rows(request))
    assert len(requests) <= 8
    assert not any("label_source" in request for request in labeler.requests)


def test_test_split_uses_only_human_labels_when_sufficient():
    plan = strop.plan(PROMPT, hide_labels(TICKETS, 300), budget=2000, **MODELS)
    labeled_plan = strop.plan(PROMPT, TICKETS[:300], budget=2000, **MODELS)
    assert plan.rows["test"] == labeled_plan.rows["test"]
    assert plan.rows["train"] > labeled_plan.rows["train"]


def test_isolated_empty_targets_are_skipped():
    with pytest.warns(UserWarning, match="with an empty target"):
        plan = strop.plan(PROMPT, hide_labels(TICKETS, 500), **MODELS)
    assert plan == strop.plan(PROMPT, TICKETS[:500], **MODELS)


@pytest.mark.parametrize(
    "cells",
    [{}, {"created_at": "2027-01-01", "channel": "web", "locale": "en"}, {"logged_output": "x"}],
)
def test_target_column_is_added_to_unlabelled_log(cells):
    plan = strop.plan(PROMPT, [{"text": row["text"], **cells} for row in TICKETS], **MODELS)
    assert (plan.inputs, plan.target) == (["text"], "label")
    assert plan.rows_to_label == sum(plan.rows.values())


def test_labelled_test_file_determines_the_target_of_an_unlabelled_log():
    data = [{"text": row["text"]} for row in TICKETS[:90]]
    test = [{"text": row["text"], "expected": row["label"]} for row in TICKETS[90:120]]
    plan = strop.plan(PROMPT, data, test=test, **MODELS)
    assert (plan.target, plan.rows_to_label, plan.rows["test"]) == ("expected", 90, 30)


def test_migration_uses_baseline_model_labels():
    data = [{"text": row["text"]} for row in TICKETS]
    plan = strop.plan(PROMPT, data, current=route_ticket, **MODELS)
    assert (plan.target, plan.rows_to_label) == (None, 0)


def test_plan_includes_the_cost_of_labels_and_bounds_their_number():
    options = {"student": "openai/gpt-4.1-mini", "teacher": "openai/gpt-4.1", "budget": 200}
    tickets = generate_tickets(3000)
    plan = strop.plan(PROMPT, hide_labels(tickets, 16), **options)
    assert plan.rows_to_label == 150 - 16 + plan.rows["val"] + plan.rows["test"]
    assert plan.estimated_cost > strop.plan(PROMPT, tickets, **options).estimated_cost


@pytest.mark.parametrize(("word_count", "budget"), [(0, "$0.01"), (500, "$0.50")])
def test_suggested_cost_limit_covers_the_labels(word_count, budget):
    data = [{"text": row["text"] + " word" * word_count} for row in TICKETS]
    models = {"student": "openai/gpt-4.1-mini", "teacher": "openai/gpt-4.1"}
    with pytest.raises(strop.StropError, match="cannot work") as refusal:
        strop.plan(PROMPT, data, budget=budget, **models)
    suggestion = re.findall(r"\$\d+\.\d+", str(refusal.value))[-1]
    plan = strop.plan(PROMPT, data, budget=suggestion, **models)
    assert plan.rows_to_label > 0
    assert plan.estimated_cost <= float(suggestion[1:])


def test_unknown_metric_fails_before_labeling():
    with pytest.raises(strop.StropError, match="Unknown metric"):
        strop.plan(PROMPT, hide_labels(TICKETS, 0), metric="exakt", **MODELS)


def test_label_that_the_metric_cannot_score_skips_its_example(optimize):
    async def return_original_prompt(search):
        pass

    labeler = LabelingTeacher(lambda text, *_: "unknown" if "voucher" in text else "1")
    data = hide_labels(TICKETS[:90], 0)
    result = optimize(data=data, teacher=labeler, metric="number", strategy=return_original_prompt)
    [event] = result.events("labels")
    assert (event["labeled"], event["skipped"]) == (60, 30)


def test_human_labels_suffice_if_teacher_returns_no_labels(optimize):
    result = optimize(data=hide_labels(TICKETS[:200], 90), budget=200)
    assert result.events("labels")[0]["labeled"] == 0
    assert (result.verdict, result.test.model_labels) == ("improved", 0)


@pytest.mark.parametrize("failing_request", [4, 40])
def test_resume_repeats_no_completed_request(server, monkeypatch, failing_request):
    server.model = LabelingTeacher().generate_response
    server.generate_response = lambda body: build_completion(
        server.model(body["messages"]), usage=(400, 40)
    )
    options = {**server.options, "budget": "$0.2", "no_cache": True, "concurrency": 1}
    data = hide_labels(TICKETS[:200], 0)
    expected = strop.optimize(PROMPT, data, **options)
    request_count = len(server.answered)
    server.answered.clear()
    monkeypatch.setenv("STROP_PROJECT_DIR", "clone")
    server.intercept = lambda _: (
        build_error_response(401) if len(server.answered) >= failing_request else None
    )
    with pytest.raises(strop.StropError):
        strop.optimize(PROMPT, data, out="run", **options)
    server.intercept = lambda _: None
    result = strop.resume("run")
    assert (result.candidate.id, result.test.n) == (expected.candidate.id, expected.test.n)
    assert len(server.answered) == request_count
    assert [e["kind"] for e in RunDirectory("run").read_events()].count("labels") == 1
