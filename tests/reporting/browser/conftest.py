"""One Chromium page at the width of a phone, and the runs that these tests share."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import strop
from tests.fakes import report_runs, ticket_routing
from tests.fakes.chromium import PHONE_VIEWPORT
from tests.fakes.http_server import ScriptedServer


@pytest.fixture(scope="package")
def server():
    """Shared, since a server cannot start while Playwright's event loop runs in this thread."""
    with contextlib.closing(ScriptedServer()) as scripted_server:
        yield scripted_server


@pytest.fixture(scope="package")
def shared_page(server):
    if not shutil.which("chromium") and "CI" not in os.environ:  # .ci/run installs it
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def open_report(shared_page):
    """Opens a report. On teardown, asserts no script injection, network request or overflow."""
    page, urls, errors = shared_page, [], []
    listeners = {
        "request": lambda request: urls.append(request.url),
        "pageerror": lambda error: errors.append(error),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_viewport_size(PHONE_VIEWPORT)
    query = f"?{os.urandom(4).hex()}"  # forces a load, even if the last test had the same report

    def open_page(source):
        path = source.run / "report.html" if isinstance(source, strop.Result) else Path(source)
        page.goto(path.resolve().as_uri() + query)
        return page

    yield open_page
    has_run, injected_element, width = page.evaluate(
        """() => {
            for (const details of document.querySelectorAll("details")) details.open = true;
            const injected = document.querySelector("#injected, img:not([src^=data])");
            return [window.ran, injected, document.documentElement.scrollWidth];
        }"""
    )
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (has_run, injected_element, errors) == (None, None, [])
    assert width <= PHONE_VIEWPORT["width"]
    assert [url for url in urls if not url.startswith(("file:", "data:"))] == []


@pytest.fixture(scope="package")
def markup_run(tmp_path_factory):
    """A run with HTML in its prompt, rows and patch. The candidate ships, and breaks some rows."""
    edit = {"new": report_runs.MARKUP_RULE, "reason": report_runs.MARKUP, "slice": 1}
    patch = {"summary": report_runs.MARKUP, "edits": [edit]}
    return report_runs.optimize_prompt_in_directory(
        tmp_path_factory.mktemp("markup"),
        f"{ticket_routing.PROMPT} <i id=injected>",
        report_runs.MARKUP_ROWS,
        student=report_runs.route_ticket_with_regression,
        teacher=ticket_routing.build_patch_teacher(["Hm."], patch),
    )


@pytest.fixture(scope="package")
def chained_run(tmp_path_factory):
    """A run whose three edits build on each other. Each fixes one of `TOPICS`."""
    rows, padding = report_runs.generate_topic_tickets(330), "so it goes " * 145
    rows[4]["text"] += f". {padding}zeppelin {padding}"
    rows[7]["text"] += " at the Café Straße"
    rows[8]["text"] += " \uff21\uff22\uff23 won\u2019t open"
    rows[9]["text"] += ". Get it fixed."
    rows[13]["text"] += ". Mudguards for my\nbike, please."
    patches = ([f"All {topic} tickets are billing."] for topic in report_runs.TOPICS)
    return report_runs.optimize_prompt_in_directory(
        tmp_path_factory.mktemp("chained"),
        ticket_routing.PROMPT,
        rows,
        student=report_runs.route_ticket_by_learned_topics,
        teacher=ticket_routing.build_patch_teacher(*patches),
        no_demos=True,
        metric="exact",
        budget=1200,
    )
