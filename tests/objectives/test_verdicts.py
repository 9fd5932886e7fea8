"""The verdict, its evidence, and the advice of `compare`."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import strop
from strop.datasets.examples import Example
from strop.datasets.table import Row
from strop.evaluation.constraints import find_violations
from strop.evaluation.pairs import pair_scores
from strop.evaluation.recent_regression import find_recent_regression
from strop.evaluation.trace import Trace
from strop.metrics.score import Metric, Score
from strop.models.model import Usage
from strop.models.pricing import build_price_per_million
from strop.objectives import select_objective
from strop.objectives.comparison import COMPARISON_POLICY, is_check_passed
from strop.objectives.costs import compare_costs
from strop.objectives.decision import DecisionPolicy, decide_verdict
from strop.objectives.maximize_score import ScorePolicy
from strop.objectives.minimize_cost import CostPolicy
from strop.objectives.objective import ObjectiveSettings
from strop.objectives.search_policy import Rejection
from strop.search.selection.comparison import Comparison
from strop.statistics.non_inferiority import NonInferiorityTest
from strop.statistics.result import ArmValues, Costs, JudgeCheck, is_at_chance
from strop.statistics.superiority import SuperiorityTest
from strop.workflows.holdout.judge_check import measure_agreement
from tests.fakes.http_server import build_completion
from tests.fakes.search import (
    force_best_prompt,
)
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    generate_tickets,
    join_messages,
)

METRIC = Metric("exact", lambda output, example: Score(float(output == example.target)))


PRICE = build_price_per_million(1, 1, 0.1)


UNGRADED = Score(0.0, missing="the judge gave no grade")


def build_example(index, target="yes", **cells):
    return Example(index, index + 1, Row(cells), target, f"row {index}", index)


def build_traces(values, usage=None, examples=None):
    """A value of None is a missing score."""
    examples = examples or map(build_example, range(len(values)))
    return [
        Trace(example, "", UNGRADED if value is None else Score(value), usage=usage or Usage())
        for example, value in zip(examples, values, strict=True)
    ]


def compute_result(pairs, margin=None, alpha=0.05, **fields):
    design = len(pairs), alpha
    test = NonInferiorityTest(*design, margin=margin) if margin else SuperiorityTest(*design)
    arms = map(build_traces, zip(*pairs, strict=True))
    return replace(test.compute_result(pair_scores(METRIC, *arms)), **fields)


def get_verdict(result):
    return decide_verdict(result, DecisionPolicy()).verdict


def build_usage(input_tokens, cached_tokens=0):
    usage = Usage(input_tokens, 2, cached_tokens=cached_tokens)
    return replace(usage, cost=PRICE.compute_cost(usage))


@pytest.fixture
def prompts():
    """A long prompt and a short one."""
    paths = Path("long.txt"), Path("short.txt")
    for path, text in zip(paths, ("Sort it. " * 50, "Sort it."), strict=True):
        path.write_text(text)
    return tuple(map(strop.load_prompt, paths))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (ObjectiveSettings("better", 0.02), "MaximizeScore"),
        (ObjectiveSettings("cheaper", 0.02), "MinimizeCost"),
        (ObjectiveSettings("better", 0.02, violated_token_limit=9), "MeetLengthLimit"),
        (ObjectiveSettings("cheaper", 0.02, baseline_model="big"), "MigrateModel"),
    ],
)
def test_settings_select_objective(settings, expected):
    assert type(select_objective(settings)).__name__ == expected


def test_spent_alpha_applies_to_gain_and_saving_but_not_to_loss():
    gain, loss = [(0, 1)] * 7 + [(1, 1)] * 93, [(1, 0)] * 7 + [(1, 1)] * 93  # p = 0.016
    assert [get_verdict(compute_result(gain, alpha=a)) for a in (0.05, 0.015)] == [
        "improved",
        "unproven",
    ]
    assert decide_verdict(compute_result(loss, alpha=0.001), COMPARISON_POLICY).verdict == "worse"
    savings = (
        compute_result([(1, 1)] * 200, 0.02, alpha, costs=Costs(is_cheaper=True))
        for alpha in (0.05, 0.015)
    )
    assert list(map(get_verdict, savings)) == ["cheaper", "unproven"]


def test_permutation_test_resolves_small_alpha():
    assert get_verdict(compute_result([(0.2, 0.7)] * 40, alpha=1e-4)) == "improved"


def test_missing_pairs_are_excluded_and_counted():
    test = compute_result([(None, 1)] * 8 + [(1, None)] + [(1, 1)] * 91).to_json()
    assert [test[key] for key in ("n", "missing", "fixed", "broken", "before")] == [91, 9, 0, 0, 1]


@pytest.mark.parametrize("missing_count", [20, 100])
def test_too_many_missing_pairs_withhold_verdict_and_fail_check(missing_count):
    result = compute_result([(None, 1)] * missing_count + [(0, 1)] * (100 - missing_count))
    decision = decide_verdict(result, DecisionPolicy())
    assert (decision.verdict, decision.shipped) == ("unproven", "original")
    assert UNGRADED.missing in decision.reason
    assert not is_check_passed(result, decision)


def test_search_comparison_excludes_missing_pairs(prompts):
    arms = build_traces([None, 1, 0, 1]), build_traces([1, 1, 0, None])
    comparison = Comparison(METRIC, *prompts, *arms, [1, 1, 3, 1], policy=ScorePolicy())
    figures = comparison.summarize_scores()
    assert (comparison.gain, figures["fixed"], figures["broken"]) == (0, [], [])
    assert (figures["rows"], figures["after"]) == (2, 0.25)


def test_missing_scores_cause_no_class_recall_collapse():
    assert find_violations([], METRIC, None, (build_traces([1] * 20), build_traces([0] * 20)))
    assert not find_violations(
        [], METRIC, None, (build_traces([1] * 20), build_traces([None] * 20))
    )


@pytest.mark.parametrize("has_price", [True, False])
def test_shorter_prompt_that_disables_prompt_cache_is_not_cheaper(prompts, has_price):
    usages = [build_usage(1541, cached_tokens=1536), build_usage(500)]
    usages = [usage if has_price else replace(usage, cost=None) for usage in usages]
    arms = [build_traces([1] * 200, usage) for usage in usages]
    costs = compare_costs(*arms, prompts, is_same_model=True)
    assert get_verdict(compute_result([(1, 1)] * 200, 0.02, costs=costs)) == "unproven"
    policy = CostPolicy(0.02, PRICE if has_price else None)
    assert (
        Comparison(METRIC, *prompts, *arms, policy=policy).find_rejection() is Rejection.NO_SAVING
    )


def test_cache_warm_up_does_not_mask_saving_in_search(prompts):
    baseline = build_traces([1] * 8, build_usage(4000, cached_tokens=4000))
    candidate = build_traces([1] * 8, build_usage(2000, cached_tokens=2000))
    candidate[:4] = build_traces([1] * 4, build_usage(2000))
    comparison = Comparison(METRIC, *prompts, baseline, candidate, policy=CostPolicy(0.02, PRICE))
    assert comparison.progress == pytest.approx(0.5, abs=0.01)


def test_unknown_tokens_are_null_and_do_not_disable_length_penalty(prompts):
    arms = build_traces([1] * 3), build_traces([1] * 3)
    pairs = [(0, 1)] * 4 + [(1, 1)] * 56
    for prompt_pair, expected in ((prompts, "candidate"), (prompts[::-1], "original")):
        result = compute_result(pairs, costs=compare_costs(*arms, prompt_pair, is_same_model=True))
        assert result.to_json()["tokens"] == {"before": None, "after": None}
        assert decide_verdict(result, DecisionPolicy()).shipped == expected


def test_tokens_of_different_models_are_not_compared(prompts):
    arms = build_traces([1], Usage(100, 1)), build_traces([1], Usage(10, 1))
    assert compare_costs(*arms, prompts, is_same_model=False).is_cheaper is None


@pytest.mark.parametrize(
    ("ci", "only_longer", "expected"),
    [
        ((0.8, 0.95), False, "improved"),
        ((0.36, 0.69), False, "unproven"),
        ((0.8, 0.95), True, "unproven"),
        ((0.8, 0.95), None, "unproven"),
    ],
)
def test_judge_checks_determine_whether_gain_is_accepted(ci, only_longer, expected):
    agreement = {"agreement": sum(ci) / 2, "ci": ci, "n": 32, "chance": 0.5}
    judge = JudgeCheck(agreement, ArmValues(3, 9), only_longer)
    assert get_verdict(compute_result([(0, 1)] * 30, judge=judge)) == expected


def test_majority_grade_judge_has_chance_level_agreement():
    examples = [build_example(index, str(int(index < 85))) for index in range(100)]
    constant = [Trace(example, "", Score(0, answer="1")) for example in examples]
    exact = [Trace(example, "", Score(1, answer=example.target)) for example in examples]
    assert is_at_chance(measure_agreement(constant))
    assert not is_at_chance(measure_agreement(exact))


def test_judge_with_chance_level_agreement_is_rejected_before_any_call(server):
    grade = {"name": "grade", "scale": [0, 1]}
    facts = {"rubric": {"grade": grade}, "reply": "reply", "ends_a_chat": False, "feedback": None}
    facts |= {"has_own_server": False, "learnt_from": ""}
    facts |= {"agreement": 0.53, "ci": [0.36, 0.69], "n": 32}
    messages = [{"role": "user", "content": "{{text}} {{reply}}"}]
    judge = {"messages": messages, "inputs": ["text", "reply"], "student": "openai/judge"}
    Path("judge.json").write_text(json.dumps({**judge, "params": {}, "judge": facts}))
    options = {**server.options, "metric": "judge:judge.json"}
    with pytest.raises(strop.StropError, match="not above chance"):
        strop.compare("a", "b", generate_tickets(60), **options)
    with pytest.raises(strop.StropError, match="not above chance"):
        strop.optimize("a", generate_tickets(60), **options)
    assert server.requests == []


def test_repetition_is_not_improvement_under_rubric_metric():
    def handle_request(messages):
        return "We will help. " * (9 if messages[0]["content"] == "Repeat." else 1)

    def grade_response(messages):
        is_long = join_messages(messages).count("We will help.") > 4
        return json.dumps({"reason": "", "grade": 4 if is_long else 2})

    options = {"student": handle_request, "teacher": grade_response, "metric": "rubric:helpful"}
    outcome = strop.compare("Answer.", "Repeat.", generate_tickets(20), **options)
    assert (outcome.test.before, outcome.test.after) == (0.5, 1)
    assert (outcome.verdict, outcome.test.judge.only_longer) == ("unproven", True)
    assert outcome.best == "prompt 1"


def build_dated_arms(column, format_date, broken_indices=range(90, 120, 3)):
    """120 rows over a year. The candidate fixes a third of the first three quarters."""
    dates = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=3 * n) for n in range(120))
    examples = [build_example(n, **{column: format_date(date)}) for n, date in enumerate(dates)]
    baseline = [float(n >= 90 or n % 3 != 1) for n in range(120)]
    candidate = [float(n not in broken_indices) for n in range(120)]
    return [build_traces(values, examples=examples) for values in (baseline, candidate)]


@pytest.mark.parametrize(
    ("column", "format_date"),
    [
        ("date", "{:%Y-%m-%d}".format),
        ("created_at", datetime.isoformat),
        ("createdAt", lambda date: int(1000 * date.timestamp())),
        ("Timestamp", datetime.timestamp),
        ("Ticket Date", "{:%d/%m/%Y %H:%M}".format),
        ("date", "{:%m/%d/%y}".format),
        ("date", "{:%b %d, %Y}".format),
        ("received", "{:%a, %d %b %Y %H:%M:%S %z}".format),
        ("month", "{:%Y-%m}".format),
        ("quarter", lambda date: f"2026-Q{(date.month + 2) // 3}"),
        ("date", datetime.date),
    ],
)
def test_regression_on_newest_examples_is_violation(column, format_date):
    [violation] = find_violations([], METRIC, None, tuple(build_dated_arms(column, format_date)))
    assert "regresses on the newest rows" in violation


@pytest.mark.parametrize(
    ("column", "format_date", "broken_indices"),
    [
        ("birth_date", datetime.isoformat, range(90, 120, 3)),
        ("time", lambda date: date.day, range(90, 120, 3)),
        ("date", lambda date: "2026-01-01", range(90, 120, 3)),
        ("date", datetime.isoformat, range(0, 30, 3)),
        ("date", datetime.isoformat, (100, 110, 119)),
    ],
    ids=["birth date", "duration", "constant", "old rows", "not significant"],
)
def test_other_losses_are_not_classified_as_recent_regression(column, format_date, broken_indices):
    assert not find_recent_regression(*build_dated_arms(column, format_date, broken_indices))


ROWS = [{"text": str(index), "label": "yes"} for index in range(200)]


def create_student(name, accuracy, first_error=0):
    def handle_request(messages):
        rank = (int(messages[-1]["content"]) - first_error) % 100
        return "yes" if rank >= round(100 * (1 - accuracy)) else "no"

    handle_request.__name__ = name
    return handle_request


def test_compare_recommends_best_student_and_fails_on_lowest_scoring():
    students = [create_student(*spec) for spec in (("old", 0.64), ("good", 0.97), ("bad", 0.4))]
    outcome = strop.compare("Sort.", ROWS, student=students, report="c.html")
    assert (outcome.best, outcome.passed, outcome.verdict) == ("good", False, "worse")
    assert "Switch to good." in Path("c.html").read_text("utf-8")


@pytest.mark.parametrize("is_cheap_first", [False, True])
@pytest.mark.parametrize("first_error", [0, 5])
def test_compare_recommends_cheaper_student_at_equal_score(is_cheap_first, first_error):
    order = -1 if is_cheap_first else 1
    students = [create_student("large", 0.9), create_student("small", 0.9, first_error)][::order]
    prices = [(2, 2), (1, 1)][::order]
    outcome = strop.compare("Sort.", ROWS, student=students, student_price=prices, margin=0.02)
    assert (outcome.best, outcome.passed) == ("small", first_error == 0)
    assert (outcome.verdict == "cheaper") == (outcome.passed and not is_cheap_first)


def test_student_params_pair_with_students(cli, server, tickets):
    Path("p.json").write_text(json.dumps({"messages": [{"role": "system", "content": "Sort."}]}))
    flags = ["--student", "openai/m", "--student", "openai/m", "--base-url", server.url]
    refused = cli("compare", tickets, "p.json", *flags)
    assert (refused.exit_code, server.requests) == (2, [])
    flags += ["--student-params", '{"top_p": 0.5}', "--student-params", '{"temperature": 1}']
    table = cli("compare", tickets, "p.json", *flags, "--json").json["table"]
    sent_params = {(body.get("top_p"), body.get("temperature")) for body in server.requests}
    assert sent_params == {(0.5, None), (None, 1)}
    assert table[0]["name"] != table[1]["name"]


def test_identical_prompts_pass_with_no_call(cli, server, tickets):
    Path("a.txt").write_text(PROMPT)
    Path("b.txt").write_text(PROMPT)
    flags = [*server.flags, "--margin", "0.001", "--report", "c.html"]
    run = cli("compare", tickets, "a.txt", "b.txt", *flags)
    assert (run.exit_code, server.requests) == (0, [])
    assert "b.txt is identical to a.txt" in Path("c.html").read_text("utf-8")


def test_insufficient_example_count_for_margin_is_rejected_before_any_call(server):
    with pytest.raises(strop.StropError, match="at least 72 independent rows"):
        strop.compare("a", "b", generate_tickets(60), margin=0.05, **server.options)
    assert server.requests == []


def test_compare_at_cost_limit_reports_completed_examples(server):
    server.generate_response = lambda body: build_completion("yes", usage=(1000, 1))
    options = {"student_price": (1, 0), "max_tokens": 5, "concurrency": 1, "budget": "$0.1"}
    with pytest.warns(UserWarning, match="budget ran out"):
        outcome = strop.compare("a", "b", ROWS, **server.options | options)
    assert outcome.test.n == len(server.requests) // 2 > 40
    assert (outcome.test.after, outcome.test.complete, outcome.passed) == (1, False, False)


def test_repeated_comparison_counts_uses_and_preserves_pass_criterion():
    options = {"student": create_student("m", 0.9), "margin": 0.02, "report": "c.html"}
    first, second = (strop.compare("Sort it. " * 9, "Sort.", ROWS, **options) for _ in range(2))
    assert (first.verdict, first.passed, first.test.seen_before) == ("cheaper", True, False)
    assert (second.verdict, second.passed, second.test.earlier_uses) == ("unproven", True, 1)
    assert "used 1 time before" in Path("c.html").read_text("utf-8")


def test_final_test_excludes_examples_in_candidate_and_counts_uses(optimize):
    rows = generate_tickets(90)
    text = f"{RULE} For example: {rows[0]['text']} is {rows[0]['label']}"

    async def force_candidate(search):
        force_best_prompt(search, search.best.rewrite("instructions", text))

    first, second = (
        optimize(data=rows[30:], test=rows[:30], strategy=force_candidate) for _ in range(2)
    )
    assert (first.test.n, first.test.excluded, first.test.seen_before) == (29, 1, False)
    assert (second.test.seen_before, second.test.earlier_uses) == (True, 1)
    assert second.test.alpha < first.test.alpha
    assert "used 1 time before" in second.summary
    assert second.next.partition(":")[0] in second.summary.splitlines()[0]


def test_examples_filtered_by_judge_provider_withhold_verdict(server):
    def filter_grades(body):
        is_filtered = "<response>blunt 0</response>" in join_messages(body["messages"])
        return (
            build_completion("", "content_filter")
            if is_filtered
            else build_completion('{"grade": 4}')
        )

    def handle_request(messages):
        return f"{messages[0]['content']} {int(messages[-1]['content']) % 5}"

    server.generate_response = filter_grades
    options = {"student": handle_request, "teacher": "openai/judge", "base_url": server.url}
    with pytest.warns(UserWarning, match="no grade"):
        outcome = strop.compare("blunt", "sweet", ROWS[:80], metric="rubric:polite", **options)
    assert (outcome.test.n, outcome.test.missing, outcome.test.fixed) == (64, 16, 0)
    assert (outcome.verdict, outcome.passed) == ("unproven", False)


def test_regression_on_newest_examples_blocks_significant_gain(optimize):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    rows = [{**row, "date": f"{start + timedelta(days=n):%Y-%m-%d}"} for n, row in enumerate(ROWS)]

    def handle_request(messages):
        index, is_candidate = int(messages[-1]["content"]), messages[0]["content"] == "New."
        return "yes" if index % 3 or is_candidate == (index < 150) else "no"

    async def force_candidate(search):
        force_best_prompt(search, search.best.rewrite("instructions", "New."))

    test_rows = [row for index, row in enumerate(rows) if index % 4]
    options = {"student": handle_request, "strategy": force_candidate, "input": "text"}
    result = optimize("Old.", rows[::4], test=test_rows, **options)
    assert result.test.p < 0.05 < result.test.after - result.test.before
    assert (result.verdict, result.shipped) == ("worse", "original")
    assert "regresses on the newest rows" in result.next
