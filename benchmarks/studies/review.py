"""Replays the review of finished runs, with public labels standing in for the reviewer.

No person takes part. For each run it compares the review's verdict and its number of labels with a
fixed-size test on all the test rows under the public labels. It works on a copy of each run, and
calls no model.
"""

import argparse
import json
import shutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import strop
from benchmarks.harness.project import create_temporary_project
from strop.base.text import normalize_text, to_text
from strop.chat.messages import format_cell
from strop.datasets.examples import Example
from strop.datasets.reader import read_table
from strop.metrics.registry import build_builtin_metric
from strop.metrics.score import Metric
from strop.objectives.decision import DecisionPolicy, decide_verdict
from strop.statistics.hypothesis import PairedScores
from strop.statistics.superiority import SuperiorityTest
from strop.storage.run_directory import RunDirectory
from strop.workflows.review.session import ReviewSession


def join_inputs(row: Mapping[str, Any], inputs: Sequence[str]) -> str:
    return normalize_text("\n".join(format_cell(row[name]) for name in inputs))


def copy_run(run: Path, destination: Path, order: int) -> RunDirectory:
    """The copy names no data file, so its decisions stay in the temporary project."""
    shutil.copytree(run, destination, ignore=shutil.ignore_patterns("replies.sqlite*"))
    directory = RunDirectory(destination)
    manifest = directory.read_manifest()
    run_id = f"{manifest['id']}/{order}" if order else manifest["id"]  # it seeds the order
    directory.save_manifest({**manifest, "id": run_id, "files": {}})
    return directory


def load_public_examples(session: ReviewSession, labels_file: Path, target: str) -> list[Example]:
    inputs = session.columns.inputs
    table = read_table(labels_file, "utf-8", [*inputs, target], print)
    labels = {join_inputs(row, inputs): to_text(row[target]) for _, row in table.rows}
    splits = session.run_directory.read_splits()
    return [
        replace(example, target=labels[key])
        for example in (*splits.test, *splits.val, *splits.train)
        if (key := join_inputs(example.row, inputs)) in labels
    ]


def build_stand_in_reviewer(
    metric: Metric, examples: Sequence[Example], inputs: Sequence[str]
) -> Callable[[Any], str]:
    """Returns a reviewer that chooses the output with the higher score under the public label."""
    examples_by_text = {join_inputs(example.row, inputs): example for example in examples}

    def choose_output(question: Any) -> str:
        if question.kind != "test":
            return "quit"
        example = examples_by_text[join_inputs(question.inputs, inputs)]
        a, b = (metric.score(question[f"output_{arm}"], example).value for arm in "ab")
        return "both" if a == b else "a" if a > b else "b"

    return choose_output


def replay_review(run: Path, labels_file: Path, target: str, order: int) -> dict[str, Any]:
    """Returns the two verdicts on `run` and their numbers of labels, in the random `order`."""
    with create_temporary_project() as project, warnings.catch_warnings(action="ignore"):
        session = ReviewSession(copy_run(run, project / "run", order), print)
        examples, options = (
            load_public_examples(session, labels_file, target),
            session.manifest["options"],
        )
        metric_name = session.manifest["legs"][-1]["plan"]["metric"]
        metric = build_builtin_metric(metric_name, examples, options.get("extract"))
        reviewer = build_stand_in_reviewer(metric, examples, session.columns.inputs)
        reviewed = strop.review(project / "run", reviewer=reviewer)
    examples_by_id = {example.id: example for example in examples}
    baseline, candidate = (
        [metric.score(trace["output"], examples_by_id[trace["example"]]) for trace in arm]
        for arm in zip(*session.pairs, strict=True)
    )
    groups = [examples_by_id[pair[0]["example"]].group for pair in session.pairs]
    test = SuperiorityTest(len(groups), session.test.alpha)
    full_result = replace(
        test.compute_result(PairedScores(metric, baseline, candidate, groups)),
        violations=tuple(session.result_event["test"]["violations"]),
    )
    return {
        "run": str(run),
        "order": order,
        "reviewer": "public labels, standing in for a person",
        "scored_verdict": session.result_event["verdict"],
        "full_verdict": decide_verdict(full_result, DecisionPolicy()).verdict,
        "full_gain": round(full_result.gain, 4),
        "full_labels": len(groups),
        "review_verdict": reviewed.verdict,
        "review_ci": reviewed.test.ci,
        "review_labels": reviewed.review.choices,
        "differing": reviewed.review.differing,
    }


def summarize_replays(replays: Sequence[Mapping[str, Any]]) -> str:
    """Returns how often the verdicts of `replays` agree, and the share of labels that they used."""
    agreement_count = sum(entry["full_verdict"] == entry["review_verdict"] for entry in replays)
    review_count, full_count = (
        sum(entry[key] for entry in replays) for key in ("review_labels", "full_labels")
    )
    return (
        f"With public labels standing in for the reviewer, {agreement_count} of {len(replays)} "
        f"reviews reached the fully labelled verdict, on {review_count / full_count:.1%} of the "
        "labels."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--run", nargs=2, action="append", required=True, type=Path, metavar=("RUN", "LABELS")
    )
    parser.add_argument("--target", default="label", help="the public label's column in LABELS")
    parser.add_argument("--orders", type=int, default=5, help="random orders for each run")
    arguments = parser.parse_args()
    replays = []
    for run, labels_file in arguments.run:
        for order in range(arguments.orders):
            replays.append(replay_review(run, labels_file, arguments.target, order))
            print(json.dumps(replays[-1]))
    print(summarize_replays(replays))


if __name__ == "__main__":
    main()
