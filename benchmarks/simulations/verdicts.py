"""Simulates the error rates of the verdicts."""

import argparse
import asyncio
import itertools
import json
import random
from collections.abc import Callable
from statistics import fmean
from typing import Any

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.simulations import models
from benchmarks.simulations.models import hash_to_unit_interval
from strop.metrics.score import Metric, Score
from strop.statistics.hypothesis import HypothesisTest, PairedScores
from strop.statistics.result import TestResult
from strop.statistics.sequential import SequentialTest, choose_interim_sizes
from strop.statistics.superiority import SuperiorityTest

Rows = list[dict[str, str]]
MARGIN = 0.05
TEST_SIZE = 200
# The shares of rows that a candidate fixes and breaks. The larger pairs are a sampled student's.
CHANGE_RATES = (
    *((0.2, 0.0), (0.25, 0.05), (0.32, 0.12)),
    *((0.1, 0.0), (0.15, 0.05)),
    *((0.05, 0.05), (0.24, 0.24)),
)
ACCURACY = Metric("exact", lambda output, example: Score(output == example.target))


async def propose_irrelevant_rule(messages: Any) -> str:
    """A teacher that always proposes a new rule with no effect."""
    rule = f"Think of {hash_to_unit_interval(messages)}."
    return json.dumps({"instruction": rule, "edits": [{"new": rule}]})


