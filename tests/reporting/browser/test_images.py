"""Images in the report. The image of row N is N pixels wide."""

import base64
import re
import struct
from pathlib import Path

from playwright.sync_api import expect

import strop
from strop.reporting.html import images
from tests.fakes import ticket_routing


def encode_gif(width):
    pixel = b"\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
    return b"GIF89a" + struct.pack("<HH", width, 1) + pixel


def classify_width(messages):
    """Classifies multiples of 3 as odd, unless the prompt mentions 3."""
    url = next(part["image_url"]["url"] for part in messages[-1]["content"] if "image_url" in part)
    width = base64.b64decode(url.partition(",")[2])[6]
    return "odd" if width % 2 or (width % 3 == 0 and "3" not in messages[0]["content"]) else "even"


def write_image_rows(count):
    widths = range(1, count + 1)
    for width in widths:
        Path(f"{width}.gif").write_bytes(encode_gif(width))
    return [{"photo": f"{width}.gif", "label": "odd" if width % 2 else "even"} for width in widths]


def read_image_widths(page, selector):
    """Returns the width of the image of each example under `selector`, by row number."""
    pairs = page.locator(f"{selector} .example").evaluate_all(
        """(examples) => Promise.all(examples.map(async (example) => {
            const image = example.querySelector("img");
            await image?.decode();
            return [example.querySelector("h4").textContent.match(/\\d+/)[0], image?.naturalWidth];
        }))"""
    )
    return {int(row_number): width for row_number, width in pairs}


def test_images_are_embedded_in_slices_label_issues_and_rows(optimize, open_report):
    rows = write_image_rows(120)
    for row in rows[:30:14]:
        row["label"] = "even"
    teacher = ticket_routing.build_patch_teacher([{"new": "Mind multiples of 3.", "slice": 1}])
    result = optimize("Odd or even?", rows, student=classify_width, teacher=teacher, rounds=1)
    page = open_report(result)
    for selector in ("[id^=slice-]", "#row-list"):
        widths = read_image_widths(page, selector)
        assert list(widths) == list(widths.values()) != []
    strop.diagnose("Mind 3.", rows, student=classify_width, report="diagnosis.html")
    page = open_report("diagnosis.html")
    assert read_image_widths(page, "#label-issues") == {1: 1, 15: 15, 29: 29}
    issue = page.locator("#label-issues .example").first
    expect(issue).to_contain_text(re.compile(r"Label\s*even\s*Proposed\s*odd"))


def test_remote_modified_and_excess_images_are_omitted(optimize, open_report, server, monkeypatch):
    link = {"type": "image_url", "image_url": {"url": f"{server.url}/1.gif"}}
    rows = [{**row, "link": link} for row in write_image_rows(24)]
    result = optimize("Mind 3.", rows, student=classify_width, input=["photo", "link"])
    Path("1.gif").write_bytes(encode_gif(200))
    page = open_report(strop.write_report(result.run))
    expected_widths = {1: None} | {width: width for width in range(2, 25)}
    assert read_image_widths(page, "#row-list") == expected_widths
    expect(page.locator("#row-list img")).to_have_count(23)

    monkeypatch.setattr(images, "MAX_TOTAL_CHARS", 700)
    page = open_report(strop.write_report(result.run))
    assert 5 < page.locator("#row-list img").count() <= 10
    expect(page.locator("#row-list .example").last.get_by_text("not embedded")).to_have_count(2)
