"""Simulates users who edit their data and run again in one project.

Each run is a real one: its split, holdout ledger, final test and verdict. Only the search is
replaced, by a strategy that always sends a new candidate to the test.
"""

import argparse
import asyncio
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.simulations import models
from benchmarks.simulations.models import hash_to_unit_interval
from strop.tasks.options_loader import load_options
from strop.workflows.optimize import start_run

type Rows = list[dict[str, str]]

PROMPT = "Answer yes or no."
TRUE_RULE = "Check the date."
RUN_COUNT = 6  # the first run and five reruns
BASELINE_ACCURACY, TRUE_GAIN, BROKEN_SHARE = 0.6, 0.1, 0.05


async def generate_student_response(messages: list[dict[str, str]]) -> str:
    """Only `TRUE_RULE` changes the accuracy. Any other prompt is correct on independent rows."""
    prompt, text = messages[0]["content"], messages[-1]["content"]
    if TRUE_RULE in prompt:
        upper_bound = BASELINE_ACCURACY + TRUE_GAIN + BROKEN_SHARE
        is_correct = BROKEN_SHARE <= hash_to_unit_interval(PROMPT, text) < upper_bound
    else:
        is_correct = hash_to_unit_interval(prompt, text) < BASELINE_ACCURACY
    return "yes" if is_correct == text.endswith(tuple("02468")) else "no"


def generate_datasets(user: int, row_count: int) -> Iterator[Rows]:
    """Yield a dataset, and then edits of it: each replaces 5% of the rows and shuffles them."""
    rng, step = random.Random(user), row_count // 20
    for start_index in range(0, RUN_COUNT * step, step):
        numbers = rng.sample(range(start_index, start_index + row_count), row_count)
        yield [{"text": f"u{user}q{n}", "label": "no" if n % 2 else "yes"} for n in numbers]


def run_candidate(rule: str, rows: Rows, output_directory: Path, seed: int) -> strop.Result:
    async def append_rule(search: strop.Search) -> None:
        models.force_candidate(search, f"{PROMPT} {rule}")

    options: dict[str, Any] = {"prompt": PROMPT, "data": rows, "strategy": append_rule}
    options |= {
        "student": generate_student_response,
        "teacher": generate_student_response,
        "metric": "exact",
    }
    return asyncio.run(start_run(load_options(options | {"out": output_directory, "seed": seed})))


def simulate_user(user: int, rules: list[str], row_count: int) -> list[strop.Result]:
    """Return the result of one run for each of `rules`, on data that is edited between runs."""
    with create_temporary_project() as project:
        datasets = generate_datasets(user, row_count)
        return [
            run_candidate(rule, next(datasets), project / f"run-{seed}", seed)
            for seed, rule in enumerate(rules)
        ]


def count_outcomes(results: list[strop.Result]) -> Counter[str]:
    """Whether any run reported "improved", and whether any would have at an uncorrected 0.05."""
    return Counter(
        improved=any(result.verdict == "improved" for result in results),
        uncorrected=any(r.test.p < 0.05 and r.test.after > r.test.before for r in results),
    )


def measure_false_positives(user_count: int) -> Counter[str]:
    """No candidate is better, and about 80 of 200 rows are test rows."""
    rules = [f"Think {'very ' * index}hard." for index in range(RUN_COUNT)]
    users = (simulate_user(user, rules, 200) for user in range(user_count))
    return sum(map(count_outcomes, users), Counter())


def measure_power(user_count: int) -> Counter[str]:
    """The third candidate truly gains 10 points, and the default budget tests 200 of 600 rows."""
    rules = ["Think hard.", "Think twice.", TRUE_RULE]
    users = (simulate_user(user, rules, 600)[-1:] for user in range(user_count))
    return sum(map(count_outcomes, users), Counter())


if __name__ == "__main__":
    studies = {"null": measure_false_positives, "power": measure_power}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--users", type=int, default=200)
    args = parser.parse_args()
    counts = studies[args.study](args.users)
    print(
        f'{counts["improved"]} of {args.users} users saw "improved"; '
        f"{counts['uncorrected']} would have with p < 0.05 on every use."
    )
