"""How much of the gain from 160 labels a search gets from 16 labels and 500 unlabelled inputs.

`search` runs both searches for each task. `score` then runs the first prompt and both candidates
on 120 other rows, against their public labels.
"""

import argparse
import csv
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import strop
from benchmarks.studies import common
from benchmarks.studies.common import Json

TEST_SIZE, FULL_SIZE, FEW_SIZE, UNLABELED_SIZE = 120, 160, 16, 500
ARMS = ("original", "few", "full")


@dataclass(frozen=True)
class StudyTask:
    read_rows: Callable[[Path], list[Json]]
    prompt: str  # {labels} is replaced by the list of labels
    metric: str


def read_json_lines(path: Path, target: str) -> list[Json]:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [{"text": row["text"], "label": row[target]} for row in rows]


def read_tickets(directory: Path) -> list[Json]:
    with (directory / "raw/latest_ticket_data.csv").open(encoding="utf-8-sig", newline="") as file:
        return [
            {"text": " ".join(row["Description"].split()[:30]), "label": row["Category"]}
            for row in csv.DictReader(file)
        ]


TASKS = {
    "restaurant": StudyTask(
        lambda directory: read_json_lines(directory / "restaurant8k.jsonl", "slots"),
        "Extract the restaurant booking's details from the message. Reply with only a JSON object "
        "that has those of these keys that it gives: date, time, people, first_name, last_name.",
        "json",
    ),
    "tickets": StudyTask(
        read_tickets,
        "Classify the IT support ticket. Reply with only one of: {labels}.",
        "exact",
    ),
    "trec": StudyTask(
        lambda directory: read_json_lines(directory / "trec.jsonl", "fine_label"),
        "Classify the question by the type of its answer. Reply with only one of: {labels}.",
        "exact",
    ),
}


def load_samples(name: str, args: argparse.Namespace) -> tuple[str, list[Json], list[Json]]:
    """Returns the first prompt, the rows for scoring and the rows for the searches."""
    task = TASKS[name]
    rows = list({row["text"].casefold(): row for row in task.read_rows(args.data)}.values())
    rows = [row for row in rows if row["text"].strip()]
    random.Random(args.seed).shuffle(rows)
    prompt = task.prompt.replace("{labels}", ", ".join(sorted({str(r["label"]) for r in rows})))
    return prompt, rows[:TEST_SIZE], rows[TEST_SIZE : TEST_SIZE + FEW_SIZE + UNLABELED_SIZE]


def run_searches(name: str, args: argparse.Namespace) -> None:
    prompt, _, rows = load_samples(name, args)
    labels = "".join(json.dumps(row) + "\n" for row in rows)
    common.write_result(args.runs / f"{name}-labels.jsonl", labels)
    datasets = {
        "few": [*rows[:FEW_SIZE], *(row | {"label": None} for row in rows[FEW_SIZE:])],
        "full": rows[:FULL_SIZE],
    }
    options = {"prompt": prompt, "metric": TASKS[name].metric, "budget": args.budget}
    options["allow_row_demos"] = False
    for arm in args.arms:
        result, _ = common.run_or_resume(
            f"{name}-{arm}", args, data=datasets[arm], seed=args.seed, **options
        )
        print(f"{name}, {arm}: {result.next}")


def score_candidates(name: str, args: argparse.Namespace) -> None:
    prompt, test, _ = load_samples(name, args)
    results = {arm: strop.resume(args.runs / f"{name}-{arm}") for arm in ARMS[1:]}
    prompts = {"original": prompt, **{arm: result.candidate for arm, result in results.items()}}
    evaluations = common.evaluate_arms(prompts, test, TASKS[name].metric, args)
    scores = {arm: evaluation.score for arm, evaluation in evaluations.items()}
    searches = {
        arm: {"verdict": result.verdict, "shipped": result.shipped, "usage": result.usage}
        for arm, result in results.items()
    }
    common.write_result(args.out / f"{name}.json", {"task": name, "scores": scores, **searches})


def format_results(results: list[Json]) -> str:
    scores = {result["task"]: [result["scores"][arm] for arm in ARMS] for result in results}
    scores["mean"] = [sum(column) / len(results) for column in zip(*scores.values(), strict=True)]
    rows = [
        [
            name,
            *(f"{100 * score:.1f}" for score in (original, few, full)),
            f"{(few - original) / (full - original):.0%}" if full > original else "no gain",
        ]
        for name, (original, few, full) in scores.items()
    ]
    headers = ["Task", "First prompt", "16 labels, 500 inputs", "160 labels", "Share of the gain"]
    return common.format_table(headers, rows)


def main() -> None:
    parser = common.build_parser(__doc__)
    parser.add_argument("step", choices=("search", "score"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--arms", nargs="+", choices=ARMS[1:], default=ARMS[1:])
    parser.add_argument("--budget", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name in args.tasks:
        (run_searches if args.step == "search" else score_candidates)(name, args)
    if args.step == "score":
        print(format_results(common.read_results(args.out)))


if __name__ == "__main__":
    main()
