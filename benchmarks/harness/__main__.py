"""Runs methods on tasks and seeds against any endpoint. A run that has a result is skipped."""

import argparse
import importlib
import itertools
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.harness import report, strop_methods
from benchmarks.harness.tasks import TASKS, load_task
from benchmarks.harness.trial import Model, RenderMessages, Trial
from benchmarks.harness.usage_proxy import start_usage_proxy
from strop.candidates.layouts import LAYOUTS, Layout
from strop.statistics.bootstrap import compute_score_interval

PEERS = ("random-few-shot", "iterative-rewrite", "gepa", "mipro", "capo")
LAYOUT_ROWS = 25


def run_search(method: str, trial: Trial) -> RenderMessages:
    """Runs a peer, or one of Strop's strategies. The method `first` keeps the initial prompt."""
    if method == "first":
        return lambda example: trial.initial_prompt.messages(example.row)
    if method in PEERS:
        peer = importlib.import_module(f"benchmarks.peers.{method.replace('-', '_')}")
        return peer.run_search(trial)
    return strop_methods.run_search(trial, method)


def select_layout(trial: Trial, results_directory: Path) -> Layout:
    """The best layout of the task's initial prompt. No method is charged for finding it."""
    path, task = results_directory / "layouts.json", trial.task
    layouts = json.loads(path.read_text()) if path.exists() else {}
    if task.name not in layouts:
        rows = task.splits.val[:LAYOUT_ROWS]
        layouts[task.name] = max(
            LAYOUTS,
            key=lambda at: sum(
                trial.score_prompts([(trial.initial_prompt.apply_layout(at), e) for e in rows])
            ),
        )
        path.write_text(json.dumps(layouts, indent=1) + "\n")
    return layouts[task.name]


def run_trial(method: str, trial: Trial) -> dict[str, Any]:
    """Searches, then tests the best prompt. The result has scores, and none of the data's text."""
    with (
        start_usage_proxy(trial.student) as (student, student_usage),
        start_usage_proxy(trial.teacher) as (teacher, teacher_usage),
    ):
        render_messages = run_search(method, replace(trial, student=student, teacher=teacher))
    task, test = trial.task, trial.task.splits.test
    chats = [render_messages(example) for example in test]
    with start_usage_proxy(trial.student) as (student, test_usage):
        outputs = replace(trial, student=student).call_student(chats)
    scores = list(map(task.metric.score, outputs, test, strict=True))
    accuracy = task.accuracy and task.accuracy.compute_total(
        list(map(task.accuracy.score, outputs, test, strict=True))
    )
    return {
        "task": task.name,
        "method": method,
        "seed": trial.seed,
        "allowance": trial.call_budget,
        "models": [trial.student.name, trial.teacher.name],
        "sizes": [len(task.splits.train), len(task.splits.val), len(test)],
        "metric": task.metric.name,
        "score": task.metric.compute_total(scores),
        "ci": compute_score_interval(task.metric, scores, [example.group for example in test]),
        "accuracy": accuracy,
        "usage": {"student": student_usage, "teacher": teacher_usage},
        "tokens_a_call": round(
            (test_usage["prompt_tokens"] + test_usage["completion_tokens"]) / len(test)
        ),
        "ids": [example.id for example in test],
        "rows": [round(score.value, 4) for score in scores],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of datasets")
    parser.add_argument("--out", type=Path, required=True, help="the directory of results")
    parser.add_argument("--base-url", default="http://127.0.0.1:8400/v1")
    parser.add_argument("--teacher-url", help="if the teacher is served elsewhere")
    parser.add_argument("--student", default="SmolLM2-1.7B-Instruct")
    parser.add_argument("--teacher", default="SmolLM3-3B")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--methods", nargs="+", default=["first", "auto"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--calls", type=int, default=200, help="student calls for each search")
    parser.add_argument("--sizes", nargs=3, type=int, default=[100, 50, 100], metavar="ROWS")
    parser.add_argument("--by-accuracy", action="store_true", help="as the peers need")
    parser.add_argument(
        "--against", default="first", help="the table's reference, such as 'auto at 200'"
    )
    parser.add_argument(
        "--layout", choices=LAYOUTS, help="of the initial prompt; default: its best"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    student = Model(args.student, args.base_url)
    teacher = Model(args.teacher, args.teacher_url or args.base_url)
    for seed, name, method in itertools.product(args.seeds, args.tasks, args.methods):
        calls = 0 if method == "first" else args.calls
        path = args.out / f"{name}.{method}.{calls}.{seed}.json"
        if not path.exists():
            task = load_task(name, args.data, args.sizes, seed, args.by_accuracy)
            trial = Trial(task, task.prompt, student, teacher, calls, seed)
            layout = args.layout or select_layout(trial, args.out)
            trial = replace(trial, initial_prompt=task.prompt.apply_layout(layout))
            path.write_text(json.dumps(run_trial(method, trial)) + "\n")
            print("finished", path, flush=True)
    report.write_report(args.out, args.against)


if __name__ == "__main__":
    main()
