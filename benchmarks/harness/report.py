"""Writes table.md and score-against-calls.svg from a directory of raw results."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

Run = dict[str, Any]

TEACHER_PRICE = 20  # a teacher's token costs as much as this many of the student's
REPEATED_PRICE = 0.1  # the share of the price that is paid for a prefix that could be cached


def format_method(run: Run) -> str:
    return f"{run['method']} at {run['allowance']}" if run["allowance"] else run["method"]


def get_usage(run: Run, role: str, key: str) -> int:
    return run["usage"][role].get(key, 0)


def compute_cost(run: Run) -> float:
    """The search's cost, in student tokens."""

    def count_billed_tokens(role: str) -> float:
        total = get_usage(run, role, "prompt_tokens") + get_usage(run, role, "completion_tokens")
        return total - (1 - REPEATED_PRICE) * get_usage(run, role, "repeated_tokens")

    return count_billed_tokens("student") + TEACHER_PRICE * count_billed_tokens("teacher")


def format_costs(runs: list[Run]) -> str:
    columns = [
        [get_usage(run, "student", "calls") for run in runs],
        [get_usage(run, "teacher", "calls") for run in runs],
        [compute_cost(run) for run in runs],
        [run["tokens_a_call"] for run in runs],
    ]
    return " | ".join("" if None in column else f"{fmean(column):,.0f}" for column in columns)


def format_difference(runs: list[Run], baseline_runs: list[Run]) -> str:
    """The mean over tasks of the paired difference in row scores, with a bootstrap interval.

    A row that several seeds tested is resampled as one.
    """
    baseline_scores = {(run["task"], run["seed"]): run["rows"] for run in baseline_runs}
    by_row = defaultdict(lambda: defaultdict(list))
    for run in (run for run in runs if (run["task"], run["seed"]) in baseline_scores):
        differences = np.subtract(run["rows"], baseline_scores[run["task"], run["seed"]])
        for row, difference in zip(run["ids"], differences, strict=True):
            by_row[run["task"]][row].append(difference)
    if not by_row or runs[0] in baseline_runs or any(run["metric"] == "macro-f1" for run in runs):
        return ""  # a corpus metric is not a mean of row scores
    rng, means = np.random.default_rng(0), []
    for rows in by_row.values():
        sums, counts = (np.array([total(row) for row in rows.values()]) for total in (sum, len))
        draws = np.vstack([np.arange(len(rows)), rng.integers(len(rows), size=(4000, len(rows)))])
        means.append(sums[draws].sum(axis=1) / counts[draws].sum(axis=1))
    observed, *resampled = 100 * np.mean(means, axis=0)
    low, high = np.quantile(resampled, [0.025, 0.975])
    return f"{observed:+.1f} [{low:+.1f}, {high:+.1f}]"


def group_runs(runs: list[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def format_tables(runs: list[Run], reference: str) -> str:
    """A table by method, and one by task. A method's mean takes only seeds with every task."""
    baseline_runs, tasks = (
        group_runs(runs, format_method)[reference],
        list(group_runs(runs, lambda run: run["task"])),
    )
    shared_headers = (
        f"Against {reference} | Student calls | Teacher calls | Cost | Tokens per call |"
    )

    def format_row(title: str, group: list[Run]) -> str:
        seeds = ", ".join(map(str, sorted({run["seed"] for run in group})))
        score = 100 * fmean(run["score"] for run in group)
        difference = format_difference(group, baseline_runs)
        return f"| {title} | {seeds} | {score:.1f} | {difference} | {format_costs(group)} |"

    lines = [f"| Method | Seeds | Mean held-out | {shared_headers}", "|" + " --- |" * 8]
    for method, method_runs in group_runs(runs, format_method).items():
        seeds = group_runs(method_runs, lambda run: run["seed"]).values()
        complete = [group for group in seeds if len(group) == len(tasks)]
        pooled = [[run for group in complete for run in group]] * (len(complete) > 1)
        lines += [format_row(method, group) for group in complete + pooled]
    lines += [
        "",
        f"| Task | Metric | Method | Seeds | Held-out | {shared_headers}",
        "|" + " --- |" * 10,
    ]
    by_task = group_runs(
        runs, lambda run: f"{run['task']} | {run['metric']} | {format_method(run)}"
    )
    return "\n".join([*lines, *(format_row(title, group) for title, group in by_task.items()), ""])


def plot_scores(runs: list[Run], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "strop"})
    tasks, methods = (list(dict.fromkeys(run[key] for run in runs)) for key in ("task", "method"))
    rows = (len(tasks) + 3) // 4
    figure, axes = plt.subplots(
        rows, min(4, len(tasks)), figsize=(11, 3.4 * rows), squeeze=False, layout="constrained"
    )
    handles = {}
    for task, axis in zip(tasks, axes.flat, strict=False):
        axis.set(title=task, xlabel="student calls", ylabel="held-out score")
        for run in (run for run in runs if run["task"] == task):
            score, number = 100 * run["score"], methods.index(run["method"])
            bars = [[abs(100 * end - score)] for end in run["ci"]]
            style = {"color": f"C{number}", "marker": "os^Dv<>PX*"[number % 10], "elinewidth": 0.5}
            handles[run["method"]] = axis.errorbar(
                get_usage(run, "student", "calls"), score, bars, **style
            )
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=7)
    figure.savefig(path, metadata={"Date": None})


def write_report(results_directory: Path, reference: str) -> None:
    runs = [json.loads(path.read_text()) for path in sorted(results_directory.glob("*.*.*.*.json"))]
    (results_directory / "table.md").write_text(format_tables(runs, reference))
    plot_scores(runs, results_directory / "score-against-calls.svg")
