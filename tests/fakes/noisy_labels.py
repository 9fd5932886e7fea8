"""Rows with flipped labels, and models with a fixed prediction for each row."""

import json
import random
import re

from tests.fakes.hashing import hash_to_unit_interval

LABELS = ["ant", "bee", "cat", "dog"]
FLIPPED_ROWS = {8, 41, 77, 102, 150, 171, 204, 233}


def flip_labels(rows, row_numbers=FLIPPED_ROWS):
    """Returns `rows` with the next label, in sorted order, at each of the 1-based `row_numbers`."""
    labels = sorted({row["label"] for row in rows})
    next_labels = dict(zip(labels, labels[1:] + labels[:1], strict=True))
    return [
        {**row, "label": next_labels[row["label"]]} if number in row_numbers else row
        for number, row in enumerate(rows, 1)
    ]


def generate_random_rows(count=300, labels=LABELS):
    """Returns rows whose words are independent of their labels."""
    rng = random.Random(0)
    return [{"text": f"item n{n}", "label": rng.choice(labels)} for n in range(count)]


def generate_predictions(rows, accuracy=1.0):
    """Returns a prediction for the text of each of `rows`, with the expected `accuracy`."""
    labels = sorted({row["label"] for row in rows})

    def predict_label(row):
        if hash_to_unit_interval(row["text"]) < accuracy:
            return row["label"]
        others = [label for label in labels if label != row["label"]]
        return others[int(hash_to_unit_interval("which", row["text"]) * len(others))]

    return {row["text"]: predict_label(row) for row in rows}


def build_student(predictions):
    return lambda messages: predictions[messages[-1]["content"]]


def build_annotator(predictions):
    """Returns a teacher that labels rows with `predictions`, and records its `requests`."""

    def annotate_rows(messages):
        annotate_rows.requests.append(request := messages[0]["content"])
        rows = re.findall(r'<row number="(\d+)">(.*?)</row>', request)
        answers = [{"row": int(n), "label": predictions[text], "sure": 98} for n, text in rows]
        return json.dumps({"answers": answers})

    annotate_rows.requests = []
    return annotate_rows


def get_row_numbers(issues):
    return [issue["row"] for issue in issues]
