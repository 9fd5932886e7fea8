"""A candidate that raises the main score but violates a constraint is rejected."""

import pytest

import strop
from benchmarks.simulations.causes import ScriptedTeacher
from strop.datasets.examples import Example
from strop.datasets.table import Row
from strop.evaluation.constraints import (
    check_constraint_coverage,
    find_prompt_violations,
    find_trace_violations,
    parse_constraint,
)
from strop.evaluation.trace import Trace
from strop.metrics.registry import build_builtin_metric
from strop.prompt_files.load import convert_source_to_prompt
from strop.prompt_files.source import PromptSource
from tests.fakes import ticket_routing

EXAMPLES = [
    Example(index, index + 1, Row({"vip": vip}), "billing", f"ticket {index}", index)
    for index, vip in enumerate(["yes", "no", "no", "no", "no"])
]
METRIC = build_builtin_metric("exact", EXAMPLES, "billing|shipping")


def build_constraint(text):
    return parse_constraint(text, METRIC, lambda name: build_builtin_metric(name, EXAMPLES), str)


def build_traces(outputs):
    return [
        Trace(example, output, METRIC.score(output, example))
        for example, output in zip(EXAMPLES, outputs, strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "is_violated"),
    [
        ("metric:exact:0.3", True),
        ("metric:exact:0.4", False),
        ("subgroup:vip=yes:0.2", True),
        ("subgroup:vip=no:0", False),
        ("broken:0.4", True),
        ("broken:0.5", False),
        ("must-pass:vip=yes", True),
        ("must-pass:vip=no", False),
    ],
)
def test_trace_constraint_is_violated_beyond_tolerance(text, is_violated):
    baseline = build_traces(["billing"] * 2 + ["shipping"] * 3)
    candidate = build_traces(["shipping"] + ["It is billing"] * 4)
    assert len(find_trace_violations([build_constraint(text)], baseline, candidate)) == is_violated


def test_length_constraint_allows_exact_limit():
    prompt = convert_source_to_prompt(
        PromptSource([{"role": "user", "content": "Route it. {{vip}}"}]), ["vip"]
    )
    constraints = [build_constraint(f"length:{prompt.tokens - excess}") for excess in (0, 1)]
    assert [len(find_prompt_violations([c], prompt)) for c in constraints] == [0, 1]


@pytest.mark.parametrize("text", ["brokn:0.1", "broken:-1", "broken:x:0.1", "metric:0.1", "length"])
def test_malformed_constraint_is_rejected(text):
    with pytest.raises(strop.StropError, match="constraint"):
        build_constraint(text)


def test_filter_without_matching_example_is_rejected():
    with pytest.raises(strop.StropError, match="must-pass:vip=yes"):
        check_constraint_coverage([build_constraint("must-pass:vip=yes")], EXAMPLES[1:], "the data")


ROWS = [
    {**row, "vip": "yes" if row["text"].startswith("parcel") and index % 5 == 0 else "no"}
    for index, row in enumerate(ticket_routing.generate_tickets(120))
]
VIP_TICKETS = {row["text"] for row in ROWS if row["vip"] == "yes"}


def misroute_vip_tickets(messages):
    """With the rule, vouchers are routed correctly, and the VIPs' parcels are not."""
    has_rule = ticket_routing.RULE in ticket_routing.join_messages(messages)
    is_misrouted = has_rule and ticket_routing.find_ticket(messages) in VIP_TICKETS
    return "billing" if is_misrouted else ticket_routing.route_ticket(messages)


SEARCH_OPTIONS = {"data": ROWS, "student": misroute_vip_tickets, "strategy": "contrastive"}


@pytest.mark.parametrize("constraint", ["must-pass:vip=yes", "length:15"])
def test_search_rejects_violating_candidate_and_reports_violation_to_teacher(optimize, constraint):
    requests = []

    def propose_rule_once(messages):
        requests.append(messages[0]["content"])
        rule = ticket_routing.RULE if len(requests) == 1 else "Hm."
        return ticket_routing.build_rule_teacher(rule)(messages)

    teacher = ScriptedTeacher(handle_other_request=propose_rule_once)
    result = optimize(**SEARCH_OPTIONS, teacher=teacher, constraint=constraint, rounds=2)
    decision = result.events("decision")[0]
    assert not decision["accepted"]
    assert f"breaks the constraint {constraint}" in decision["why"]
    assert f"breaks the constraint {constraint}" in requests[1]
    assert result.messages == result.original.template
    if constraint.startswith("must-pass"):  # all of its examples are in validation
        assert len(decision["broken"]) == len(VIP_TICKETS)


def test_search_accepts_candidate_within_tolerance(optimize):
    result = optimize(**SEARCH_OPTIONS, constraint="broken:0.5", rounds=1)
    assert result.events("decision")[0]["accepted"]
    assert ticket_routing.RULE in result.candidate.text
