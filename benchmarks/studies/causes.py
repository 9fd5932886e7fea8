"""Whether `diagnose` and a real teacher name three planted causes that share no keyword.

The student is scripted, so only the teacher needs a URL. The messages are in causes.toml.
"""

import argparse
import random
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.studies.common import Json, format_table, write_result
from strop.base.events import AnyEvent

TEXTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
PROMPT = "Route the support message to billing, shipping or account. Reply with one word."
CONTROL_REPEATS = 4
CAUSE_ERROR_RATE, CONTROL_ERROR_RATE = 0.9, 0.04
MIN_OVERLAP = 0.5  # the Jaccard similarity of a slice's errors and a cause's, for it to be found


def generate_task(seed: int) -> tuple[list[Json], list[str | None], Callable[[list], str]]:
    """Returns the rows, the planted cause of each, and a student that fails on those causes."""
    rng, labels = random.Random(seed), list(TEXTS["requests"])
    requests = [(label, text) for label, texts in TEXTS["requests"].items() for text in texts]
    remarks = [(cause, text, 1) for cause, texts in TEXTS["causes"].items() for text in texts]
    remarks += [(None, text, CONTROL_REPEATS) for text in TEXTS["controls"]["remarks"]]
    cases, outputs = [], {}
    for cause, remark, count in remarks:
        for label, request in rng.sample(requests, count):
            text = " ".join(rng.sample([request, remark], 2))
            is_error = rng.random() < (CAUSE_ERROR_RATE if cause else CONTROL_ERROR_RATE)
            outputs[text] = rng.choice([o for o in labels if o != label]) if is_error else label
            cases.append(({"text": text, "label": label}, cause))
    rng.shuffle(cases)
    rows, causes = map(list, zip(*cases, strict=True))
    return rows, causes, lambda messages: outputs[messages[-1]["content"]]


def measure_overlaps(seed: int, **teacher_options: object) -> Json:
    """Returns each slice of one diagnosis, with the overlap of its errors with each cause's."""
    rows, causes, student = generate_task(seed)
    error_rows = {cause: set() for cause in TEXTS["causes"]}
    for number, (row, cause) in enumerate(zip(rows, causes, strict=True), 1):
        if cause and student([{"content": row["text"]}]) != row["label"]:
            error_rows[cause].add(number)
    with create_temporary_project():
        diagnosis = strop.diagnose(
            PROMPT, rows, student=student, seed=seed, on_event=_print_warning, **teacher_options
        )
    slices = [
        {name: slice_[name] for name in ("rule", "n", "errors", "fresh")}
        | {
            "overlaps": {
                cause: len(numbers & {*slice_.error_rows}) / len(numbers | {*slice_.error_rows})
                for cause, numbers in error_rows.items()
            }
        }
        for slice_ in diagnosis.slices
    ]
    found = [c for c in error_rows if any(s["overlaps"][c] >= MIN_OVERLAP for s in slices)]
    counts = {"errors": diagnosis.errors, "unfixable": len(diagnosis.unfixable)}
    return {"seed": seed, **counts, "found": found, "slices": slices, "usage": diagnosis.usage}


def _print_warning(event: AnyEvent) -> None:
    if event["kind"] == "warning":
        print(event["text"], file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher-url", required=True)
    parser.add_argument("--teacher", default="frontier")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--out", type=Path, required=True, help="the directory of results")
    args = parser.parse_args()
    teacher_options = {"teacher": f"openai/{args.teacher}", "teacher_base_url": args.teacher_url}
    for seed in args.seeds:
        for name, options in (("no-teacher", {}), ("teacher", teacher_options)):
            result = measure_overlaps(seed, **options)
            write_result(args.out / f"{name}.{seed}.json", result)
            rows = [
                [s["rule"], s["n"], s["errors"], *(f"{o:.2f}" for o in s["overlaps"].values())]
                for s in result["slices"]
            ]
            print(f"Seed {seed}, {name}: {len(result['found'])} of 3 causes found.")
            print(format_table(["Slice", "Rows", "Errors", *TEXTS["causes"]], rows))


if __name__ == "__main__":
    main()
