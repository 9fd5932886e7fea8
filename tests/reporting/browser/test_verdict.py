"""The report's first screen."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import strop
from tests.fakes import support_logs, ticket_routing
from tests.fakes.chromium import click_copy_button, count_green_elements
from tests.fakes.forced_candidate import run_final_test
from tests.fakes.report_runs import MARKUP_ROWS
from tests.fakes.ticket_routing import PROMPT, RULE, route_ticket


def test_initial_viewport_shows_decision_gain_and_cost(optimize, open_report):
    result = run_final_test(optimize, 20, 1, ("Sort it. " * 60).strip(), student_price=(2, 8))
    page, tokens, cost = open_report(result), result.test.tokens, result.test.cost
    assert cost.after == pytest.approx((2 * 136 + 8 * 1) / 1e6, rel=0.01)
    for selector, text in (
        ("h1", "Ship the candidate"),
        ("#score", "Accuracy on 60 test rows 35.0% → 66.7% +31.7 points"),
        ("#cost", f"Tokens per call 5 → 137 {tokens.after / tokens.before:.1f} times"),
        ("#cost", f"Cost per 1,000 calls ${1000 * cost.before:.4f} → ${1000 * cost.after:.2f}"),
        ("#next-step p", "prompt.json"),
    ):
        expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    zero, bar, dot = (
        page.locator(f".interval-chart .{name}").bounding_box() for name in ("tick", "range", "dot")
    )
    low, high = result.test.ci
    assert (bar["x"] - zero["x"]) / bar["width"] == pytest.approx(low / (high - low), rel=0.02)
    assert bar["x"] < dot["x"] < bar["x"] + bar["width"]
    assert count_green_elements(page)


def test_copy_button_copies_shipped_prompt_or_selects_it_when_denied(markup_run, open_report):
    page = open_report(markup_run)
    assert click_copy_button(page) == markup_run.messages
    page.evaluate("void (navigator.clipboard.writeText = () => Promise.reject(new Error()))")
    page.click(".copy")
    expect(page.locator("#copy-status")).to_contain_text("denied")
    assert json.loads(page.evaluate("getSelection().toString()")) == markup_run.messages


@pytest.mark.parametrize(
    ("fixed", "broken", "options", "badge"),
    [
        (2, 3, {}, "Worse"),
        (0, 1, {"text": "Sort.", "goal": "cheaper"}, "Unproven"),
        (5, 3, {}, "Unproven"),
        (25, 3, {"constraint": "broken:0.05"}, "Ruled out"),
    ],
)
def test_unshipped_candidate_is_not_green(optimize, open_report, fixed, broken, options, badge):
    result = run_final_test(optimize, fixed, broken, **options)
    page, [event] = open_report(result), result.events("result")
    expect(page.locator("h1")).to_have_text("Keep the original")
    expect(page.locator(".reason")).to_have_text(f"{badge} {event['why']}")
    expect(page.locator("#changes h2")).to_have_text("The candidate, which does not ship")
    assert count_green_elements(page) == 0
    assert click_copy_button(page) == result.original.template


def test_run_without_gain_shows_original_and_its_errors(optimize, open_report):
    teacher = ticket_routing.build_patch_teacher(["Hm."])
    page = open_report(optimize(teacher=teacher, no_demos=True, rounds=1))
    expect(page.locator("#next-step code").first).to_have_text("--teacher")
    expect(page.locator("#changes")).to_contain_text("The prompt to keep The original, unchanged")
    expect(page.locator("#slices")).to_contain_text('the input mentions "voucher"')
    page.get_by_role("link", name="See the incorrect rows").click()
    expect(page.locator("#row-list .example").first).to_contain_text("Original: incorrect")
    expect(page.locator("#row-list")).not_to_contain_text("Candidate")


def test_comparison_shows_files_and_lists_better_prompt_first(open_report):
    paths = Path("old.md"), Path("new.md")
    for path, text in zip(paths, (RULE, PROMPT), strict=True):
        path.write_text(text)
    strop.compare(*paths, MARKUP_ROWS[:30], student=route_ticket, report="significant.html")
    page = open_report("significant.html")
    expect(page.locator("h1")).to_have_text("old.md is better than new.md")
    expect(page.locator(".subtitle")).to_contain_text("student route_ticket")

    assert strop.compare(*paths, MARKUP_ROWS[:9], student=route_ticket, report="small.html").passed
    page = open_report("small.html")
    expect(page.locator("h1")).to_have_text("Neither is clearly better")
    expect(page.locator(".reason")).to_contain_text("old.md did better than new.md")
    assert count_green_elements(page) == 0
    expect(page.locator(".copy")).to_have_text(["Copy old.md", "Copy new.md"])
    assert [click_copy_button(page, index)[0]["content"] for index in (0, 1)] == [RULE, PROMPT]


@pytest.mark.parametrize(
    ("command", "prompts"), [(strop.compare, [RULE, PROMPT]), (strop.diagnose, [PROMPT])]
)
def test_skipped_rows_warning_is_in_initial_viewport(open_report, command, prompts):
    rows = MARKUP_ROWS[:45] + [{**row, "label": ""} for row in MARKUP_ROWS[45:57]]
    with pytest.warns(UserWarning, match="skipped") as warnings:
        command(*prompts, rows, student=route_ticket, report="page.html")
    notes = open_report("page.html").locator("#notes")
    expect(notes).to_contain_text(str(warnings[0].message))
    expect(notes).to_be_in_viewport()


def test_diagnosis_without_errors_suggests_no_pattern(open_report):
    strop.diagnose(RULE, MARKUP_ROWS[:12], student=route_ticket, report="diagnosis.html")
    page = open_report("diagnosis.html")
    expect(page.locator("h1")).to_have_text("No errors")
    expect(page.locator("#next-step")).not_to_contain_text("pattern")


def test_running_run_is_distinguished_from_stopped_run(open_report):
    def write_report_and_stop(event):
        if event["kind"] == "baseline":
            shutil.copy(strop.write_report("run"), "live.html")
            raise InterruptedError

    models = {"student": route_ticket, "teacher": ticket_routing.teacher}
    with pytest.raises(InterruptedError):
        strop.optimize(
            PROMPT, MARKUP_ROWS[:60], out="run", on_event=write_report_and_stop, **models
        )
    page = open_report("live.html")
    expect(page.locator("#status")).to_have_text("Still running")
    expect(page.locator("#next-step")).not_to_contain_text(re.compile("resume", re.I))
    page = open_report(strop.write_report("run"))
    expect(page.locator(".command")).to_have_text("strop resume run")


def test_judge_run_shows_rubric_and_judged_run_shows_dimensions(optimize, open_report):
    teacher, rows = support_logs.build_teacher(support_logs.RULE), support_logs.generate_logs()
    options = {"student": support_logs.judge, "feedback": "comment", "out": "judge"}
    page = open_report(optimize(None, rows, teacher=teacher, **options))
    expect(page.locator("h1")).to_have_text("Use the judge as generated")
    expect(page.locator("#next-step")).to_contain_text("--metric judge:judge")
    expect(page.locator("#rubric")).to_contain_text("next_step (1 to 3)Does it say what to do")

    models = {"student": support_logs.generate_student_response, "judge": support_logs.judge}
    result = optimize(support_logs.PROMPT, rows, teacher=teacher, metric="judge:judge", **models)
    page = open_report(result)
    expect(page.locator("#dimensions")).to_contain_text(
        re.compile("next_step.*0.0% → 100.0%", re.S)
    )
    expect(page.locator("#row-list .incorrect").first).to_contain_text("next_step 1 of 3: no next")
