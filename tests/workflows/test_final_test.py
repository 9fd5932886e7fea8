"""Situations in which a verdict could mislead, all under default settings."""

import asyncio
import json
import random
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.forced_candidate import build_fixed_strategy, run_final_test
from tests.fakes.hashing import hash_to_unit_interval
from tests.fakes.http_server import build_completion

USELESS_TEACHER = ticket_routing.build_rule_teacher("Hm.")


def build_prompt_blind_model(accuracy):
    def handle_request(messages):
        if ticket_routing.find_requested_fields(messages) or messages[-1]["content"] == "Say OK.":
            return USELESS_TEACHER(messages)
        label = ticket_routing.route_ticket([{"content": ticket_routing.RULE}, *messages])
        return (
            label
            if hash_to_unit_interval(ticket_routing.find_ticket(messages)) < accuracy
            else "neither"
        )

    return handle_request


def test_empty_responses_are_not_cached(server):
    options = {**server.options, "student": "openai/student-2026-01-01"}  # an alias is not cached
    server.model = build_prompt_blind_model(0.83)
    server.intercept = lambda body: (
        build_completion("") if hash_to_unit_interval(body) < 0.22 else None
    )
    with pytest.warns(UserWarning, match="was empty"):
        degraded = strop.evaluate(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(), **options
        )
    server.intercept = lambda body: None
    healthy = strop.evaluate(ticket_routing.PROMPT, ticket_routing.generate_tickets(), **options)
    assert healthy.score > degraded.score + 0.1
    assert 150 < healthy.usage.student.cached_calls < 220


def test_final_test_ignores_cache_after_model_drift(server):
    rows, server.model = ticket_routing.generate_tickets(400), build_prompt_blind_model(0.59)
    strop.evaluate(ticket_routing.PROMPT, rows, **server.options)
    server.model = build_prompt_blind_model(0.83)
    result = strop.optimize(ticket_routing.PROMPT, rows, **server.options)
    assert result.candidate.id != result.original.id  # the stale cache passed validation
    assert (result.verdict, result.shipped, result.test.fixed) == ("unproven", "original", 0)
    assert result.usage.student.test_calls == 2 * result.test.n
    compared = strop.compare(ticket_routing.PROMPT, "Sort it.", rows, **server.options)
    assert (compared.test.fixed, compared.usage.student.cached_calls) == (0, 0)


def test_model_drift_across_resume_biases_neither_arm(optimize):
    """The student is wrong until 40 examples have one arm scored, and correct after the resume."""
    started_tickets, search_end, interruption = set(), asyncio.Event(), asyncio.Event()

    async def fail_second_arm(messages):
        if search_end.is_set():
            if (ticket := ticket_routing.find_ticket(messages)) in started_tickets:
                await interruption.wait()
                raise strop.StropError("interrupted")
            started_tickets.add(ticket)
            if len(started_tickets) == 40:
                interruption.set()
        return "neither"

    async def select_candidate(search):
        await build_fixed_strategy("Sort it.")(search)
        search_end.set()

    with pytest.raises(strop.StropError, match="interrupted"):
        optimize(student=fail_second_arm, strategy=select_candidate, concurrency=40, out="run")
    models = {"student": build_prompt_blind_model(1), "teacher": USELESS_TEACHER}
    result = strop.resume("run", strategy=select_candidate, **models)
    assert result.test.fixed + result.test.broken > 10
    assert result.test.p > 0.05


def generate_payments(count):
    rng = random.Random(0)
    return [
        {
            "text": f"payment {' '.join(rng.sample(ticket_routing.FILLER, 2))} t{n}x",
            "label": "ok" if n % 20 else "fraud",
        }
        for n in range(count)
    ]


def detect_fraud(messages):
    """Catches every fraud and flags a tenth of the rest, unless it is told to say ok."""
    number = int(ticket_routing.join_messages(messages).rpartition(" t")[2].partition("x")[0])
    is_suspicious = number % 20 in (0, 7, 13)
    return (
        "fraud"
        if is_suspicious and "say ok" not in ticket_routing.join_messages(messages)
        else "ok"
    )


@pytest.mark.parametrize("metric", [None, "exact", lambda output, row: output == row["label"]])
def test_candidate_with_class_recall_collapse_is_not_shipped(optimize, metric):
    teacher = ticket_routing.build_rule_teacher("When in doubt, say ok.")
    result = optimize(
        "Is it ok or fraud?",
        generate_payments(600),
        student=detect_fraud,
        budget=700,
        teacher=teacher,
        metric=metric,
    )
    assert "say ok" not in result.prompt.text


def test_class_recall_collapse_fails_final_test_and_comparison(optimize):
    options = {"student": detect_fraud, "metric": "exact"}
    result = optimize(
        "Check.",
        generate_payments(1000),
        strategy=build_fixed_strategy("Always say ok."),
        **options,
    )
    assert (result.verdict, result.shipped) == ("worse", "original")
    assert result.test.after > result.test.before
    assert 'it loses the label "fraud"' in result.next
    assert not strop.compare("Check.", "Always say ok.", generate_payments(200), **options).passed


def test_memorized_near_duplicates_yield_unproven_verdict(optimize):
    rng = random.Random(0)
    words = [f"w{n}" for n in range(60)]
    labels = {" ".join(rng.sample(words, 8)): rng.choice(["alpha", "beta"]) for _ in range(20)}
    rows = [
        {"text": f"{text} ticket {rng.randrange(10**5)}", "label": label}
        for text, label in labels.items()
        for _ in range(10)
    ]

    async def recall_demonstrations(messages):
        text = messages[-1]["content"].partition(" ticket")[0]
        is_memorized = ticket_routing.join_messages(messages).count(text) > 1
        is_correct = is_memorized or hash_to_unit_interval(text) < 0.3
        return labels[text] if is_correct else "neither"

    options = {"teacher": USELESS_TEACHER, "allow_row_demos": True, "budget": 500}
    result = optimize("Sort it.", rows, student=recall_demonstrations, **options)
    assert (result.verdict, result.shipped) == ("unproven", "original")
    splits = [json.loads(line) for line in (result.run / "examples.jsonl").read_text().splitlines()]
    assert len({(row["split"], row["text"].partition(" ticket")[0]) for row in splits}) == 20


