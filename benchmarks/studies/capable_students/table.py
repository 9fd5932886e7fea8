"""The study's table, from the JSON records of its methods."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.harness.report import compute_cost
from benchmarks.studies.capable_students.tasks import EVALUATION_TASKS

RESAMPLE_COUNT = 10_000


def format_table(results: Path) -> str:
    """Returns Markdown with each method's scores, and its paired differences from `auto`."""
    records: dict[str, dict[str, Any]] = {}
    for path in sorted(results.glob("*/*.json")):
        if path.stem in EVALUATION_TASKS:
            records.setdefault(path.parent.name, {})[path.stem] = json.loads(path.read_text())
    tasks = list(EVALUATION_TASKS)
    headings = ["Method", *tasks, "Mean", "Student calls", "Cost", "Prompt tokens"]
    lines = [headings, ["---"] * len(headings)]
    for method, by_task in records.items():
        runs = [by_task[task] for task in tasks]
        scores = [100 * _average_instances(run).mean() for run in runs]
        call_count = fmean(run["usage"]["student"].get("calls", 0) for run in runs)
        cost = "not counted" if method == "agent" else f"{fmean(map(compute_cost, runs)):,.0f}"
        token_count = fmean(run["prompt_tokens"] for run in runs)
        cells = [f"{score:.1f}" for score in (*scores, fmean(scores))]
        lines.append([method, *cells, f"{call_count:,.0f}", cost, f"{token_count:,.0f}"])
    for method in sorted(records.keys() - {"auto"}) if "auto" in records else ():
        differences = [
            _average_instances(records["auto"][task]) - _average_instances(records[method][task])
            for task in tasks
        ]
        cells = [_format_difference(part) for part in (*([d] for d in differences), differences)]
        lines.append([f"auto - {method}", *cells, "", "", ""])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _average_instances(run: dict[str, Any]) -> np.ndarray:
    return np.mean(run["scores"], axis=0)


def _format_difference(differences: list[np.ndarray]) -> str:
    """The mean over tasks in points, with a 95% interval from resampling each task's rows."""
    rng = np.random.default_rng(0)
    samples = [rng.choice(d, (RESAMPLE_COUNT, len(d))).mean(axis=1) for d in differences]
    low, high = 100 * np.quantile(np.mean(samples, axis=0), [0.025, 0.975])
    return f"{100 * fmean(d.mean() for d in differences):+.1f} [{low:.1f}, {high:.1f}]"