def generate_labelled_rows(seed: int, rare_share: float = 0.5, copies: int = 1) -> Rows:
    """Rows in which each text has `copies` copies, which differ in a ticket number."""
    rng = random.Random(seed)
    texts = [" ".join(rng.sample(models.FILLER, 8)) for _ in range(500 // copies)]
    labels = ["beta" if rng.random() < rare_share else "alpha" for _ in texts]
    return [
        {"text": f"{text} ticket {rng.randrange(10**5)}", "label": label}
        for text, label in zip(texts, labels, strict=True)
        for _ in range(copies)
    ]


def build_student(rows: Rows, is_correct: Callable[[str, str], bool]) -> Any:
    """`is_correct` takes the prompt, and the text without its ticket number."""
    labels = {row["text"].partition(" ticket")[0]: row["label"] for row in rows}

    async def generate_response(messages: Any) -> str:
        request = "\n".join(message["content"] for message in messages)
        prefix, _, suffix = request.rpartition(" ticket ")
        context, _, text = prefix.rpartition("\n")
        is_label = is_correct(context + suffix.lstrip("0123456789"), text)
        return labels[text] if is_label else "beta" if labels[text] == "alpha" else "alpha"

    return generate_response


def build_null_scenario(name: str, seed: int) -> tuple[Rows, Any]:
    """No prompt is truly better, but each is correct on different rows."""
    rows = generate_labelled_rows(
        seed, 0.05 if name == "95/5 labels" else 0.5, 10 if name == "near duplicates" else 1
    )
    call_counter = itertools.count()

    def is_correct(prompt: str, text: str) -> bool:
        drift = 0.35 * next(call_counter) / 500 if name == "a drifting model" else 0
        is_memorized = name == "near duplicates" and text in prompt
        return is_memorized or hash_to_unit_interval(prompt, text) < 0.6 + drift

    return rows, build_student(rows, is_correct)


def build_sampled_scenario(seed: int, row_count: int) -> tuple[Rows, Any]:
    """Each response is a new draw, with a probability of success that depends only on the row."""
    rows, rng = generate_labelled_rows(seed)[:row_count], random.Random(seed)
    return rows, build_student(rows, lambda _, text: rng.random() < hash_to_unit_interval(text))


def measure_sampled_false_positives(seed_count: int) -> None:
    """Whole runs with a forced candidate, so that every run reaches the final test."""

    async def force_irrelevant_rule(search: strop.Search) -> None:
        models.force_candidate(search, f"{models.PROMPT} Think twice.")

    print("| Rows | Mean samples for each test row | Reported improved |\n| --- | --- | --- |")
    for row_count in (500, 100):
        results = [
            models.run_optimization(rows, student=student, strategy=force_irrelevant_rule)
            for seed in range(seed_count)
            for rows, student in [build_sampled_scenario(seed, row_count)]
        ]
        repeats = fmean(result.test.repeats for result in results)
        improved_count = sum(result.verdict == "improved" for result in results)
        print(f"| {row_count} | {repeats:.1f} | {improved_count} |", flush=True)


def draw_paired_scores(rng: random.Random, fixed: float, broken: float) -> PairedScores:
    """Returns `TEST_SIZE` binary pairs. Each is `fixed` or `broken` with that probability."""
    pairs = rng.choices([(0, 1), (1, 0), (1, 1)], [fixed, broken, 1 - fixed - broken], k=TEST_SIZE)
    baseline, candidate = ([Score(value) for value in arm] for arm in zip(*pairs, strict=True))
    return PairedScores(ACCURACY, baseline, candidate, range(TEST_SIZE))


def run_hypothesis_test(test: HypothesisTest, scores: PairedScores) -> TestResult:
    """Returns the result of `test` on the prefix of `scores` at which it stops."""
    results = (
        test.compute_result(
            PairedScores(
                scores.metric, scores.baseline[:size], scores.candidate[:size], scores.groups[:size]
            )
        )
        for size in test.sample_sizes
    )
    return next(result for result in results if result.is_complete)


def measure_early_stopping(seed_count: int) -> None:
    """Both tests see the same drawn scores, so no model is simulated."""
    print("| Fixed, broken | Proven, fixed size | Proven, sequential | Mean calls | Covered |")
    print("| --- | --- | --- | --- | --- |")
    fixed_size_test = SuperiorityTest(TEST_SIZE)
    sequential_test = SequentialTest(
        TEST_SIZE, interim_sizes=choose_interim_sizes(range(TEST_SIZE))
    )
    for fixed, broken in CHANGE_RATES:
        samples = [draw_paired_scores(random.Random(s), fixed, broken) for s in range(seed_count)]
        fixed_size, sequential = (
            [run_hypothesis_test(test, scores) for scores in samples]
            for test in (fixed_size_test, sequential_test)
        )
        intervals = [result.statistics.ci for result in sequential if result.statistics]
        figures = (
            f"{fmean(result.has_significant_gain for result in fixed_size):.1%}",
            f"{fmean(result.has_significant_gain for result in sequential):.1%}",
            f"{fmean(2 * result.row_count for result in sequential):.0f}",
            f"{fmean(low - 1e-9 <= fixed - broken <= high + 1e-9 for low, high in intervals):.1%}",
        )
        print(f"| {fixed:.0%}, {broken:.0%} | {' | '.join(figures)} |", flush=True)


def measure_test_calls(seed_count: int) -> None:
    """Whole runs, so that the calls include the rows that are checked after a stop."""
    rule = "Apply the rule that fixes one request in four."

    async def force_true_rule(search: strop.Search) -> None:
        models.force_candidate(search, f"{models.PROMPT} {rule}")

    def is_correct(prompt: str, text: str) -> bool:
        difficulty = hash_to_unit_interval(text)
        return 0.05 <= difficulty < 0.85 if rule in prompt else difficulty < 0.6

    results = []
    for seed in range(seed_count):
        rows = generate_labelled_rows(seed)
        options = {"test": rows[:TEST_SIZE], "student": build_student(rows, is_correct)}
        results += [models.run_optimization(rows[TEST_SIZE:], strategy=force_true_rule, **options)]
    print(
        f"{sum(result.verdict == 'improved' for result in results)} of {seed_count} runs proved a "
        f"20-point gain, on {fmean(result.usage.student.test_calls for result in results):.0f} "
        f"of {2 * TEST_SIZE} test calls on average."
    )


def measure_false_positives(seed_count: int) -> None:
    print("| No prompt is better | Tested a candidate | Reported improved | Shipped a change |")
    print("| --- | --- | --- | --- |")
    for name in ("plain", "a drifting model", "near duplicates", "95/5 labels"):
        results = [
            models.run_optimization(
                rows, student=student, teacher=propose_irrelevant_rule, budget=500, seed=seed
            )
            for seed in range(seed_count)
            for rows, student in [build_null_scenario(name, seed)]
        ]
        counts = (
            sum(result.candidate.id != result.original.id for result in results),
            sum(result.verdict == "improved" for result in results),
            sum(result.shipped == "candidate" for result in results),
        )
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)


def measure_power(seed_count: int) -> None:
    """The candidate truly gains 10 points, adds half to a call's tokens, and has 50 test rows."""
    rule = "Mind the rule that mends one request in ten, on balance."

    async def force_true_rule(search: strop.Search) -> None:
        models.force_candidate(search, f"{models.PROMPT} {rule}")

    for broken in (0, 0.05):

        def is_correct(prompt: str, text: str, broken: float = broken) -> bool:
            return (
                broken <= hash_to_unit_interval(text) < 0.7 + broken
                if rule in prompt
                else hash_to_unit_interval(text) < 0.6
            )

        shipped_count = 0
        for seed in range(seed_count):
            rows = generate_labelled_rows(seed)
            options = {"test": rows[:50], "student": build_student(rows, is_correct), "budget": 300}
            shipped_count += (
                models.run_optimization(rows[50:150], strategy=force_true_rule, **options).shipped
                == "candidate"
            )
        print(
            f"Where it also breaks {broken:.0%} of rows, "
            f"{shipped_count} of {seed_count} runs shipped it."
        )


def measure_false_non_inferiority(seed_count: int) -> None:
    """The second prompt has a true loss of MARGIN."""
    print("| Rows | Passed, with no row fixed | Passed, with 10% fixed |\n| --- | --- | --- |")

    async def is_comparison_passed(size: int, fixed: float, seed: int) -> bool:
        student = models.build_regressing_student("second", MARGIN, fixed)
        rows = [{"text": f"{seed} {n}", "label": "yes"} for n in range(size)]
        with create_temporary_project():
            result = await strop.acompare("first", "second", rows, student=student, margin=MARGIN)
        return result.passed

    for size in (100, 1000):
        counts = (
            sum(asyncio.run(is_comparison_passed(size, fixed, seed)) for seed in range(seed_count))
            for fixed in (0, 0.1)
        )
        print(f"| {size:,} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    studies = {
        "null": measure_false_positives,
        "sampled": measure_sampled_false_positives,
        "sequential": measure_early_stopping,
        "calls": measure_test_calls,
        "power": measure_power,
        "margin": measure_false_non_inferiority,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=200)
    args = parser.parse_args()
    studies[args.study](args.seeds)
