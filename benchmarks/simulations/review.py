"""Simulates reviews under several stopping and skipping policies, with and without a true gain.

The first table runs the review's test alone. With --runs, real runs whose model labels favour the
candidate on every differing row are reviewed through the CSV file.
"""

import argparse
import csv
import random
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.simulations.models import force_candidate, hash_to_unit_interval
from strop.metrics.score import Score
from strop.objectives.decision import DecisionPolicy, decide_verdict
from strop.statistics.hypothesis import PairedScores
from strop.statistics.paired import compute_mcnemar_p
from strop.statistics.result import TestResult
from strop.statistics.review import PREFERENCE, UNREVIEWED, ReviewTest

# The gain of each row under human judgment. None is a row whose outputs are equal.
type Gains = Sequence[int | None]

ROW_COUNT, PROMPT, RULE = 200, "Answer yes or no.", "Check the date."
# The shares of rows that the candidate fixes and breaks. Another 2% differ, and tie.
SCENARIOS = {"null": (0.1, 0.1), "+5": (0.09, 0.04), "+10": (0.13, 0.03), "+20": (0.23, 0.03)}
TIE_SHARE = 0.02


def sample_gains(rng: random.Random, fixed_share: float, broken_share: float) -> Gains:
    weights = [fixed_share, broken_share, TIE_SHARE]
    return rng.choices([1, -1, 0, None], [*weights, 1 - sum(weights)], k=ROW_COUNT)


def build_scores(gains: Gains, reviewed_indices: set[int]) -> PairedScores:
    baseline, candidate = (
        [
            Score(gain == winning_gain) if gain is None or index in reviewed_indices else UNREVIEWED
            for index, gain in enumerate(gains)
        ]
        for winning_gain in (-1, 1)
    )
    return PairedScores(PREFERENCE, baseline, candidate, range(len(gains)))


def run_review(
    gains: Gains, is_answered: Callable[[int], bool], should_stop: Callable[[TestResult], bool]
) -> tuple[TestResult, int]:
    """Returns the result and the number of choices. `is_answered` takes the gain of a row."""
    test, reviewed_indices = ReviewTest(tuple(gain is not None for gain in gains)), set[int]()
    for index, gain in enumerate(gains):
        if gain is not None and is_answered(gain):
            reviewed_indices.add(index)
            scores = build_scores(gains, reviewed_indices)
            if test.should_stop(scores) and should_stop(test.compute_result(scores)):
                break
    return test.compute_result(build_scores(gains, reviewed_indices)), len(reviewed_indices)


def review_in_order(gains: Gains) -> tuple[TestResult, int]:
    return run_review(gains, lambda gain: True, lambda result: True)


def review_until_significant(gains: Gains) -> tuple[TestResult, int]:
    """The worst stopping time: the first at which the verdict would be "improved"."""
    return run_review(gains, lambda gain: True, lambda result: result.has_significant_gain)


def review_only_wins(gains: Gains) -> tuple[TestResult, int]:
    """A reviewer who recognizes the arms, and skips each row that the candidate loses."""
    return run_review(gains, lambda gain: gain >= 0, lambda result: result.has_significant_gain)


REVIEWERS = {
    "in order": review_in_order,
    "stops when significant": review_until_significant,
    "skips losses": review_only_wins,
}


def simulate_reviews(scenario: str, reviewer: str, review_count: int) -> dict[str, float]:
    """Returns the rates of "improved" and of coverage, and the mean number of choices."""
    rng, (fixed_share, broken_share) = random.Random(scenario), SCENARIOS[scenario]
    outcomes = []
    for _ in range(review_count):
        gains = sample_gains(rng, fixed_share, broken_share)
        result, choice_count = REVIEWERS[reviewer](gains)
        fixed, broken = gains.count(1), gains.count(-1)
        low, high = result.statistics.ci
        outcomes.append(
            {
                "improved": decide_verdict(result, DecisionPolicy()).verdict == "improved",
                "full test": fixed > broken and compute_mcnemar_p(fixed, broken) < result.alpha,
                "coverage": low <= fixed_share - broken_share <= high,
                "choices": choice_count,
            }
        )
    return {name: fmean(outcome[name] for outcome in outcomes) for name in outcomes[0]}


async def generate_student_response(messages: list[dict[str, str]]) -> str:
    """`RULE` flips the answer on a fifth of the rows."""
    text = messages[-1]["content"]
    is_flipped = RULE in messages[0]["content"] and hash_to_unit_interval("flip", text) < 0.2
    return "yes" if (hash_to_unit_interval("base", text) < 0.5) != is_flipped else "no"


def run_biased_optimization(seed: int, row_count: int, output_directory: Path) -> strop.Result:
    """Returns a run with `row_count` test rows, whose model labels are the candidate's outputs."""

    async def append_rule(search: strop.Search) -> None:
        force_candidate(search, f"{PROMPT} {RULE}")

    rows = []
    for text in (f"s{seed}q{number}" for number in range(row_count + 200)):
        is_yes = (hash_to_unit_interval("base", text) < 0.5) != (
            hash_to_unit_interval("flip", text) < 0.2
        )
        rows.append({"text": text, "label": "yes" if is_yes else "no", "label_source": "model"})
    return strop.optimize(
        PROMPT,
        rows[:100],
        val=rows[100:200],
        test=rows[200:],
        student=generate_student_response,
        teacher=lambda messages: "",
        strategy=append_rule,
        budget=1000 + 5 * row_count,
        out=output_directory,
    )


def review_null_run(seed: int) -> tuple[str, str]:
    """Returns the scored and the reviewed verdict, where the true label is a coin flip.

    The reviewer fills in a random number of rows, and imports the file.
    """
    with create_temporary_project() as directory:
        result = run_biased_optimization(seed, ROW_COUNT, directory / "run")
        rng, path = random.Random(seed), directory / "review.csv"
        strop.review(result.run, export=path)
        header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        for row in rows[: rng.choice([len(rows), rng.randint(1, len(rows))])]:
            row[-1] = "a" if row[header.index("output_a")] == rng.choice(["yes", "no"]) else "b"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return result.verdict, strop.review(result.run, import_=path).verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=1000, help="for each line of the table")
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    lines = [("null", name) for name in REVIEWERS]
    lines += [(scenario, "in order") for scenario in SCENARIOS if scenario != "null"]
    for scenario, reviewer in lines if arguments.reviews else ():
        means = simulate_reviews(scenario, reviewer, arguments.reviews)
        print(
            scenario, reviewer, *(f"{name} {mean:.3f}" for name, mean in means.items()), sep=" | "
        )
    verdicts = Counter(map(review_null_run, range(arguments.runs)))
    for (scored, reviewed), count in verdicts.most_common():
        print(f"null, biased model labels | scored {scored} | reviewed {reviewed} | {count}")


if __name__ == "__main__":
    main()
