"""Rows and outputs in which one slice has a high error rate."""

import random

from tests.fakes.ticket_routing import FILLER


def generate_rows(seed, count=300):
    rng = random.Random(seed)
    return [
        {
            "text": " ".join(
                [*rng.sample(FILLER, 4), *["refund"] * (rng.random() < 0.25), f"n{n}"]
            ),
            "region": rng.choice(["north", "south", "east", "west"]),
            "amount": rng.randrange(500),
            "label": rng.choice(["yes", "no"]),
        }
        for n in range(count)
    ]


def generate_outputs(seed, rows, is_planted, error_output=None):
    """The error rate is 70% on the rows for which `is_planted` is true, and 10% on the rest."""
    rng = random.Random(-seed - 1)
    return [
        (error_output or {"yes": "no", "no": "yes"}[row["label"]])
        if rng.random() < (0.7 if is_planted(row) else 0.1)
        else row["label"]
        for row in rows
    ]
