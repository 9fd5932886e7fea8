"""The report's diff, candidates and plots."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from tests.fakes import report_runs, ticket_routing, tool_calling
from tests.fakes.chromium import DESKTOP_VIEWPORT, PHONE_VIEWPORT, click_copy_button


@pytest.fixture(scope="module")
def reflective_run(tmp_path_factory):
    return report_runs.optimize_prompt_in_directory(
        tmp_path_factory.mktemp("reflective"),
        ticket_routing.PROMPT,
        report_runs.MARKUP_ROWS,
        student=ticket_routing.route_ticket,
        teacher=ticket_routing.build_rule_teacher(report_runs.MARKUP_RULE),
        strategy="reflective",
        on_event=lambda event: None,  # the small population causes a warning
    )


def test_diff_highlights_words_collapses_context_and_links_to_slice(optimize, open_report):
    paragraph = (
        "Take care. " * 200 + "Tickets about a voucher belong to shipping." + " Go on." * 200
    )
    lines = [f"Rule {number} holds." for number in range(80)]
    edits = [
        {"old": "belong to shipping", "new": "belong to billing", "reason": "Money.", "slice": 1},
        {"new": "Use one word.", "reason": "Brevity."},
    ]
    prompt = "\n".join([*lines[:40], paragraph, *lines[40:]])
    page = open_report(
        optimize(prompt, teacher=ticket_routing.build_patch_teacher(edits), rounds=1)
    )
    expect(page.locator(".diff mark")).to_have_text(["shipping", "billing"])
    expect(page.locator(".diff summary")).to_have_text(["39 unchanged lines", "36 unchanged lines"])
    expect(page.locator(".diff aside")).to_contain_text(["Money.", "Brevity."])
    expect(page.locator(".diff ins").last).to_have_text("Use one word.")
    assert page.locator(".diff").bounding_box()["height"] < 2 * PHONE_VIEWPORT["height"]
    expect(page.get_by_text("Rule 20 holds.", exact=True)).to_be_hidden()
    page.locator(".diff summary").first.press("Enter")
    expect(page.get_by_text("Rule 20 holds.", exact=True)).to_be_visible()
    page.locator(".diff aside").get_by_role("link", name="voucher").click()
    expect(page.get_by_role("heading", name="Errors", exact=True)).to_be_in_viewport()


def test_rejected_candidate_shows_demonstrations_scores_and_competing_candidate(
    optimize, open_report
):
    def route_ticket_with_demos(messages):
        rule = ticket_routing.RULE if len(messages) > 2 else ""
        return ticket_routing.route_ticket([{"content": rule}, *messages])

    options = {"budget": 400, "allow_row_demos": True}
    page = open_report(
        optimize(student=route_ticket_with_demos, teacher=lambda messages: "", **options)
    )
    panel = page.locator(".panel", has_text="Rejected: candidate").filter(has_text="demonstr").first
    expect(panel.locator("summary").first).to_contain_text(re.compile("Rejected.*% → 100.0%", re.S))
    panel.locator("summary").first.press("Enter")
    expect(panel).to_contain_text(re.compile(r"candidate #\d \(an estimated 100.0%\) did"))
    expect(panel).to_contain_text(re.compile(r"Against the original on \d+ training rows"))
    panel.locator(".demos summary").click()
    demonstration = panel.locator(".demos .example").first
    expect(demonstration).to_contain_text(re.compile(r"Row \d+.*t\d+x", re.S))
    expect(page.locator("#search")).not_to_contain_text("did better")
    page.locator("#notes li", has_text="demonstrations").get_by_role("link").click()
    expect(page.locator("#demonstrations .example").first).to_be_in_viewport()


def test_tools_are_diffed_individually_and_failed_calls_are_shown(optimize, server, open_report):
    server.generate_response = tool_calling.generate_role_response
    options = {"program": tool_calling.run_agent, "tools": tool_calling.TOOLS, **server.options}
    prompts = {"agent": "Help the customer.\n{{text}}"}
    result = optimize(prompts, tool_calling.generate_orders(), teacher=None, rounds=1, **options)
    page = open_report(result)
    expect(page.locator("#score")).to_contain_text("Accuracy of tool calls")
    expected_diff = f"[tool trace] Looks. [tool trace] {tool_calling.CLUE}"
    expect(page.locator(".hunk:has(del)")).to_have_text(expected_diff)
    expect(page.locator(".hunk:has(del) + aside")).to_contain_text("for the slice")
    expect(page.locator(".diff aside")).to_have_count(2)
    assert click_copy_button(page, 1) == result.tools
    response = page.locator("#row-list .example").first.locator(".incorrect")
    response.get_by_text("3 steps").click()
    failed_call = re.compile(r"tool refund \(failed\)order: o\d+x.*has not arrived")
    expect(response.locator("li").nth(1)).to_contain_text(failed_call)


def test_ancestor_shows_gain_over_parent_and_no_examples_broken_by_child(chained_run, open_report):
    panel = open_report(chained_run).locator("#candidate-2")
    pattern = r"([\d.]+)% → ([\d.]+)% against candidate #1 on \d+ training rows"
    baseline_score, candidate_score = re.fullmatch(
        pattern, panel.locator(".scores").inner_text()
    ).groups()
    assert float(candidate_score) > float(baseline_score)
    expect(panel.locator(".badge")).to_have_text("Ancestor of best")
    expect(panel).to_contain_text("Not selected: candidate #3, its descendant, did better.")
    expect(panel).to_contain_text("Fixed against candidate #1")
    expect(panel).not_to_contain_text(re.compile("Rejected|Broken against"))


def test_race_scores_agree_with_fixed_and_broken_counts(chained_run, open_report):
    text = open_report(chained_run).locator("#search").text_content()
    pattern = r"(\d+) training rows: accuracy ([\d.]+)% → ([\d.]+)%, (\d+) fixed and (\d+) broken"
    races = [list(map(float, figures)) for figures in re.findall(pattern, text)]
    assert len(races) == 3
    for row_count, baseline_score, candidate_score, fixed, broken in races:
        assert candidate_score - baseline_score == pytest.approx(
            100 * (fixed - broken) / row_count, abs=0.1
        )


def test_population_search_shows_lineage_and_memory(reflective_run, open_report):
    page = open_report(reflective_run)
    expect(page.locator("#lineage .selected").last).to_contain_text("accuracy 100.0%")
    expect(page.locator("#memory")).to_contain_text("Be exact.")


def test_plot_labels_do_not_overlap_and_best_marker_is_drawn_last(reflective_run, open_report):
    page = open_report(reflective_run)
    plots = page.locator(".plot").all()
    assert len(plots) == 2
    for viewport, plot in itertools.product((DESKTOP_VIEWPORT, PHONE_VIEWPORT), plots):
        page.set_viewport_size(viewport)
        plot.scroll_into_view_if_needed()
        boxes = plot.locator("text").evaluate_all(
            "(texts) => texts.map((text) => text.getBoundingClientRect().toJSON())"
        )
        for first, second in itertools.combinations(boxes, 2):
            assert any(
                first[end] <= second[start] or second[end] <= first[start]
                for start, end in (("left", "right"), ("top", "bottom"))
            )
        best_dot = plot.locator("circle.selected").last
        assert best_dot.evaluate(
            """(dot) => {
                const { x, y, width, height } = dot.getBoundingClientRect();
                return document.elementFromPoint(x + width / 2, y + height / 2) === dot;
            }"""
        )
        name = best_dot.locator("title").text_content().partition(":")[0]
        expect(plot.locator(".label").first).to_contain_text(name)
