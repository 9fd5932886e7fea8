"""Compares the kinds of evidence by many single edits from each, scored without validation.

Every edit starts from the task's initial prompt, and its teacher receives no other edit. The tree's
slices are assigned round-robin by rank. Failure-only edit n has the errors of contrastive edit n.
The initial prompt specifies the output format, since otherwise every edit would fix only that.
"""

import argparse
import itertools
import json
import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from scipy import stats

from benchmarks.harness.tasks import load_task
from benchmarks.studies import common
from benchmarks.studies.common import Json
from strop.base.events import AnyEvent
from strop.evaluation.trace import Trace
from strop.search.context import Search
from strop.search.teacher.repair import propose_repairs
from strop.slices.evidence import EvidenceKind, sample_evidence
from strop.slices.slice import Slice, rank_slices
from strop.slices.table import Table, compute_error_mask

TASKS = ["kinds", "classes", "yahoo"]
KINDS = list(get_args(EvidenceKind))
TRAIN_SIZE, HOLDOUT_SIZE, EDIT_COUNT = 120, 80, 5  # EDIT_COUNT is for each task, seed and kind
ANSWER_FORM = " Reply with that one word and nothing else."
COUNT_NAMES = ("fixed", "broken", "net")


def assign_slices(search: Search, train: list[Trace], holdout: list[Trace]) -> list[Slice]:
    """A slice for each edit, learned from the training errors. It covers held-out rows too."""
    traces = [*train, *holdout]
    if search.settings.evidence == "random":
        return [Slice((), np.ones(len(traces), dtype=bool))] * EDIT_COUNT
    train_mask = np.arange(len(traces)) < len(train)
    errors = compute_error_mask(search.metric, traces) & train_mask
    table = Table(traces, errors, train_mask, search.slicer.extractors)
    if not (slices := rank_slices(table, search.slicer.selector(table))):
        raise SystemExit("The tree finds no slice, so the kinds of evidence would not differ.")
    return list(itertools.islice(itertools.cycle(slices), EDIT_COUNT))


async def score_edits(search: Search, seed: int) -> Json:
    """Makes the edits and scores each on validation, which here is the held-out rows."""
    original, kind, size = search.best, search.settings.evidence, len(search.train)
    [train], [holdout] = [
        await search.evaluate([original], rows) for rows in (search.train, search.val)
    ]
    slices, errors = assign_slices(search, train, holdout), compute_error_mask(search.metric, train)
    evidence = []
    for number, slice_ in enumerate(slices):
        ancestors = tuple(region[:size] for region in slice_.ancestors)
        train_slice = replace(slice_, members=slice_.members[:size], ancestors=ancestors)
        evidence.append(
            sample_evidence(train, errors, train_slice, kind, random.Random(f"{seed} {number}"))
        )
    edited = await propose_repairs(search, original, evidence)
    # One example runs first, to load each prompt into the server's prefix cache.
    await search.evaluate(edited, search.val[:1])
    scored = zip(
        [original, *edited], await search.evaluate([original, *edited], search.val), strict=True
    )
    return {
        "right": {p.id: encode_bits(trace.score.value for trace in traces) for p, traces in scored},
        "inside": [encode_bits(slice_.members[size:]) for slice_ in slices],
    }


def encode_bits(values: Iterable[Any]) -> str:
    """A 1 or a 0 for each held-out row."""
    return "".join(str(int(value)) for value in values)


def count_changes(baseline_scores: str, candidate_scores: str, inside: str, regions: str) -> Json:
    pairs = [
        a + b
        for a, b, region in zip(baseline_scores, candidate_scores, inside, strict=True)
        if region in regions
    ]
    fixed, broken, unchanged = (pairs.count(pair) for pair in ("01", "10", "11"))
    counts = dict(zip(COUNT_NAMES, (fixed, broken, fixed - broken), strict=True))
    return {"rows": len(pairs), "were_right": broken + unchanged, **counts}


def summarize_edits(events: list[AnyEvent], scores: Json) -> Json:
    """Each edit with its slice. A rejected or duplicate edit has no score."""
    original, *candidates = common.filter_events(events, "candidate")
    candidates_by_slice, baseline_scores = (
        {event["slice"]: event for event in candidates},
        scores["right"][original["id"]],
    )
    rejection_reasons = {
        event["id"]: event["why"] for event in common.filter_events(events, "decision")
    }
    edits = []
    for slice_event, inside in zip(
        common.filter_events(events, "slice"), scores["inside"], strict=True
    ):
        edit = {name: slice_event[name] for name in ("rule", "n", "errors")}
        edit["successes_from"] = slice_event["right_from"] if slice_event["right"] else None
        event = candidates_by_slice.get(slice_event["id"], {})
        edit |= {name: event.get(name) for name in ("reason", "change")}
        if candidate_scores := scores["right"].get(event.get("id")):
            regions = {"all": "01", "inside": "1", "outside": "0"}
            edit |= {
                name: count_changes(baseline_scores, candidate_scores, inside, region)
                for name, region in regions.items()
            }
            edit |= {"right": candidate_scores, "in_slice": inside}
        else:
            edit["unscored"] = rejection_reasons.get(
                event.get("id"), "it is unreadable, or not new"
            )
        edits.append(edit)
    return {"right": baseline_scores, "edits": edits}


