"""Simulates the search's recall of planted rules, the bias of its estimate, and an ablation."""

import argparse
import asyncio
from statistics import fmean, stdev
from typing import Any

import strop
from benchmarks.simulations import models
from strop.search.strategies.auto import Auto


def format_mean(values: list[float]) -> str:
    return f"{fmean(values):.1f} ± {stdev(values) / len(values) ** 0.5:.1f}"


def count_rules(result: strop.Result) -> int:
    return len(models.parse_rules(result.prompt.text))


def measure_rule_recall(seed_count: int) -> None:
    for rule_count, budget, row_count, run_count in (
        (12, 1000, 800, seed_count),
        (20, 20_000, 4000, seed_count // 10),
    ):
        counts = [
            count_rules(
                models.run_optimization(
                    models.generate_rows(row_count, seed, rule_count), budget=budget, seed=seed
                )
            )
            for seed in range(run_count)
        ]
        print(
            f"At {budget:,} calls, {run_count} runs found "
            f"{format_mean(counts)} of {rule_count} rules, "
            f"and at least {min(counts)}."
        )


async def compute_true_score(prompt: strop.Prompt) -> float:
    """Returns the score of `prompt` in points, on rows that no run has."""
    rows = models.generate_rows(400, 999_999)
    outputs = [await models.classify_request(prompt.messages(row)) for row in rows]
    return 100 * fmean(output == row["label"] for output, row in zip(outputs, rows, strict=True))


def measure_rare_rule(seed_count: int) -> None:
    for rate in (0.03, 0.01):
        results = (
            models.run_optimization(
                models.generate_rare_rule_rows(800, seed, rate), seed=seed, allow_row_demos=False
            )
            for seed in range(seed_count)
        )
        count = sum(bool(models.parse_rules(result.candidate.text)) for result in results)
        print(
            f"A rule for {rate:.0%} of rows reached the candidate in {count} of {seed_count} runs."
        )


def measure_estimate_bias(seed_count: int) -> None:
    for row_count, call_count in ((160, 100), (1000, 300)):
        errors = []
        for seed in range(seed_count):
            test, *data = models.generate_rows(row_count + 1, seed)
            options = {"test": [test], "budget": call_count + 2, "allow_row_demos": False}
            result = models.run_optimization(data, seed=seed, **options)
            true_score = asyncio.run(compute_true_score(result.candidate))
            errors += [] if result.estimate is None else [100 * result.estimate - true_score]
        print(
            f"With {row_count:,} rows and {call_count} calls, {len(errors)} estimates were off by "
            f"{format_mean(errors)} points, and by {fmean(map(abs, errors)):.1f} in absolute value."
        )


def measure_ablation(seed_count: int) -> None:
    async def call_teacher_3b(messages: Any) -> str:
        """The same teacher, under a name that selects the requests for small models."""
        return await models.propose_rules(messages)

    def score_strategy(strategy: Auto, teacher: Any, seed: int) -> float:
        data = models.generate_rows(800, seed)
        options = {"test": data[:1], "strategy": strategy, "teacher": teacher, "seed": seed}
        return asyncio.run(
            compute_true_score(models.run_optimization(data[1:], budget=600, **options).candidate)
        )

    ablations = {
        f"without {proposer.__name__}": Auto(
            [other for other in Auto.proposers if other is not proposer]
        )
        for proposer in Auto.proposers
    }
    print("| Search | Strong teacher | Small teacher |\n| --- | --- | --- |")
    for name, strategy in {"auto": Auto(), **ablations}.items():
        cells = (
            format_mean([score_strategy(strategy, teacher, seed) for seed in range(seed_count)])
            for teacher in (models.propose_rules, call_teacher_3b)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    studies = {
        "rules": measure_rule_recall,
        "rare": measure_rare_rule,
        "estimate": measure_estimate_bias,
        "ablation": measure_ablation,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=40)
    args = parser.parse_args()
    studies[args.study](args.seeds)
