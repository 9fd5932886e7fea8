"""Runs whose test labels and whose reviewer can disagree, and a reviewer's spreadsheet."""

import csv
from pathlib import Path

from tests.fakes.forced_candidate import build_fixed_strategy
from tests.fakes.ticket_routing import write_csv

ORIGINAL, CANDIDATE = "Sort it, ok?", "Sort it now."
TEST_SIZE, DIFFERING_COUNT = 100, 30


def classify_number(messages):
    """The original answers "no" and the candidate "yes" below `DIFFERING_COUNT`."""
    number = int(messages[-1]["content"].split()[0])
    if number < DIFFERING_COUNT:
        return "yes" if CANDIDATE in messages[0]["content"] else "no"
    return "yes" if number % 2 else "no"


def generate_rows(favoured_arm):
    """Returns rows with model labels under which `favoured_arm` wins every differing row."""
    label = "yes" if favoured_arm == "candidate" else "no"
    return [
        {
            "text": str(number),
            "label": label if number < DIFFERING_COUNT else "yes" if number % 2 else "no",
            "label_source": "model",
        }
        for number in range(TEST_SIZE + 60)
    ]


def run_optimization_with_files(
    optimize, favoured_arm="candidate", rows=None, original=ORIGINAL, **options
):
    """Returns a run on prompt.md, data.csv and test.csv in the working directory."""
    rows = rows or generate_rows(favoured_arm)
    Path("prompt.md").write_text(original)
    write_csv("data.csv", rows[TEST_SIZE:])
    write_csv("test.csv", rows[:TEST_SIZE])
    options = {"student": classify_number, "strategy": build_fixed_strategy(CANDIDATE), **options}
    return optimize(Path("prompt.md"), "data.csv", test="test.csv", input=["text"], **options)


def choose_output(question, expected):
    """Returns the side of `question` whose output is `expected`."""
    return "a" if question["output_a"] == expected else "b"


def read_sheet(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_review_sheet(path, choose, **dialect):
    """Sets the choice of each row of the file `path` to `choose(row)`."""
    return write_csv(path, [{**row, "choice": choose(row)} for row in read_sheet(path)], **dialect)
