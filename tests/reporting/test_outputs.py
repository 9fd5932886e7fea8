"""The content that the terminal, summary.md and report.html have in common."""

import html
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

import strop
from strop.cli.terminal import Terminal
from tests.fakes import report_runs, support_logs, ticket_routing
from tests.fakes.forced_candidate import build_fixed_strategy
from tests.fakes.http_server import build_completion
from tests.fakes.search import force_best_prompt
from tests.fakes.ticket_routing import PROMPT, RULE, generate_tickets, join_messages, route_ticket


class Outputs(NamedTuple):
    terminal: str
    summary: str
    page: str


def strip_markup(markup):
    return " ".join(html.unescape(re.sub(r"</?[a-z][^>]*>|[\\*]", "", markup)).split())


@pytest.fixture
def capture_outputs(capsys):
    """Runs `strop.optimize`, and returns its result and its `Outputs` as plain text."""

    def run_optimization(prompt=PROMPT, data=None, **options):
        options = {"student": route_ticket, "teacher": ticket_routing.teacher, **options}
        result = strop.optimize(
            prompt, data or generate_tickets(90), on_event=Terminal(False), **options
        )
        page = (result.run / "report.html").read_text("utf-8")
        page = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)
        return result, Outputs(*map(strip_markup, (capsys.readouterr().out, result.summary, page)))

    return run_optimization


def test_outputs_show_gain_tokens_and_cost(capture_outputs, server):
    def generate_response_with_usage(body):
        token_count = 388 if RULE in join_messages(body["messages"]) else 70
        return build_completion(server.model(body["messages"]), usage=(token_count - 2, 2))

    server.generate_response = generate_response_with_usage
    result, outputs = capture_outputs(**server.options, student_price=(2, 8))
    scores = rf"{result.test.before:.1%} → 100.0% \(?\+{100 * (1 - result.test.before):.1f}"
    for text in outputs:
        assert "Ship the candidate" in text
        assert "Its gain on held-out rows is significant." in text
        assert re.search(rf"Accuracy on {result.test.n} test rows:? {scores} points", text)
        assert f"{result.test.fixed} rows fixed and 0 broken" in text
        assert re.search(r"Tokens per call:? 70 → 388 \(?5.5 times", text)
        assert re.search(r"Cost per 1,000 calls:? \$0.15 → \$0.79 \(?5.2 times", text)


def score_output_on_custom_scale(output, row):
    return 4 if output == row["label"] else 2


@pytest.mark.parametrize(
    ("options", "reason", "advice"),
    [
        ({"prompt": RULE}, "every test row", "Add harder rows"),
        ({}, "No candidate beat it", "A stronger --teacher"),
        ({"metric": score_output_on_custom_scale}, "No candidate beat it", "A stronger --teacher"),
    ],
)
def test_run_without_candidate_shows_reason_and_advice(capture_outputs, options, reason, advice):
    teacher = ticket_routing.build_patch_teacher(["Hm."])
    _, outputs = capture_outputs(teacher=teacher, no_demos=True, rounds=1, **options)
    for text in outputs:
        assert "Keep the original" in text
        assert reason in text
        assert advice in text


def test_custom_metric_with_built_in_name_preserves_its_unit(capture_outputs):
    def score_output(output, row):
        return score_output_on_custom_scale(output, row)

    score_output.__name__ = "mae"
    result, outputs = capture_outputs(metric=score_output, strategy=build_fixed_strategy(RULE))
    gain = result.test.after - result.test.before
    for text in outputs:
        assert re.search(rf"{result.test.before:.3f} → 4.000 \(?\+{gain:.3f}", text)
        assert not re.search(r"\d points|\d\.\d%|lower is better", text)


def test_increased_error_is_worse_and_zero_is_unsigned(capture_outputs):
    def grade_response(messages):
        is_lenient = "Judge." in messages[0]["content"] and messages[-1]["content"][-1] in "05"
        instructions = "" if is_lenient else "## facts\nBe strict"
        return report_runs.grade_response([{"content": instructions}, messages[-1]])

    async def select_lenient_judge(search):
        force_best_prompt(search, search.best.rewrite(search.best.editable[0].name, "Judge."))

    result, outputs = capture_outputs(
        "Judge the response.",
        report_runs.generate_graded_rows(150),
        student=grade_response,
        strategy=select_lenient_judge,
        rubric=report_runs.RUBRIC,
        metric="mae",
    )
    assert result.verdict == "worse"
    for text in outputs:
        assert re.search(rf"\(lower is better\):? 0.000 → {result.test.after:.3f} \(?\+0", text)
        assert "-0.000" not in text


def test_exhausted_budget_shows_undecided_candidate_and_resume_command(
    capture_outputs, server, cli
):
    def generate_response_with_usage(body):
        is_expensive = expensive_counts and RULE in join_messages(body["messages"])
        token_count = expensive_counts.pop() if is_expensive else 40
        return build_completion(server.model(body["messages"]), usage=(token_count, 2))

    expensive_counts, server.generate_response = [8000] * 10, generate_response_with_usage
    options = {"student_price": (1, 1), "teacher_price": (1, 1), "concurrency": 1, "max_tokens": 5}
    options |= {"teacher": None, "budget": "$0.1", "strategy": "contrastive", **server.options}
    result, outputs = capture_outputs(data=generate_tickets(), **options)
    assert result.shipped == "original"
    for text in outputs:
        assert re.search(r"stopped the search after \d+ student calls, before candidate #1", text)
        assert "Candidate #1, undecided when the budget ran out" in text
        assert RULE in text
    command = re.search(r"```sh\nstrop (.*)\n", result.summary)[1]
    assert command.endswith("--budget '$0.2'")
    assert cli(*shlex.split(command), "--json").json["verdict"] == "improved"


