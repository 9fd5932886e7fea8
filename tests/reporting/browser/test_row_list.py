"""The report's list of rows: filters, search and navigation."""

import json
import re
import shutil
from pathlib import Path

from playwright.sync_api import expect

import strop
from strop.reporting.html import rows as report_rows
from tests.fakes import programs, ticket_routing
from tests.fakes.report_runs import MARKUP, MARKUP_ROWS, route_ticket_with_regression
from tests.fakes.ticket_routing import PROMPT, RULE, route_ticket

ROW = "#row-list .example"


def test_markup_in_prompt_and_data_is_escaped(markup_run, open_report):
    page = open_report(markup_run)
    expect(page.locator(".diff ins")).to_contain_text("<b id=injected>")
    page.get_by_role("searchbox").fill(" t17x <img")
    expect(page.locator(ROW)).to_have_count(1)
    expect(page.locator(ROW)).to_contain_text(MARKUP)


def test_broken_filter_matches_verdict_and_persists_after_back_navigation(markup_run, open_report):
    page, broken_count = open_report(markup_run), markup_run.test.broken
    rows, change, split = map(page.locator, (ROW, "[name=change]", "[name=split]"))
    page.get_by_role("link", name=f"See the {broken_count} broken").click()
    expect(rows).to_have_count(broken_count)
    expect(rows.first).to_be_in_viewport()
    page.go_back()
    expect(change).to_have_value("")
    expect(page.locator("#row-count")).to_have_text("240 rows, 25 shown.")

    change.select_option("broken")
    expect(page.locator("#row-count")).to_contain_text(f"{broken_count} test row")
    split.select_option("")
    assert rows.count() > broken_count
    split.select_option("validation")
    texts = rows.all_inner_texts()
    Path("other.html").write_text("Another page")
    open_report("other.html").go_back()
    expect(change).to_have_value("broken")
    expect(split).to_have_value("validation")
    assert rows.all_inner_texts() == texts != []


def test_diagnosis_lists_all_slice_errors_and_show_more_preserves_focus(open_report):
    result = strop.diagnose(PROMPT, MARKUP_ROWS[:180], student=route_ticket, report="page.html")
    assert result.slices[0]["error_rows"] == list(range(3, 181, 3))
    page = open_report("page.html")
    expect(page.locator("h1")).to_have_text('It fails most where the input mentions "voucher"')
    expect(page.locator("summary").first).to_contain_text("Significant on held-out rows")
    page.get_by_role("link", name="See all 60 errors").first.click()
    expect(page.locator("#row-count")).to_have_text("60 rows, 25 shown.")
    for expected_count in (50, 60, 60):
        page.locator("#show-more").press("Enter")
        expect(page.locator(ROW)).to_have_count(expected_count)
        expect(page.locator("#show-more")).to_be_focused()
    expect(page.locator("#show-more")).to_have_text("No more rows")
    expect(page.locator(f"{ROW}:has(.incorrect)", has_text="voucher")).to_have_count(60)


def test_search_matches_words_and_row_numbers_and_ignores_accents(chained_run, open_report):
    page = open_report(chained_run)
    for query, row_number, highlights in (
        ("row 319", 319, []),
        ("Row 31", 31, []),
        ("#319", 319, []),
        ("zeppelin", 5, ["zeppelin"]),
        ("bike mudguards", 14, ["Mudguards", "bike"]),
        ("fixed", 10, ["fixed"]),
        ("cafe strasse", 8, ["Café", "Straße"]),
        ("CAFE\u0301", 8, ["Café"]),
        ("abc won't", 9, ["\uff21\uff22\uff23", "won\u2019t"]),
    ):
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(f"{ROW} .input h4")).to_have_text([re.compile(f"^Row {row_number},")])
        expect(page.locator("#row-list mark")).to_have_text(highlights)
    page.get_by_role("searchbox").fill("t4x")
    expect(page.locator(ROW)).not_to_contain_text("zeppelin")
    page.get_by_role("button", name="Show all").click()
    expect(page.locator(ROW)).to_contain_text(
        "so it goes " * 145 + "zeppelin" + " so it goes" * 145
    )


