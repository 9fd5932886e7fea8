"""A model migration, and comparisons of several students."""

import json
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response
from tests.fakes.search import (
    return_empty_response,
)
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    find_requested_fields,
    generate_tickets,
)

SECTIONS = [
    f"# Part {n}\nParagraph {n} asks for care. It says so at some length." for n in range(10)
]


SECTIONS[2:2] = [f"# Task\n{PROMPT}"]


SECTIONS[8:8] = [f"# Vouchers\n{RULE} We have always done it in this way."]


LONG_PROMPT, ROWS = "\n\n".join(SECTIONS), generate_tickets(600)


def test_migration_without_prices_reports_no_saving(optimize):
    def route_ticket_with_hidden_rule(messages):
        return ticket_routing.route_ticket([{"content": RULE}, *messages])

    result = optimize(data=ROWS, current=route_ticket_with_hidden_rule)
    assert (result.shipped, "a price is unknown" in result.next) == ("candidate", True)


@pytest.fixture
def model_options(server):
    """`big` applies the rule unprompted, and `small` needs it in the prompt."""

    def handle_request(body):
        hint = [{"content": RULE}] * (body["model"] == "big")
        is_student = not find_requested_fields(body["messages"]) and body["model"] != "teacher"
        return (
            build_completion(ticket_routing.route_ticket([*hint, *body["messages"]]))
            if is_student
            else None
        )

    server.intercept = handle_request
    prices = {"student_price": (1, 2), "current_price": (10, 20), "teacher_price": (1, 2)}
    names = {"student": "openai/small", "current": "openai/big", "teacher": "openai/teacher"}
    return {"base_url": server.url, **names, **prices}


def count_calls(server, model):
    return sum(body["model"] == model for body in server.requests)


def test_migration_compares_baseline_model_with_student(server, model_options):
    result = strop.optimize(PROMPT, ROWS, goal="cheaper", out="run", **model_options)
    assert (result.verdict, result.test.before, result.test.after) == ("cheaper", 1, 1)
    assert RULE in result.prompt.text
    assert result.test.cost.before == pytest.approx(10 * result.test.cost.after)
    used = result.usage
    assert (used.current.calls, used.student.calls) == (
        count_calls(server, "big"),
        count_calls(server, "small"),
    )
    students = [
        json.loads(Path(f"run/{n}.json").read_text())["student"] for n in ("original", "prompt")
    ]
    assert students == ["openai/big", "openai/small"]
    assert "original on openai/big" in result.summary


def test_regressing_migration_retains_baseline_model(model_options):
    options = {"teacher": return_empty_response, "no_demos": True, "on_event": lambda event: None}
    result = strop.optimize(PROMPT, ROWS, **model_options | options)
    assert (result.verdict, result.shipped) == ("worse", "original")
    assert json.loads((result.run / "prompt.json").read_text())["student"] == "openai/big"


def test_unlabelled_migration_measures_agreement_and_resumes(server, model_options):
    rows, answer = [{"text": row["text"]} for row in ROWS], server.intercept
    server.intercept = lambda body: (
        build_error_response(401) if count_calls(server, "small") > 80 else answer(body)
    )
    with pytest.raises(strop.StropError, match="API key"):
        strop.optimize(PROMPT, rows, out="run", no_cache=True, **model_options)
    server.intercept, iter_reference_demos = answer, count_calls(server, "big")
    result = strop.resume("run")
    assert (result.verdict, result.test.agreement, result.test.after) == ("cheaper", True, 1)
    assert "measures agreement with openai/big" in result.summary
    assert count_calls(server, "big") == iter_reference_demos == result.usage.current.calls


def test_cost_limit_covers_baseline_model(model_options):
    result = strop.optimize(PROMPT, ROWS, budget="$0.2", on_event=lambda e: None, **model_options)
    assert sum(use.cost for use in result.usage.values()) <= 0.2
    assert (
        result.test.n
        == json.loads((result.run / "run.json").read_text())["legs"][0]["plan"]["rows"]["test"]
    )


def test_compare_corrects_for_multiple_students(cli, server, model_options, tickets):
    Path("a.txt").write_text(PROMPT)
    Path("b.txt").write_text(f"{PROMPT} {RULE}")
    flags = ["--student", "openai/big", "--student", "openai/small", "--base-url", server.url]
    flags += ["--student-price", "10,20", "--student-price", "1,2"]
    run = cli("compare", tickets, "a.txt", "b.txt", *flags, "--json", "--report", "c.html")
    table = run.json["table"]
    assert [(line["student"][7:], line["prompt"], round(line["score"], 2)) for line in table] == [
        *[("big", 1, 1), ("big", 2, 1)],
        *[("small", 1, 0.67), ("small", 2, 1)],
    ]
    assert [line["passed"] for line in table[1:]] == [True, False, True]
    assert (run.exit_code, table[0]["cost"]) == (1, pytest.approx(10 * table[2]["cost"]))
    assert all(line["seconds"] > 0 for line in table)
    assert [use["calls"] for role, use in run.json["usage"].items() if role != "teacher"] == [
        480,
        480,
    ]
    assert "openai/small" in Path("c.html").read_text("utf-8")

    one = cli("compare", tickets, "a.txt", *flags, "--json").json["test"]
    assert table[2]["test"]["p"] == pytest.approx(3 * one["p"], rel=1e-6, abs=0)
    assert table[2]["test"]["ci"][0] < one["ci"][0]


def test_task_file_can_list_students(server, model_options, tickets):
    lines = {
        "data": str(tickets),
        "student": ["openai/big", "openai/small"],
        "base_url": server.url,
    }
    Path("task.toml").write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in lines.items()))
    table = strop.compare(PROMPT, "task.toml").table
    assert [round(line.score, 2) for line in table] == [1, 0.67]


def test_compare_requires_key_per_student(server):
    students = ["openai/a", "gemini/b"]
    with pytest.raises(strop.StropError, match="--student-key-env once for each of the 2"):
        strop.compare(PROMPT, ROWS, student=students, student_key_env="KEY")
    with pytest.raises(strop.StropError, match="second prompt, or a second --student"):
        strop.compare(PROMPT, ROWS, **server.options)
