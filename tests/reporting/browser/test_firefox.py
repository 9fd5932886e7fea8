"""The clipboard and history navigation, where Firefox differs most from Chromium."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.fakes.firefox import CONTROL_KEY, launch_firefox

pytestmark = pytest.mark.skipif(
    not shutil.which("firefox-esr") and "CI" not in os.environ, reason="needs firefox-esr"
)

ROW_COUNT = "document.getElementById('row-count').textContent"
COPY_STATUS = "document.getElementById('copy-status').textContent"
FILTER_STATE = f"({{...Object.fromEntries(new FormData(document.forms[0])), count: {ROW_COUNT}}})"


@pytest.fixture(scope="module")
def firefox():
    with launch_firefox() as browser:
        yield browser


def test_copy_button_copies_shipped_prompt_or_selects_it_when_denied(markup_run, firefox):
    firefox.open_file(markup_run.run / "report.html")
    firefox.click_element(".copy")
    firefox.wait_until(f"{COPY_STATUS}.startsWith('Copied')")
    firefox.click_element("[name=query]")
    firefox.press_keys(CONTROL_KEY, "v")
    assert json.loads(firefox.evaluate_script(FILTER_STATE)["query"]) == markup_run.messages

    firefox.evaluate_script("void (navigator.clipboard.writeText = () => Promise.reject(Error()))")
    firefox.click_element(".copy")
    firefox.wait_until(f"{COPY_STATUS}.includes('denied')")
    selection = "document.activeElement.value.slice(0, document.activeElement.selectionEnd)"
    assert json.loads(firefox.evaluate_script(selection)) == markup_run.messages


def test_back_navigation_and_reload_restore_filters(markup_run, firefox):
    firefox.open_file(markup_run.run / "report.html")
    initial_state, fixed_count = firefox.evaluate_script(FILTER_STATE), markup_run.test.fixed
    firefox.click_element("#score a")
    firefox.wait_until(f"{ROW_COUNT}.includes('test')")
    state = firefox.evaluate_script(FILTER_STATE)
    assert (state["query"], state["change"], state["split"]) == ("", "fixed", "test")
    assert state["count"].startswith(f"{fixed_count} test rows")

    firefox.click_element("[name=query]")
    for letter in "red":
        firefox.press_keys(letter)
    state = firefox.evaluate_script(FILTER_STATE)
    assert state["query"] == "red"
    assert int(state["count"].split()[0]) < fixed_count
    Path("other.html").write_text("Another page")
    firefox.open_file(Path("other.html"))
    firefox.navigate_back()
    assert firefox.evaluate_script(FILTER_STATE) == state
    firefox.reload_page()
    assert firefox.evaluate_script(FILTER_STATE) == state
    firefox.navigate_back()
    firefox.wait_until(f"!{ROW_COUNT}.includes('test')")
    assert firefox.evaluate_script(FILTER_STATE) == initial_state