def test_row_link_moves_focus_and_row_fits_mobile_viewport(chained_run, open_report):
    page = open_report(chained_run)
    page.get_by_role("link", name=re.compile(r"See the \d+ fixed")).press("Enter")
    expect(page.locator("#rows h2")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_role("searchbox")).to_be_focused()
    for field in page.locator(ROW).first.locator(".field").all():
        expect(field).to_be_in_viewport(ratio=1)
    assert page.locator("#row-list .correct p").first.bounding_box()["height"] < 30


def test_filters_persist_after_navigation_and_implied_split_is_cleared(chained_run, open_report):
    page = open_report(chained_run)
    change, split = page.locator("[name=change]"), page.locator("[name=split]")
    change.select_option("fixed")
    for section in ("Prompt", "Rows"):
        page.locator("nav").get_by_role("link", name=section).click()
    page.wait_for_url(re.compile("change=fixed"))
    page.reload()
    expect(page.locator("#row-count")).to_contain_text(f"{chained_run.test.fixed} test rows")
    change.select_option("")
    expect(split).to_have_value("")
    split.select_option("test")
    for outcome in ("fixed", ""):
        change.select_option(outcome)
    expect(split).to_have_value("test")


def test_row_with_missing_score_is_neither_fixed_nor_incorrect(chained_run, open_report):
    shutil.copytree(chained_run.run, "run")
    path = Path("run/events.jsonl")
    events = list(map(json.loads, path.read_text().splitlines()))
    baseline_traces = [event for event in events if event["kind"] == "traces"][-2]["traces"]
    next(trace for trace in baseline_traces if not trace["value"])["missing"] = "the judge failed"
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    page = open_report(strop.write_report("run"))
    page.select_option("[name=change]", "fixed")
    expect(page.locator("#row-count")).to_contain_text(f"{chained_run.test.fixed - 1} test rows")
    page.select_option("[name=change]", "missing")
    expect(page.locator("#row-list .missing h4")).to_have_text(["Original: no score"])
    expect(page.locator("#row-list .missing")).to_contain_text("because the judge failed")


def test_broken_row_shows_feedback_and_program_steps(optimize, open_report):
    def score_output(output, row):
        return {"value": output == row["label"], "feedback": f"It belongs to {row['label']}."}

    def generate_stage_response(messages):
        is_last = "\nTeam: " in ticket_routing.join_messages(messages)
        return (
            programs.generate_stage_response(messages)
            if is_last
            else route_ticket_with_regression(messages)
        )

    options = {
        "program": programs.route_ticket,
        "metric": score_output,
        "student": generate_stage_response,
    }
    page = open_report(optimize(programs.PROMPTS, budget=1500, rounds=1, **options))
    page.select_option("[name=change]", "broken")
    response = page.locator(ROW).first.locator(".incorrect")
    expect(response).to_contain_text("It belongs to shipping.")
    response.get_by_text("3 steps").click()
    expect(response.locator("li")).to_contain_text(["classify", "found: false", "team: billing"])


def test_row_shows_judge_reason(open_report):
    def judge_response(messages):
        is_billing = "<response>billing" in ticket_routing.join_messages(messages)
        return json.dumps({"reason": "Kind." if is_billing else "Curt.", "grade": 4 * is_billing})

    options = {"student": route_ticket, "teacher": judge_response, "metric": "rubric:Be kind."}
    strop.compare(RULE, PROMPT, ticket_routing.generate_tickets(9), report="page.html", **options)
    page = open_report("page.html")
    page.select_option("[name=change]", "broken")
    expect(page.locator(ROW).first.locator(".muted")).to_have_text(["Kind.", "Curt."])


def test_texts_beyond_size_limit_are_truncated_with_notice(open_report, monkeypatch):
    monkeypatch.setattr(report_rows, "MAX_TOTAL_CHARS", 50_000)
    rows = [
        {**row, "text": f"{row['text']}.{' so' * 10_000}"}
        for row in ticket_routing.generate_tickets(10)
    ]
    strop.compare(RULE, PROMPT, rows, student=route_ticket, report="page.html")
    assert Path("page.html").stat().st_size < 100_000
    expect(open_report("page.html").locator("#rows")).to_contain_text("truncated in the middle")