def test_truncated_responses_are_noted_in_verdict(capture_outputs, server):
    def truncate_response(body):
        text = join_messages(body["messages"])
        is_truncated = not body.get("temperature") and "voucher" in text and RULE not in text
        return build_completion("Let me think", "length") if is_truncated else None

    server.intercept = truncate_response
    result, outputs = capture_outputs(**server.options, max_tokens=5)
    expected = f"{result.test.fixed} of the original's {result.test.n} responses were truncated"
    for text in outputs:
        verdict = text.rpartition("Ship the candidate")[2].partition("Next")[0]
        assert expected in verdict
        assert "and 0 of the candidate's" in verdict


def test_migration_reports_both_models_and_margin(capture_outputs):
    def route_ticket_with_rule(messages):
        return route_ticket([{"content": RULE}, *messages])

    _, outputs = capture_outputs(
        data=generate_tickets(150), current=route_ticket_with_rule, margin=0.1
    )
    for text in outputs:
        assert "Migrate to route_ticket with the candidate" in text
        assert "the original on route_ticket_with_rule with the candidate on route_ticket" in text
        assert "The margin allows a loss of 10 points." in text


def test_terminal_and_summary_collapse_unchanged_lines(capture_outputs):
    _, outputs = capture_outputs("\n".join(f"Rule {number} holds." for number in range(81)))
    for text in (outputs.terminal, outputs.summary):
        assert "80 unchanged lines" in text
        assert "Rule 40" not in text
        assert re.search(rf"Rule 80 holds. \+ ?{RULE}", text)


def test_summary_fence_contains_backticks_from_model(optimize):
    teacher = ticket_routing.build_rule_teacher(f"{RULE} <b>```")
    result = optimize(data=generate_tickets(90), teacher=teacher)
    assert result._repr_markdown_().startswith("## Strop: improved")
    assert "\n````diff\n" in result.summary
    assert "<summary>Edits, in order</summary>\n\n1. ```` Add:" in result.summary


def test_summary_omits_example_quoted_in_warning(optimize):
    def reject_request(messages):
        return f"I cannot help with {ticket_routing.find_ticket(messages)}."

    result = optimize(teacher=reject_request, budget=400)
    warning = result.events("warning")[0]["text"]
    assert re.search(r"t\d+x", warning)
    assert warning.partition(".")[0] in result.summary
    assert not re.search(r"t\d+x", result.summary)


def test_comparison_of_students_reports_better_model(cli, server):
    def dispatch_request_by_model(body):
        rule = RULE if body["model"] == "big" else ""
        return build_completion(route_ticket([{"content": rule}, *body["messages"]]))

    server.intercept = dispatch_request_by_model
    Path("a.txt").write_text(PROMPT)
    data = ticket_routing.write_csv("rows.csv", generate_tickets(30))
    flags = ["--student", "openai/small", "--student", "openai/big", "--base-url", server.url]
    stdout = cli("compare", data, "a.txt", *flags).stdout
    assert "openai/big is better than openai/small." in stdout
    assert re.search(r"a.txt +openai/big +100.0% +\+33.3 points", stdout)


@pytest.mark.parametrize(
    ("judge", "rule", "length_note"),
    [
        (support_logs.judge, support_logs.RULE, "3 to 6 words. Length alone does not explain"),
        (support_logs.length_judge, "Answer at length.", "3 to 12 words. Length explains the gain"),
    ],
)
def test_judged_run_shows_agreement_and_length_check(capture_outputs, judge, rule, length_note):
    options = {"teacher": support_logs.build_teacher(rule), "data": support_logs.generate_logs()}
    capture_outputs(None, student=judge, feedback="comment", out="judge", no_demos=True, **options)
    options |= {
        "student": support_logs.generate_student_response,
        "judge": judge,
        "metric": "judge:judge",
    }
    result, outputs = capture_outputs(support_logs.PROMPT, rounds=1, **options)
    check = result.test.judge
    for text in outputs:
        assert f"agrees with human ratings on {check.agreement:.0%} of {check.n} held-out" in text
        assert f"Responses went from {length_note}" in text


def test_label_issues_are_counted_in_summary_and_listed_in_page(capture_outputs):
    rows = generate_tickets()
    for row in rows[1::24]:
        row["label"] = "billing"
    _, outputs = capture_outputs(data=rows)
    assert all(re.search(r"The label may be wrong in \d+ rows?\.", text) for text in outputs)
    assert re.search(r"Label issues.*parcel [\w ]+ t\d+x Label ?billing", outputs.page)
    assert not re.search(r"t\d+x", outputs.summary)


def test_resume_of_moved_finished_run_prints_verdict(cli, optimize):
    optimize(data=generate_tickets(90), out="run")
    Path("run").rename("moved")
    stdout = cli("resume", "moved").stdout
    assert "Candidate #1 (tested): accuracy 100.0%" in stdout
    assert str(Path("moved/report.html")) in stdout
