"""The flags, resumable runs and result files of the studies."""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.harness.tasks import Task
from strop.base.events import AnyEvent
from strop.datasets.examples import Example
from strop.storage.run_directory import RunDirectory

Json = dict[str, Any]


TIMEOUT_SECONDS = 3600


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the directory of datasets")
    parser.add_argument("--out", type=Path, required=True, help="the directory of results")
    parser.add_argument("--runs", type=Path, default=Path("strop-runs"), help="contains the rows")
    parser.add_argument("--base-url", default="http://127.0.0.1:8400/v1")
    parser.add_argument("--teacher-url", help="if the teacher is served elsewhere")
    parser.add_argument("--score-urls", nargs="+", help="a student for each final prompt")
    parser.add_argument("--student", default="granite-3.3-2b-instruct")
    parser.add_argument("--teacher", default="frontier")
    parser.add_argument("--concurrency", type=int, default=16)
    return parser


def build_task_options(task: Task, test: list[Example]) -> Json:
    """A task of tasks.toml as Strop's options. Only the inputs and the target are passed on."""
    columns = (*task.columns.inputs, task.columns.target)
    splits = {"data": task.splits.train, "val": task.splits.val, "test": test}
    return {
        **{name: [{c: e.row[c] for c in columns} for e in rows] for name, rows in splits.items()},
        "prompt": task.prompt,
        "input": task.columns.inputs,
        "target": task.columns.target,
        "metric": task.metric.name,
        "extract": task.extract,
        "max_tokens": task.max_tokens,
    }


def run_or_resume(
    name: str, args: argparse.Namespace, **options: Any
) -> tuple[strop.Result, list[AnyEvent]]:
    """Starts or resumes the run called `name`. Returns its result and its events."""
    run = args.runs / name
    runtime_options = {
        "student_base_url": args.base_url,
        "teacher_base_url": args.teacher_url or args.base_url,
        "concurrency": args.concurrency,
        "timeout": TIMEOUT_SECONDS,
        "on_event": _print_warning,
    }
    with create_temporary_project():
        if (run / "run.json").exists():
            code = {key: value for key, value in options.items() if callable(value)}
            result = strop.resume(run, **runtime_options, **code)
        else:
            models = {"student": f"openai/{args.student}", "teacher": f"openai/{args.teacher}"}
            options = {"allow_row_demos": True} | options
            result = strop.optimize(**options, **models, **runtime_options, out=run)
    return result, list(RunDirectory(run).read_events())


def evaluate_arms(
    prompts: dict[str, Any], rows: list[Json], metric: str, args: argparse.Namespace
) -> dict[str, Any]:
    """Scores each of `prompts` on its own server of --score-urls, so that none sees another."""
    urls = args.score_urls or [args.base_url] * len(prompts)
    options = {"student": f"openai/{args.student}", "metric": metric, "timeout": TIMEOUT_SECONDS}

    def evaluate_arm(prompt: Any, url: str) -> Any:
        return strop.evaluate(prompt, rows, base_url=url, concurrency=args.concurrency, **options)

    with ThreadPoolExecutor() as pool:
        return dict(zip(prompts, pool.map(evaluate_arm, prompts.values(), urls), strict=True))


def _print_warning(event: AnyEvent) -> None:
    if event["kind"] == "warning":
        print(event["text"], file=sys.stderr)


def filter_events(events: list[AnyEvent], kind: str) -> list[AnyEvent]:
    return [event for event in events if event["kind"] == kind]


def summarize_result(result: strop.Result, args: argparse.Namespace) -> Json:
    """The paired test, the cost and the candidate's instructions."""
    fields = ("n", "before", "after", "ci", "p", "fixed", "broken", "violations")
    return {
        "models": [args.student, args.teacher],
        "verdict": result.verdict,
        "test": {name: result.test[name] for name in fields},
        "usage": result.usage,
        "winner": result.candidate.instructions,
    }


def format_gain(test: Json) -> str:
    low, high = test["ci"]
    return f"{100 * (test['after'] - test['before']):+.1f} [{100 * low:+.1f}, {100 * high:+.1f}]"


def format_table(headers: list[str], rows: list[list[Any]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def write_result(path: Path, content: str | Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=1) + "\n"
    path.write_text(text, encoding="utf-8")


def read_results(results_directory: Path) -> list[Json]:
    return [
        json.loads(path.read_text(encoding="utf-8"))
        for path in sorted(results_directory.glob("*.json"))
    ]
