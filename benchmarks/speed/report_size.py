"""How long a report of many rows takes to open in Chromium, and to search."""

import argparse
import random
import shutil
import statistics
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.simulations import models

LOAD_COUNT = 5
COUNT_SCRIPT = "document.getElementById('row-count').textContent"


def measure_report(rows: int, chars: int) -> str:
    """Times the report of a comparison, since that contains both prompts' outputs on every row."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(20_000)]
    data = [
        {**row, "text": f"{row['text']} {' '.join(rng.choices(vocabulary, k=chars // 6))}"[:chars]}
        for row in models.generate_rows(rows, 0)
    ]
    better = f"{models.PROMPT} {models.RULE.format('case1', 'beta')}"
    with create_temporary_project() as project:
        path = Path(project, "report.html")
        strop.compare(models.PROMPT, better, data, student=classify_prefix, report=path)
        load_seconds, cpu_seconds, search_seconds = measure_page_times(path, rows)
        megabytes = path.stat().st_size / 1e6
    return (
        f"{rows:,} rows of {chars:,} characters: {megabytes:.1f} MB, opens in {load_seconds:.2f} s "
        f"({cpu_seconds:.2f} s of the page's CPU), "
        f"first search in {search_seconds:.2f} s (medians of {LOAD_COUNT})."
    )


async def classify_prefix(messages: list[dict[str, str]]) -> str:
    return await models.classify_request([{"content": m["content"][:200]} for m in messages])


def measure_page_times(path: Path, rows: int) -> list[float]:
    """The seconds until the first rows show, and until a search has narrowed them to one."""
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(LOAD_COUNT):
            page = browser.new_page()
            devtools = page.context.new_cdp_session(page)
            devtools.send("Performance.enable")
            start_time = time.monotonic()
            page.goto(path.as_uri())
            assert page.evaluate(COUNT_SCRIPT) == f"{rows:,} rows, 25 shown."
            load_time = time.monotonic()
            metrics = {
                m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]
            }
            page.fill("[name=query]", f"r0x{rows - 1}")
            assert page.evaluate(COUNT_SCRIPT) == "1 row."
            times.append(
                (load_time - start_time, metrics["ProcessTime"], time.monotonic() - load_time)
            )
            page.close()
    return [statistics.median(column) for column in zip(*times, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--chars", type=int, default=500)
    print(measure_report(**vars(parser.parse_args())))
