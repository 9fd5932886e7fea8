"""Queries on a report in a Playwright page."""

import json

from playwright.sync_api import expect

PHONE_VIEWPORT = {"width": 390, "height": 800}
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}


def click_copy_button(page, index=0):
    """Returns the JSON that the copy button at `index` writes to the clipboard."""
    page.locator(".copy").nth(index).click()
    expect(page.locator("#copy-status")).to_contain_text("Copied")
    return json.loads(page.evaluate("navigator.clipboard.readText()"))


def count_green_elements(page):
    """Counts the elements of the verdict and the diff that have the success colour."""
    return page.evaluate(
        """[...document.querySelectorAll("#verdict *, #changes *")].filter(
            (node) => getComputedStyle(node, "::before").color === "rgb(20, 108, 60)").length"""
    )
