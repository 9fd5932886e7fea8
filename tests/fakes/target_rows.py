"""Datasets that differ only in their targets, and a student with one response."""

import json

import strop

SOLUTION_TEXT = "Ann has 3 bags of 4 apples each, so she has 3 * 4 apples.\n"


def build_target_rows(targets, column="label"):
    return [{"text": f"row {n}", column: target} for n, target in enumerate(targets)]


def evaluate_response(response, targets, column="label", **options):
    text = response if isinstance(response, str) else json.dumps(response)
    rows = build_target_rows(targets, column)
    return strop.evaluate("Answer.", rows, student=lambda _: text, target=column, **options)