@pytest.mark.parametrize(
    ("fixed", "broken", "verdict", "shipped"),
    [
        (8, 0, "improved", "candidate"),
        (4, 0, "unproven", "candidate"),
        (5, 3, "unproven", "original"),
        (0, 0, "unproven", "original"),
        (2, 3, "worse", "original"),
    ],
)
def test_result_files_contain_shipped_prompt(optimize, fixed, broken, verdict, shipped):
    result = run_final_test(optimize, fixed, broken)
    assert (result.verdict, result.shipped) == (verdict, shipped)
    assert result.next.startswith("Ship" if shipped == "candidate" else "Keep the original")
    saved_prompts = {
        n: strop.load_prompt(result.run / f"{n}.json") for n in ("prompt", "candidate", "original")
    }
    assert (
        saved_prompts["candidate"].template
        == result.candidate.template
        != saved_prompts["original"].template
    )
    assert saved_prompts["prompt"].template == saved_prompts[shipped].template == result.messages
    assert json.loads((result.run / "result.json").read_text())["shipped"] == shipped


def test_unproven_gain_with_token_growth_is_not_shipped(optimize):
    result = run_final_test(optimize, 4, 0, " ".join(["Sort it."] * 60), student_price=(1, 1))
    assert (result.test.fixed, result.shipped) == (4, "original")
    assert result.test.tokens.after > 20 * result.test.tokens.before
    assert result.test.cost.after == pytest.approx(result.test.tokens.after / 1e6, rel=1e-3)
    assert "5 → 137" in result.summary


def test_original_ships_when_budget_ends_before_first_test_example(optimize):
    async def handle_request(messages):
        await asyncio.sleep(3600 * ("t0x" in ticket_routing.join_messages(messages)))
        return ticket_routing.route_ticket(messages)

    rows = ticket_routing.generate_tickets()
    result = optimize(
        data=rows[1:],
        test=rows[:1],
        student=handle_request,
        budget="1s",
        strategy=build_fixed_strategy(ticket_routing.RULE),
    )
    assert (result.test.n, result.shipped) == (0, "original")
    assert "ran out before the candidate was tested" in result.next


def test_constraint_violation_overrides_significant_gain(optimize):
    result = run_final_test(optimize, 25, 3, constraint="broken:0.05")
    assert (result.verdict, result.shipped) == ("worse", "original")
    assert "breaks the constraint broken:0.05" in result.summary.split("\n\n")[1]
    assert "Improved" not in (result.run / "report.html").read_text("utf-8")


LONG_PROMPT = f"{ticket_routing.PROMPT}\n{'Take good care. ' * 500}"


@pytest.mark.parametrize("strategy", ["auto", "contrastive", "reflective"])
def test_unmet_length_constraint_is_reported(optimize, strategy):
    def route_ticket_with_full_prompt(messages):
        return (
            ticket_routing.route_ticket(messages)
            if LONG_PROMPT.strip() in messages[0]["content"]
            else "Pardon?"
        )

    result = optimize(
        LONG_PROMPT,
        constraint="length:1200",
        strategy=strategy,
        student=route_ticket_with_full_prompt,
        budget=200,
    )
    assert "length:1200" in result.test.violations[0]
    assert "length:1200" in result.next


def test_patch_with_multiple_deletions_meets_length_constraint(optimize):
    deletion = {"old": "Take good care. " * 150, "new": ""}
    teacher = ticket_routing.build_patch_teacher([deletion, deletion, ticket_routing.RULE])
    result = optimize(LONG_PROMPT, constraint="length:1200", teacher=teacher, budget=300)
    assert (result.shipped, result.test.violations) == ("candidate", [])
    assert "Aim for 900" in teacher.asked[0]


def test_later_segment_retains_proven_prompt(optimize):
    def handle_request(messages):
        is_overfitted = "Guess." in ticket_routing.join_messages(messages)
        return "shipping" if is_overfitted else ticket_routing.route_ticket(messages)

    first = optimize(
        student=handle_request,
        strategy=build_fixed_strategy(ticket_routing.RULE),
        budget=300,
        out="run",
    )
    resumed = strop.resume(
        "run",
        budget=700,
        student=handle_request,
        teacher=USELESS_TEACHER,
        strategy=build_fixed_strategy("Guess."),
    )
    assert (resumed.verdict, resumed.messages, resumed.test) == (
        "improved",
        first.messages,
        first.test,
    )
    assert strop.load_prompt("run/prompt.json").template == first.messages
    assert "candidate-2.json" in resumed.next
    assert "Guess." in Path("run/candidate-2.json").read_text()
    assert "Guess." not in resumed.summary


def test_later_segment_rescores_both_arms(server):
    server.model = build_prompt_blind_model(0.5)
    options = {"strategy": build_fixed_strategy("Sort it."), "budget": 300, "out": "run"}
    strop.optimize(
        ticket_routing.PROMPT, ticket_routing.generate_tickets(), **server.options, **options
    )
    server.model = build_prompt_blind_model(0.9)
    resumed = strop.resume("run", budget=700, strategy=build_fixed_strategy("Sort it well."))
    assert (resumed.test.fixed, resumed.test.seen_before) == (0, True)