def run_condition(name: str, seed: int, kind: str, args: argparse.Namespace) -> Json:
    task = load_task(name, args.data, [TRAIN_SIZE, 1, HOLDOUT_SIZE], seed, by_accuracy=True)
    task = replace(task, instruction=task.instruction + ANSWER_FORM)
    # The run's final test has nothing to compare, so it gets a single row.
    test_rows, task = (
        task.splits.val,
        replace(task, splits=replace(task.splits, val=task.splits.test)),
    )
    title = f"evidence.{name}.{seed}.{kind}"
    scores = args.runs / title / "scores.json"

    async def record_edit_scores(search: Search) -> None:
        common.write_result(scores, await score_edits(search, seed))

    options = {
        "evidence": kind,
        "budget": TRAIN_SIZE + 10 * HOLDOUT_SIZE,  # a smaller cap would cut the validation split
        "seed": seed,
    }
    _, events = common.run_or_resume(
        title,
        args,
        strategy=record_edit_scores,
        **common.build_task_options(task, test_rows),
        **options,
    )
    metadata = {
        "task": f"{name}, seed {seed}",
        "kind": kind,
        "models": [args.student, args.teacher],
    }
    return metadata | summarize_edits(events, json.loads(scores.read_text()))


def format_estimate(*arms: list[list[float]]) -> str:
    """The mean over tasks, minus that of an optional second arm, with a 95% Welch interval.

    An arm is a list of each task's edits. The interval allows for how edits vary, and takes the
    tasks and rows as fixed.
    """
    groups = [(np.array(edits), len(arm)) for arm in arms for edits in arm]
    if not all(arms) or any(len(edits) < 2 for edits, _ in groups):
        return ""
    first, *second = (np.mean([np.mean(edits) for edits in arm]) for arm in arms)
    variances = np.array([edits.var(ddof=1) / len(edits) / tasks**2 for edits, tasks in groups])
    denominator = (variances**2 / [len(edits) - 1 for edits, _ in groups]).sum()
    half_width = (
        stats.t.ppf(0.975, variances.sum() ** 2 / denominator) * variances.sum() ** 0.5
        if denominator
        else 0
    )
    mean = first - sum(second)
    return f"{mean:.1f} [{mean - half_width:.1f}, {mean + half_width:.1f}]"


def format_shared_regressions(results: list[Json]) -> str:
    """Counts the regressions that occur under every kind of evidence."""
    regressions = defaultdict[tuple[str, int], list[str]](list)
    for result in results:
        for edit in filter(lambda edit: "right" in edit, result["edits"]):
            for row, pair in enumerate(zip(result["right"], edit["right"], strict=True)):
                if pair == ("1", "0"):
                    regressions[result["task"], row].append(result["kind"])
    shared = [kinds for kinds in regressions.values() if set(kinds) == set(KINDS)]
    correct_count = sum({r["task"]: r["right"].count("1") for r in results}.values())
    return (
        f"{sum(map(len, shared))} of the {sum(map(len, regressions.values()))} breaks are on "
        f"{len(shared)} of the {correct_count} rows that were right. "
        "Edits of every kind break those.\n"
    )


def format_tables(results: list[Json]) -> str:
    edits = {(r["task"], r["kind"]): [e for e in r["edits"] if "all" in e] for r in results}
    tasks = {kind: [task for task, edit_kind in edits if edit_kind == kind] for kind in KINDS}

    def collect_counts(
        kind: str, among: list[str], figure: str, region: str = "all"
    ) -> list[list[float]]:
        return [[edit[region][figure] for edit in edits[task, kind]] for task in among]

    def format_row(kind: str, among: list[str], region: str = "all") -> list[Any]:
        count = sum(len(edits[task, kind]) for task in among)
        return [
            kind,
            count,
            *(format_estimate(collect_counts(kind, among, name, region)) for name in COUNT_NAMES),
        ]

    def format_difference(one: str, other: str) -> list[str]:
        both = [task for task in tasks[one] if task in tasks[other]]
        gaps = (
            format_estimate(collect_counts(one, both, name), collect_counts(other, both, name))
            for name in COUNT_NAMES
        )
        return [f"{one} less {other}", *gaps]

    headers, completed_kinds = ["Fixed", "Broken", "Net"], [kind for kind in KINDS if tasks[kind]]
    baselines = {r["task"]: f"{r['right'].count('1')} of {len(r['right'])}" for r in results}
    regions = itertools.product(
        ("inside", "outside"), [kind for kind in completed_kinds if kind != "random"]
    )
    return "\n".join(
        [
            "Held-out rows an edit, with 95% intervals over edits.\n",
            common.format_table(
                ["Evidence", "Edits", *headers], [format_row(k, tasks[k]) for k in completed_kinds]
            ),
            common.format_table(
                ["Difference", *headers],
                [format_difference(*pair) for pair in itertools.combinations(completed_kinds, 2)],
            ),
            common.format_table(
                ["Of the slice", "Evidence", "Edits", *headers],
                [[region, *format_row(kind, tasks[kind], region)] for region, kind in regions],
            ),
            common.format_table(
                ["Task", "Right at first", "Evidence", "Edits", *headers],
                [[task, baselines[task], *format_row(kind, [task])] for task, kind in edits],
            ),
            format_shared_regressions(results),
        ]
    )


def main() -> None:
    parser = common.build_parser(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    for seed, name, kind in itertools.product(args.seeds, args.tasks, args.kinds):
        common.write_result(
            args.out / f"{name}.{seed}.{kind}.json", run_condition(name, seed, kind, args)
        )
    common.write_result(args.out / "table.md", text := format_tables(common.read_results(args.out)))
    print(text)


if __name__ == "__main__":
    main()
