"""How often random errors yield a slice: python -m benchmarks.simulations.causes [RUNS]

The student and the teachers are scripted, and every error is independent of its row.
"""

import json
import random
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.studies.common import format_table

Predicate = Callable[[str], bool]

LABELS = ("yes", "no")
VOCABULARY = [f"word{n}" for n in range(300)]
ROW_COUNTS, ERROR_RATE = (60, 300), 0.25
ATTRIBUTE_COUNT = 6


@dataclass
class ScriptedTeacher:
    """Answers the requests about causes. Each predicate receives the text of a row."""

    attributes: Mapping[str, Predicate] = field(default_factory=dict)
    failure_modes: Mapping[str, Predicate] = field(default_factory=dict)
    unfixable: Mapping[str, Predicate] = field(default_factory=dict)  # by cause
    handle_other_request: Callable[[list], str] = lambda _: '{"answers": []}'
    requests: dict[str, list[str]] = field(default_factory=dict)  # by their first JSON field

    def __call__(self, messages: list) -> str:
        text = messages[-1]["content"]
        kind = next(iter(re.findall(r'^- "(\w+)":', text, re.MULTILINE)), "")
        handlers = {
            "attributes": self.name_features,
            "annotations": self.annotate_rows,
            "unfixable": self.triage_errors,
        }
        if kind not in handlers:
            return self.handle_other_request(messages)
        self.requests.setdefault(kind, []).append(text)
        rows = re.findall(r'<row number="\d+"(.*?)</row>', text, re.DOTALL)
        return json.dumps(handlers[kind](text, rows))

    def name_features(self, text: str, rows: list[str]) -> dict:
        return {
            key: [{"name": name, "definition": f"Whether {name}."} for name in getattr(self, key)]
            for key in ("attributes", "failure_modes")
        }

    def annotate_rows(self, text: str, rows: list[str]) -> dict:
        predicates = {**self.attributes, **self.failure_modes}
        names = re.findall(r'<statement number="\d+">(.*?): Whether', text)
        annotations = [
            {"row": number, "statements": [n for n, s in enumerate(names, 1) if predicates[s](row)]}
            for number, row in enumerate(rows, 1)
        ]
        return {"annotations": annotations}

    def triage_errors(self, text: str, rows: list[str]) -> dict:
        errors = [
            {"row": number, "cause": cause, "reason": f"It is a matter of {cause}."}
            for number, row in enumerate(rows, 1)
            for cause, is_match in self.unfixable.items()
            if is_match(row)
        ]
        return {"unfixable": errors}


class OverfittingTeacher(ScriptedTeacher):
    """Names spurious attributes: each is true of errors that it has read, and of random rows."""

    def name_features(self, text: str, rows: list[str]) -> dict:
        error_ids = [_find_row_id(row) for row in rows if 'result="error"' in row]
        self.attributes = {
            f"the input is of kind {index}": _build_predicate(index, error_ids[index % 2 :: 2])
            for index in range(ATTRIBUTE_COUNT)
        }
        return super().name_features(text, rows)


def _find_row_id(text: str) -> str:
    return re.findall(r"id\d+x\d+", text)[0]


def _build_predicate(seed: int, member_ids: list[str]) -> Predicate:
    def is_member(text: str) -> bool:
        row_id = _find_row_id(text)
        return row_id in member_ids or random.Random(f"{seed} {row_id}").random() < 0.15

    return is_member


def build_annotating_teacher() -> ScriptedTeacher:
    """Returns a teacher whose attributes are unrelated to the errors."""
    indices = range(ATTRIBUTE_COUNT)
    return ScriptedTeacher({f"the input is of kind {n}": _build_predicate(n, []) for n in indices})


TEACHERS = {
    "none": lambda: None,
    "annotating": build_annotating_teacher,
    "overfitting": OverfittingTeacher,
}


def generate_random_errors(seed: int, row_count: int) -> tuple[list[dict], Callable[[list], str]]:
    """Returns `row_count` rows, and a student that fails on a random `ERROR_RATE` of them."""
    rng, rows, outputs = random.Random(seed), [], {}
    for index in range(row_count):
        words = [VOCABULARY[int(300 * rng.random() ** 2)] for _ in range(rng.randint(5, 25))]
        row_id, label_index = f"id{seed}x{index}", rng.randrange(2)
        metadata = {"region": rng.choice("NESW"), "amount": rng.randrange(500)}
        rows.append({"text": " ".join([*words, row_id]), **metadata, "label": LABELS[label_index]})
        outputs[row_id] = LABELS[label_index ^ (rng.random() < ERROR_RATE)]
    return rows, lambda messages: outputs[_find_row_id(messages[-1]["content"])]


def has_slice(seed: int, row_count: int, teacher: ScriptedTeacher | None) -> bool:
    """Whether `diagnose` shows a slice on the random errors of `seed`."""
    rows, student = generate_random_errors(seed, row_count)
    options = {"student": student, "teacher": teacher, "on_event": lambda _: None}
    return bool(strop.diagnose("Decide.", rows, input="text", seed=seed, **options).slices)


def main() -> None:
    run_count, rows = int([*sys.argv, "100"][1]), []
    with create_temporary_project():
        for name, build_teacher in TEACHERS.items():
            counts = (
                sum(has_slice(seed, row_count, build_teacher()) for seed in range(run_count))
                for row_count in ROW_COUNTS
            )
            rows.append([name, *(f"{count} of {run_count}" for count in counts)])
    print(format_table(["Teacher", *(f"{count} rows" for count in ROW_COUNTS)], rows), end="")


if __name__ == "__main__":
    main()
