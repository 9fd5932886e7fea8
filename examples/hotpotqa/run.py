"""Contrastive Reflection's HotpotQA study: one repair with each kind of evidence, on one split.

Writes the paper's Tables 1 and 2, with each slice and edit. An interrupted step resumes.
"""

import argparse
import asyncio
import gzip
import json
import random
from dataclasses import asdict
from pathlib import Path

from retrieval import retrieve_paragraphs

import strop
from strop.candidates.prompt import Prompt
from strop.evaluation.evaluator import evaluate_arms_paired
from strop.search.strategies.contrastive import run_contrastive_reflection
from strop.statistics.paired import compute_paired_statistics
from strop.storage.run_directory import RunDirectory
from strop.tasks.options_loader import load_options
from strop.workflows.measurement import open_measurement

# The instructions come last, so that a server can reuse its work on the context for every edit.
PROMPT = {
    "answer": "Context:\n{{context}}\n\nQuestion: {{question}}\n\n"
    "Answer in one to three words. No explanation.\n\nShort answer:"
}
VARIANTS = {
    "contrastive": "Tree contrastive",
    "failures": "Tree failure-only",
    "random": "Random contrastive",
}
STEPS = ["baseline", *VARIANTS, "test"]


def build_program(paragraph_count):
    def answer_question(row, run):
        context = retrieve_paragraphs(row["question"], row["context"], paragraph_count)
        run.record("retrieve", context)
        return run.call("answer", context=context)

    return answer_question


def extract_features(row, trace):
    context = trace.step("retrieve").output.casefold()
    return {"the answer is in the retrieved context": row["answer"].casefold() in context}


def read_splits(path, sizes):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        columns = ("question", "answer", "type", "level", "context")
        rows = [{name: row[name] for name in columns} for row in map(json.loads, file)]
    random.Random(0).shuffle(rows)
    train, val, test = sizes
    return {
        "test": rows[:test],
        "val": rows[test : test + val],
        "train": rows[test + val : test + val + train],
        "unused": rows[-1:],
    }


def build_student_options(args):
    return {
        "input": "question",
        "target": "answer",
        "metric": "qa-exact",
        "program": build_program(args.paragraphs),
        "student": args.student,
        "base_url": args.base_url,
        "student_params": args.student_params,
        "concurrency": args.concurrency,
    }


def evaluate_baseline(splits, args):
    """Fills the cache, from which every variant then reads the baseline's responses."""
    for name in ("train", "val"):
        evaluation = strop.evaluate(PROMPT, splits[name], **build_student_options(args))
        print(
            f"The baseline gets {evaluation.score:.1%} of {evaluation.n} {name} rows right.",
            flush=True,
        )


def run_repair(kind, splits, args):
    """One iteration of Algorithm 1. Its final test gets one unused row, since `test` follows."""

    async def repair_once(search):
        await run_contrastive_reflection(search, args.tries)

    student = build_student_options(args)
    code = {"program": student["program"], "features": extract_features, "strategy": repair_once}
    urls = {"base_url": args.base_url, "teacher_base_url": args.teacher_url}
    run = args.runs / kind
    if (run / "run.json").exists():
        result = strop.resume(run, **code, **urls)
    else:
        result = strop.optimize(
            PROMPT,
            splits["train"],
            val=splits["val"],
            test=splits["unused"],
            freeze="answer/input",
            teacher=args.teacher,
            evidence=kind,
            rounds=1,
            # A cap of ten calls for each validation row keeps all of them. `tries` ends the run.
            budget=len(splits["train"]) + max(10, 1 + args.tries) * len(splits["val"]) + 2,
            out=run,
            **student | code | urls,
        )
    write_json(args.out / f"{kind}.json", summarize_edits(result))


def summarize_edits(result):
    """Each edit with its slice and its validation result, and none of the rows' text."""
    events = list(RunDirectory(result.run).read_events())
    slices, decisions = (
        {event["id"]: event for event in events if event["kind"] == kind}
        for kind in ("slice", "decision")
    )
    [before] = [event["score"] for event in events if event["kind"] == "baseline"]
    edits = []
    for event in (e for e in events if e["kind"] == "candidate" and "slice" in e):
        slice_event, decision = slices[event["slice"]], decisions[event["id"]]
        edits.append(
            {name: slice_event[name] for name in ("rule", "n", "errors", "path")}
            | {"successes_from": slice_event["right_from"] if slice_event["right"] else None}
            | {name: event[name] for name in ("reason", "change")}
            | {name: decision.get(name) for name in ("accepted", "why", "after")}
        )
    after = next((edit["after"] for edit in edits if edit["accepted"]), before)
    return {"val": [before, after], "edits": edits, "prompt": result.candidate.to_json()}


