"""ReflectivePrompt against EvoPrompt at one budget, on a classification and a generation task.

The budget covers 4 epochs. `reflective` gets 6 prompts, and `evoprompt-ga` gets 10, since it scores
half as many children for each. The results keep each epoch's hints and memory.
"""

import argparse
import itertools
from dataclasses import asdict

import strop
from benchmarks.harness.tasks import load_task
from benchmarks.studies import common
from benchmarks.studies.common import Json
from strop.base.events import AnyEvent
from strop.metrics.score import Score
from strop.statistics.paired import compute_paired_statistics

TASKS = ["questions", "object_counting"]
METHODS = ["reflective", "evoprompt-ga"]
SIZES, SEED = [60, 40, 160], 0  # object_counting has only 112 rows to test on
SEARCH_CALLS, EPOCHS = 1280, 4


def summarize_epochs(events: list[AnyEvent]) -> list[Json]:
    """Each epoch's hints and memory, and the fitness of its survivors."""
    fitness = {
        event["id"]: round(event["score"], 4) for event in common.filter_events(events, "fitness")
    }
    epochs, reflection = [], {}
    for event in events:
        if event["kind"] == "memory":
            reflection = {"hints": event["hints"], "memory": event["text"]}
        elif event["kind"] == "epoch":
            members = [fitness[member] for member in event["members"]]
            epochs.append({"elite": fitness[event["elite"]], "members": members, **reflection})
            reflection = {}
    return epochs


def run_condition(name: str, method: str, args: argparse.Namespace) -> Json:
    task = load_task(name, args.data, SIZES, SEED, by_accuracy=False)
    options = common.build_task_options(task, task.splits.test)
    result, events = common.run_or_resume(
        f"evolution.{name}.{method}",
        args,
        **options,
        strategy=method,
        rounds=EPOCHS,
        budget=SEARCH_CALLS + 2 * len(task.splits.test),
        seed=SEED,
    )
    [population], [description] = (
        common.filter_events(events, kind) for kind in ("population", "task")
    )
    # The final test can stop early, and the methods are compared on every test example.
    evaluation = strop.evaluate(
        result.candidate,
        options["test"],
        **{name: options[name] for name in ("input", "target", "metric", "extract", "max_tokens")},
        student=f"openai/{args.student}",
        base_url=args.base_url,
        concurrency=args.concurrency,
    )
    return {
        "task": name,
        "method": method,
        "metric": task.metric.name,
        **common.summarize_result(result, args),
        "population": {key: population[key] for key in ("size", "epochs", "rows")},
        "description": description["text"],
        "first_fitness": common.filter_events(events, "fitness")[0]["score"],
        "epochs": summarize_epochs(events),
        "rows": " ".join(f"{row.score:.4g}" for row in evaluation.rows),
    }


def format_comparison(run_a: Json, run_b: Json, args: argparse.Namespace) -> str:
    """The paired difference between the candidates of `run_a` and `run_b`."""
    metric = load_task(run_a["task"], args.data, SIZES, SEED, by_accuracy=False).metric
    baseline_scores, candidate_scores = (
        [Score(float(v)) for v in run["rows"].split()] for run in (run_b, run_a)
    )
    difference = common.format_gain(
        asdict(
            compute_paired_statistics(
                metric, baseline_scores, candidate_scores, range(len(baseline_scores))
            )
        )
    )
    return f"On {run_a['task']}, `{run_a['method']}` less `{run_b['method']}` is {difference}.\n"


def format_report(results: list[Json], args: argparse.Namespace) -> str:
    headers = ["Task", "Metric", "Method", "Prompts, epochs, rows", "First", "Winner", "Gain", "p"]
    lines = [
        [
            *(run[key] for key in ("task", "metric", "method")),
            "{size}, {epochs}, {rows}".format(**run["population"]),
            *(f"{100 * run['test'][arm]:.1f}" for arm in ("before", "after")),
            common.format_gain(run["test"]),
            f"{run['test']['p']:.2g}",
            *(run["usage"][role]["calls"] for role in ("student", "teacher")),
        ]
        for run in results
    ]
    sections = [common.format_table([*headers, "Student calls", "Teacher calls"], lines)]
    for _, runs in itertools.groupby(results, lambda run: run["task"]):
        sections += [
            format_comparison(one, other, args) for other, one in itertools.combinations(runs, 2)
        ]
    for run in results:
        for number, epoch in enumerate(run["epochs"], 1):
            if "memory" in epoch:
                hints = "".join(f"- Hint: {hint}\n" for hint in epoch["hints"])
                title = (
                    f"{run['task']}, epoch {number}; the elite scores {100 * epoch['elite']:.1f}"
                )
                sections.append(f"## {title}\n\n{hints}- Memory: {epoch['memory']}\n")
    return "\n".join(sections)


def main() -> None:
    parser = common.build_parser(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    args = parser.parse_args()
    for name, method in itertools.product(args.tasks, args.methods):
        common.write_result(args.out / f"{name}.{method}.json", run_condition(name, method, args))
    common.write_result(
        args.out / "table.md", text := format_report(common.read_results(args.out), args)
    )
    print(text)


if __name__ == "__main__":
    main()
