"""Strop's strategies, as methods of the harness."""

import os
from pathlib import Path
from typing import Any

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.harness.trial import RenderMessages, Trial
from strop.planning.split_sizing import compute_holdout_sizes
from strop.search.strategies.auto import Auto


def get_method_options(method: str) -> dict[str, Any]:
    """A strategy's name, `auto-no-demos`, `auto-no-teacher`, or `auto-without-PROPOSER`."""
    if method == "auto-no-demos":
        return {"no_demos": True}
    if method == "auto-no-teacher":
        return {"teacher": lambda messages: "", "teacher_base_url": None}
    if excluded := method.partition("auto-without-")[2].replace("-", "_"):
        return {
            "strategy": Auto([p for p in Auto.proposers if p.__name__ != f"propose_{excluded}"])
        }
    return {"strategy": method}


def run_search(trial: Trial, method: str) -> RenderMessages:
    task = trial.task
    # The harness tests every method itself, so Strop's final test gets one training row.
    *train, test_row = (example.row for example in task.splits.train)
    validation_size, _ = compute_holdout_sizes(
        trial.call_budget * 5 // 3
    )  # the final test takes 2/5 of a run's budget
    # Validation rows that Strop would not draw are excluded, not trained on.
    options = {
        "val": [example.row for example in task.splits.val[:validation_size]],
        "test": [test_row],
        "input": task.columns.inputs,
        "target": task.columns.target,
        "metric": task.metric.name,
        "extract": task.extract,
        "rubric": task.rubric,
        "student": f"openai/{trial.student.name}",
        "teacher": f"openai/{trial.teacher.name}",
        "student_base_url": trial.student.url,
        "teacher_base_url": trial.teacher.url,
        "max_tokens": task.max_tokens,
        "budget": trial.call_budget,
        "concurrency": 32,
        "seed": trial.seed,
        "no_cache": True,
        "allow_row_demos": True,
        "on_event": lambda event: None,
    }
    # No other method receives a column besides the inputs and the target.
    columns = (*task.columns.inputs, task.columns.target)
    train, options["val"], options["test"] = (
        [{name: row[name] for name in columns} for row in split]
        for split in (train, options["val"], options["test"])
    )
    with create_temporary_project() as project:
        name = f"{task.name}.{method}.{trial.call_budget}.{trial.seed}"
        run_directory = Path(os.environ.get("BENCHMARK_RUNS", project), name)
        candidate = strop.optimize(
            trial.initial_prompt, train, out=run_directory, **options | get_method_options(method)
        ).candidate
    return lambda example: candidate.messages(example.row)
