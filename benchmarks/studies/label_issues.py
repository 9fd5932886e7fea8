"""Flips 4% of the labels, and counts how many of them are in the top 4% of label issues."""

import argparse
import functools
import json
import random
import tomllib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import strop

DATASETS, ROW_COUNT, NOISE_RATE, SEED = ("sst2", "topics"), 400, 0.04, 0
TASKS = tomllib.loads((Path(__file__).parents[1] / "harness/tasks.toml").read_text())
ENCODER = "sentence-transformers/all-mpnet-base-v2"

Rows = list[dict[str, str]]


def sample_noisy_rows(path: Path, seed: int) -> tuple[Rows, set[int]]:
    """The rows, and the indices of those whose label was changed at random."""
    rng = random.Random(seed)
    rows = rng.sample([json.loads(line) for line in path.read_text().splitlines()], ROW_COUNT)
    labels = sorted({row["label"] for row in rows})
    flips = rng.sample(range(ROW_COUNT), round(NOISE_RATE * ROW_COUNT))
    for index in flips:
        rows[index]["label"] = rng.choice(
            [label for label in labels if label != rows[index]["label"]]
        )
    return rows, set(flips)


@functools.cache
def embed_sentences(texts: tuple[str, ...]) -> np.ndarray:
    from transformers import pipeline

    encode = pipeline("feature-extraction", ENCODER)
    vectors = np.array([np.mean(encode(text)[0], axis=0) for text in texts])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def rank_with_cleanlab(features: np.ndarray, rows: Rows) -> dict[str, list[int]]:
    """cleanlab's rankings, from the ten-fold probabilities of the best logistic regression."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    targets = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    models = (LogisticRegression(C=c, max_iter=1000) for c in (1, 3, 10, 30, 100))
    fits = (
        cross_val_predict(m, features, targets, cv=folds, method="predict_proba") for m in models
    )
    probabilities = min(fits, key=lambda fit: log_loss(targets, fit))
    return {
        method: np.argsort(get_label_quality_scores(targets, probabilities, method=method)).tolist()
        for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy")
    }


def compute_precision(ranking: Iterable[int], flips: set[int]) -> dict[str, Any]:
    """Which of the top-ranked rows are in `flips`. Missing ranks count as misses."""
    top = [index in flips for index in list(ranking)[: len(flips)]]
    return {"share": sum(top) / len(flips), "top": top}


def measure_dataset(name: str, args: argparse.Namespace) -> dict[str, Any]:
    task = TASKS[name]
    rows, flips = sample_noisy_rows(args.data / task["file"], args.seed)
    vectors = embed_sentences(tuple(row["text"] for row in rows))
    # The shared cache serves the student's outputs from the second call on.
    options = {
        "prompt": task["prompt"],
        "data": rows,
        "metric": "label",
        "max_tokens": task["max_tokens"],
        "student": f"openai/{args.student}",
        "student_base_url": args.base_url,
        "concurrency": args.concurrency,
    }
    scored = strop.evaluate(**options)
    methods = {}
    # cleanlab is also given the student's outputs, as features: one for each label that they name.
    labels = sorted({row["label"] for row in rows})
    mentions = [[label in row.reply.lower() for label in labels] for row in scored.rows]
    for sources, features in (
        ("embeddings", vectors),
        ("student, embeddings", np.hstack([vectors, np.multiply(mentions, 0.5)])),
    ):
        for score, ranking in rank_with_cleanlab(features, rows).items():
            methods[f"cleanlab: {sources} ({score})"] = compute_precision(ranking, flips)

    embed = {"embed": lambda texts: embed_sentences(tuple(texts))}
    variants: dict[str, dict[str, Any]] = {"student": {}, "student, embeddings": embed}
    if args.teacher:
        url = args.teacher_url or args.base_url
        teacher = {"teacher": f"openai/{args.teacher}", "teacher_base_url": url}
        variants["student, embeddings, teacher"] = embed | teacher
    for sources, variant_options in variants.items():
        diagnosis = strop.diagnose(**options, **variant_options)
        ranking = [issue.row - 1 for issue in diagnosis.suspect_labels]
        methods[f"strop: {sources}"] = compute_precision(ranking, flips) | {
            "listed": ranking,
            "flips_listed": len(flips.intersection(ranking)),
            "usage": diagnosis.usage,
        }
    return {"student_score": scored.score, "flips": sorted(flips), "methods": methods}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of datasets")
    parser.add_argument("--out", type=Path, required=True, help="the JSON file of results")
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--student", required=True)
    parser.add_argument("--teacher")
    parser.add_argument("--teacher-url", help="if the teacher is served elsewhere")
    parser.add_argument("--concurrency", type=int)
    parser.add_argument("--sets", nargs="+", default=DATASETS, choices=list(TASKS))
    parser.add_argument("--seed", type=int, default=SEED)
    args = parser.parse_args()
    results = {
        "student": args.student,
        "teacher": args.teacher,
        "encoder": ENCODER,
        "cleanlab": version("cleanlab"),
        "rows": ROW_COUNT,
        "seed": args.seed,
        "sets": {},
    }
    args.out.parent.mkdir(parents=True, exist_ok=True)
    for name in args.sets:
        results["sets"][name] = measured = measure_dataset(name, args)
        args.out.write_text(json.dumps(results) + "\n")
        for method, result in measured["methods"].items():
            print(f"{name:8} {result['share']:4.0%}  {method}", flush=True)


if __name__ == "__main__":
    main()
