"""The evolutionary strategies, against their papers' definitions."""

import json
import re
import zlib
from collections import Counter

import pytest

import strop
from strop.search.strategies import STRATEGIES
from strop.search.strategies.promptbreeder import Mutation
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    find_requested_fields,
    find_ticket,
    generate_tickets,
    join_messages,
)


def route_ticket_with_prompt_dependent_accuracy(messages):
    """Accuracy depends on the prompt, so that fitness varies."""
    skill = zlib.crc32(messages[0]["content"].encode()) % 100
    right = ticket_routing.route_ticket([{"content": RULE}, *messages])
    return right if zlib.crc32(find_ticket(messages).encode()) % 100 < 40 + skill / 4 else "no"


def test_reflective_epochs_match_published_counts(optimize):
    requests = []

    def generate_teacher_response(messages):
        requests.append(messages[0]["content"])
        return ticket_routing.teacher(messages).replace("Note ", f"Note {len(requests)}.")

    result = optimize(
        student=route_ticket_with_prompt_dependent_accuracy,
        teacher=generate_teacher_response,
        strategy="reflective",
        data=generate_tickets(80),
        budget=20_000,
        concurrency=1,
    )
    assert [(p["size"], p["epochs"]) for p in result.events("population")] == [(10, 5)]
    assert result.usage.teacher.calls == 156 + 1  # and one to describe the task
    fitness = {event["id"]: event["score"] for event in result.events("fitness")}
    candidates = result.events("candidate")
    assert Counter(event["origin"] for event in candidates) == {
        "original": 1,
        "paraphrase": 9,
        "crossover": 50,
        "mutate": 50,
    }
    for index, event in enumerate(candidates):
        parents = [fitness[parent] for parent in event["parents"]]
        if event["origin"] == "crossover":
            assert parents[0] > parents[1]
        if event["origin"] == "mutate" and candidates[index - 1]["origin"] == "crossover":
            assert parents[0] == max(fitness[earlier["id"]] for earlier in candidates[:index])
    assert len([text for text in requests if "What you had learned before" in text]) == 4


def test_eliminated_elite_is_reinserted(optimize, monkeypatch):
    def select_lowest_fitness(fitness, count, rng):
        return sorted(range(len(fitness)), key=fitness.__getitem__)[:2]

    monkeypatch.setattr(
        "strop.search.strategies.reflective.select_survivors", select_lowest_fitness
    )
    result = optimize(
        student=route_ticket_with_prompt_dependent_accuracy,
        strategy="reflective",
        data=generate_tickets(60),
        budget=20_000,
        rounds=2,
    )
    first = result.events("epoch")[0]
    assert first["elite"] not in first["members"]
    crossed = [
        event["parents"] for event in result.events("candidate") if event["origin"] == "crossover"
    ]
    assert first["elite"] in crossed[-1] + crossed[-2]


@pytest.mark.parametrize("budget", [100, 1000])
def test_small_budget_completes_three_epochs(optimize, budget):
    assert (
        len(
            optimize(
                student=route_ticket_with_prompt_dependent_accuracy,
                strategy="reflective",
                budget=budget,
            ).events("epoch")
        )
        >= 3
    )


@pytest.mark.parametrize("strategy", ["evoprompt-ga"])
def test_plan_warning_reports_sufficient_budget(optimize, strategy):
    rows, received = generate_tickets(1500), []
    strop.plan(
        PROMPT,
        rows,
        student=route_ticket_with_prompt_dependent_accuracy,
        strategy=strategy,
        on_event=received.append,
    )
    [warning] = [event["text"] for event in received if event["kind"] == "warning"]

    [run_search_with_small_teacher] = optimize(
        data=rows, student=route_ticket_with_prompt_dependent_accuracy, strategy=strategy
    ).events("population")
    assert (
        "{size} prompts for {epochs} epochs, each scored on {rows} rows".format(
            **run_search_with_small_teacher
        )
        in warning
    )

    budget = int(re.search(r"--budget (\d+)", warning)[1])
    result = optimize(
        data=rows,
        student=route_ticket_with_prompt_dependent_accuracy,
        strategy=strategy,
        budget=budget,
    )
    [config] = result.events("population")
    assert (config["size"], config["epochs"], len(result.events("epoch"))) == (6, 4, 4)
    assert config["rows"] >= 20
    assert not result.events("warning")