async def compare_candidates(candidates, rows, args):
    """Interleaves the baseline and `candidates` by row, so the baseline runs only once."""
    options = load_options({"prompt": PROMPT, "data": rows, **build_student_options(args)})
    async with open_measurement(options) as context:
        evaluator, examples, [first] = (
            context.evaluator,
            context.task.examples,
            context.task.prompts,
        )
        await evaluate_arms_paired(
            [(evaluator, prompt) for prompt in (first, *candidates.values())], examples
        )

    def get_scores(prompt):
        return [evaluator.get_cached_trace(prompt, example).score for example in examples]

    groups = [example.group for example in examples]
    return {
        kind: asdict(
            compute_paired_statistics(
                evaluator.metric, get_scores(first), get_scores(prompt), groups
            )
        )
        | {"rows": ["".join(f"{s.value:.0f}" for s in get_scores(p)) for p in (first, prompt)]}
        for kind, prompt in candidates.items()
    }


def format_tables(summaries, tests):
    val, test = 100 * summaries["contrastive"]["val"][0], 100 * tests["contrastive"]["before"]
    score_table = [
        "| Method | Val | Test | Δ Test | 95% CI | p |",
        "| --- | --- | --- | --- | --- | --- |",
        f"| Baseline prompt | {val:.1f} | {test:.1f} | | | |",
    ]
    change_table = [
        "| Variant | Δ Val | Δ Test | Fixed | Broken |",
        "| --- | --- | --- | --- | --- |",
    ]
    edits = []
    for kind, name in VARIANTS.items():
        statistics, (old, new) = tests[kind], (100 * score for score in summaries[kind]["val"])
        gain, (low, high) = 100 * (statistics["after"] - statistics["before"]), statistics["ci"]
        score_table.append(
            f"| {name} | {new:.1f} | {100 * statistics['after']:.1f} | {gain:+.1f} "
            f"| [{100 * low:.1f}, {100 * high:.1f}] | {statistics['p']:.2g} |"
        )
        change_table.append(
            f"| {name} | {new - old:+.1f} | {gain:+.1f} "
            f"| {statistics['fixed']} | {statistics['broken']} |"
        )
        edits += [
            f"- {name}, from the slice `{edit['rule']}` ({edit['errors']} of {edit['n']} wrong). "
            f"{'Accepted' if edit['accepted'] else 'Rejected'}: {edit['why']}. "
            + " ".join(edit["change"].split())
            for edit in summaries[kind]["edits"]
        ]
    sections = {"Table 1": score_table, "Table 2": change_table, "Slices and edits": edits}
    return "\n".join(f"{title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections.items())


def write_report(splits, args):
    paths = {kind: args.out / f"{kind}.json" for kind in VARIANTS}
    if missing := [kind for kind, path in paths.items() if not path.exists()]:
        raise SystemExit(f"The test needs these steps first: {', '.join(missing)}.")
    summaries = {kind: json.loads(path.read_text(encoding="utf-8")) for kind, path in paths.items()}
    candidates = {kind: Prompt.from_json(summary["prompt"]) for kind, summary in summaries.items()}
    tests = asyncio.run(compare_candidates(candidates, splits["test"], args))
    write_json(args.out / "test.json", tests)
    (args.out / "tables.md").write_text(text := format_tables(summaries, tests), encoding="utf-8")
    print(text)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="hotpotqa.jsonl.gz")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--student", default="openai/gpt-6-luna")
    parser.add_argument("--student-params", type=json.loads, metavar="JSON")
    parser.add_argument("--teacher")
    parser.add_argument("--base-url")
    parser.add_argument("--teacher-url", help="if the teacher is served elsewhere")
    parser.add_argument("--sizes", nargs=3, type=int, default=[150, 80, 200], metavar="ROWS")
    parser.add_argument("--paragraphs", type=int, default=4, help="retrieved; the paper has 4")
    parser.add_argument("--tries", type=int, default=3, help="edits, until one is accepted")
    parser.add_argument("--concurrency", type=int, default=12, help="rows that a server must cache")
    parser.add_argument("--out", type=Path, default=Path("hotpotqa-results"))
    parser.add_argument("--runs", type=Path, default=Path("strop-runs/hotpotqa"))
    args = parser.parse_args()
    splits = read_splits(args.data, args.sizes)
    for step in args.steps:
        if step in VARIANTS:
            run_repair(step, splits, args)
        else:
            {"baseline": evaluate_baseline, "test": write_report}[step](splits, args)


if __name__ == "__main__":
    main()
