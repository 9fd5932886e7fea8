"""Simulates `--goal cheaper`: its retention of required sections, and its false positives."""

import argparse
import random

import strop
from benchmarks.simulations import models

MARGIN = 0.02
PADDING = "Paragraph {} asks for care. It explains at length what any reader would do in any case."


def build_sectioned_prompt(seed: int) -> str:
    """Twelve sections. Two, at random indices, have a rule that 25% of the rows require."""
    bodies = [PADDING.format(n) for n in range(10)]
    bodies += [models.RULE.format(f"case{n}", models.LABELS[n]) for n in range(2)]
    random.Random(seed).shuffle(bodies)
    return "\n\n".join(f"# Part {n}\n{body}" for n, body in enumerate(bodies))


def shorten_prompt(seed: int) -> strop.Result:
    """One run, with a teacher that returns nothing, so that only deletions shorten the prompt."""
    options = {
        "prompt": build_sectioned_prompt(seed),
        "teacher": lambda messages: "",
        "goal": "cheaper",
    }
    return models.run_optimization(
        models.generate_rows(800, seed, rule_count=2), seed=seed, **options
    )


def measure_section_retention(seeds: range) -> None:
    results = list(map(shorten_prompt, seeds))
    has_rules = [len(models.parse_rules(result.candidate.text)) == 2 for result in results]
    is_halved = [2 * len(result.candidate.text) < len(result.original.text) for result in results]
    print(
        f"Of {len(seeds)} runs, {sum(has_rules)} kept both rules, "
        f"{sum(is_halved)} left under half of"
    )
    print(f"the text, and {sum(map(min, has_rules, is_halved, strict=True))} did both.")
    print(f"{sum(result.verdict == 'cheaper' for result in results)} reported cheaper.")


def measure_false_non_inferiority(seeds: range) -> None:
    """The search always returns a shorter prompt, whose true loss equals MARGIN."""

    async def force_short_prompt(search: strop.Search) -> None:
        models.force_candidate(search, "Short.")

    for fixed_share in (0, 0.1):
        student = models.build_regressing_student("Short.", MARGIN, fixed_share)
        options = {"student": student, "goal": "cheaper", "strategy": force_short_prompt}
        cheaper_count = sum(
            models.run_optimization(rows, seed=seed, **options).verdict == "cheaper"
            for seed in seeds
            for rows in [[{"text": f"{seed} {n}", "label": "yes"} for n in range(600)]]
        )
        print(
            f"Where it fixes {fixed_share:.0%} of rows, "
            f"{cheaper_count} of {len(seeds)} runs reported cheaper."
        )


if __name__ == "__main__":
    studies = {"sections": measure_section_retention, "margin": measure_false_non_inferiority}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    studies[args.study](range(args.first_seed, args.first_seed + args.seeds))