def test_offspring_length_can_exceed_parent_length(server):
    long = " ".join([RULE, *(f"Mind point {n}." for n in range(80))])

    def generate_long_offspring(body):
        if find_requested_fields(body["messages"]) != ["prompt"]:
            return None
        is_goodness_of_fit = body["max_tokens"] > len(long) / 4 and "words longer" in str(
            body["messages"]
        )
        return build_completion(
            json.dumps({"prompt": f"{long} Be quick."}) if is_goodness_of_fit else "{", "stop"
        )

    server.intercept = generate_long_offspring
    received = []
    options = {"strategy": "evoprompt-ga", "budget": 300, "on_event": received.append}
    strop.optimize(PROMPT, generate_tickets(), **server.options, **options)
    assert any(long in str(event["prompt"]) for event in received if event["kind"] == "candidate")


def test_small_teacher_request_specifies_short_offspring(optimize):
    requests = []

    async def run_search_with_small_teacher(search):
        search.teacher.mark_as_small_model()
        await STRATEGIES["reflective"](search)

    optimize(
        strategy=run_search_with_small_teacher,
        teacher=lambda m: requests.append(m) or ticket_routing.teacher(m),
        budget=300,
    )
    child_requests = [join_messages(m) for m in requests if find_requested_fields(m) == ["prompt"]]
    assert child_requests
    assert all("at most one sentence longer" in text for text in child_requests)


@pytest.mark.parametrize("value", [0, -2])
def test_search_completes_with_constant_or_negative_fitness(optimize, value):
    score = strop.Score(value, feedback="Wrong.")  # a constant 0 without feedback is refused
    constant = optimize(metric=lambda output, row: score, strategy="reflective")
    assert len(constant.events("epoch")) >= 3
    result = optimize(
        metric=lambda output, row: (output == row["label"]) - 5, strategy="reflective"
    )
    assert result.verdict == "improved"


def test_malformed_response_preserves_memory_and_duplicates_are_skipped(optimize):
    mutations = []

    def generate_teacher_response(messages):
        text, fields = messages[0]["content"], find_requested_fields(messages)
        if "What you had learned before" in text:
            return "{"
        if "<advice>" in text:
            mutations.append(text)
            return json.dumps({"prompt": 'Say "billing" or "shipping".'})
        return (
            json.dumps({"advice": "Keep it."})
            if fields == ["advice"]
            else ticket_routing.teacher(messages)
        )

    result = optimize(
        teacher=generate_teacher_response,
        student=route_ticket_with_prompt_dependent_accuracy,
        strategy="reflective",
    )
    assert {event["text"] for event in result.events("memory")} == {"Keep it."}
    [mutant] = [event for event in result.events("candidate") if event["origin"] == "mutate"]
    assert len(mutations) > 3
    assert mutant["prompt"]["sections"][0]["body"] == 'Say "billing" or "shipping".'


def test_promptbreeder_uses_every_mutation(optimize):
    prompt = f"# Task\n{PROMPT}\n# Style\nBe brief."  # a crossover swaps one section
    result = optimize(
        prompt,
        student=route_ticket_with_prompt_dependent_accuracy,
        strategy="promptbreeder",
        data=generate_tickets(60),
        budget=20_000,
        allow_row_demos=True,
    )
    candidates = result.events("candidate")
    kinds = {
        kind
        for event in candidates
        for kind in re.findall(r"Mutation: (.*)\.", event.get("reason", ""))
    }
    assert kinds == set(Mutation)
    assert {"induce", "context shuffling", "crossover"} <= {event["origin"] for event in candidates}


def test_hints_compare_differing_sections(optimize):
    pairs = []

    def generate_teacher_response(messages):
        if find_requested_fields(messages) == ["hint"]:
            pairs.append(re.findall(r"<(?:worse|better)>(.*?)</", messages[0]["content"], re.S))
        return ticket_routing.teacher(messages)

    prompt = f"# Task\n{PROMPT}\n# Style\nBe brief.\n# Care\nRead it twice."
    optimize(
        prompt,
        student=route_ticket_with_prompt_dependent_accuracy,
        teacher=generate_teacher_response,
        strategy="reflective",
        budget=5000,
        data=generate_tickets(60),
    )
    assert len(pairs) > 20
    assert all(worse != better for worse, better in pairs)
