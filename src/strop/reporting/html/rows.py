"""The report's searchable list of rows: each example with the response of each arm."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.text import escape_control_characters, to_text, truncate_middle
from strop.datasets.examples import Example
from strop.reporting.run_history import TraceRecord
from strop.reporting.scale import Scale

MAX_TOTAL_CHARS = 20_000_000  # of the texts of all rows, which bounds the page's load time
MIN_TEXT_LIMIT = 4000  # a text of up to this many characters is never truncated

_CHANGE_ORDER = ("broken", "fixed", "incorrect", "missing", "")
_FINISH_LABELS = {
    "length": "truncated",
    "overflow": "context length exceeded",
    "refused": "refused",
    "filtered": "filtered",
    "capped": "truncated by Strop's token limit",
    "malformed": "malformed",
}


@dataclass(frozen=True)
class ReportRow:
    example: Example
    split: str  # empty if the data was not split
    baseline: TraceRecord | None
    candidate: TraceRecord | None

    @property
    def traces(self) -> list[TraceRecord]:
        return [trace for trace in (self.baseline, self.candidate) if trace]

    @property
    def has_missing_score(self) -> bool:
        return any(trace["missing"] for trace in self.traces)

    @property
    def is_paired(self) -> bool:
        """Whether both traces exist and have a score."""
        return len(self.traces) == 2 and not self.has_missing_score

    def classify_change(self, pass_threshold: float) -> str:
        """Returns one of `_CHANGE_ORDER`. "incorrect" is unchanged and below `pass_threshold`."""
        if self.has_missing_score:
            return "missing"
        if not (self.baseline and self.candidate):
            return ""
        if gain := self.candidate["value"] - self.baseline["value"]:
            return "fixed" if gain > 0 else "broken"
        return "incorrect" if self.candidate["value"] < pass_threshold else ""


def serialize_rows(
    rows: Sequence[ReportRow], scale: Scale, pass_threshold: float, arm_count: int
) -> dict[str, Any]:
    """Returns `rows` as JSON for rows.js, by split and then with the broken rows first.

    Each has `arm_count` responses, which are labelled by `scale` and `pass_threshold`.
    """
    splits = list(dict.fromkeys(row.split for row in rows))
    text_limit = _compute_text_limit([len(text) for row in rows for text in _list_texts(row)])

    def format_text(text: str) -> str:
        truncated = truncate_middle(text, text_limit or len(text))
        return escape_control_characters(truncated.replace("\r\n", "\n"))

    records: list[dict[str, Any]] = [
        {
            "number": row.example.number,
            "split": row.split,
            "change": row.classify_change(pass_threshold),
            "input": format_text(row.example.text),
            "target": format_text(row.example.target),
            "responses": [
                trace and serialize_response(trace, scale, pass_threshold, format_text)
                for trace in (row.baseline, row.candidate)[:arm_count]
            ],
        }
        for row in rows
    ]
    records.sort(key=lambda row: (splits.index(row["split"]), _CHANGE_ORDER.index(row["change"])))
    changes = {record["change"] for record in records}
    return {"rows": records, "splits": splits, "changes": changes, "text_limit": text_limit}


def serialize_response(
    trace: TraceRecord, scale: Scale, pass_threshold: float, format_text: Callable[[str], str] = str
) -> dict[str, Any]:
    """Returns the non-empty display fields of `trace`, with `format_text` applied to its texts.

    `scale` formats the score, and `pass_threshold` determines the status.
    """
    if trace["missing"]:
        status, score, feedback = "missing", "no score", f"Not scored, because {trace['missing']}."
    else:
        status = "correct" if trace["value"] >= pass_threshold else "incorrect"
        score, feedback = scale.format_example_score(trace["value"]), trace["feedback"]
    dimensions = ", ".join(f"{name}: {value:.3g}" for name, value in trace["dimensions"].items())
    fields = {
        "text": format_text(trace["output"]),
        "score": ", ".join(filter(None, (score, _FINISH_LABELS.get(trace["finish"])))),
        "status": status,
        "feedback": format_text(feedback),
        "dimensions": format_text(dimensions),
        "steps": [list(map(format_text, step)) for step in _format_steps(trace)],
    }
    return {name: value for name, value in fields.items() if value}


def _format_steps(trace: TraceRecord) -> Iterator[tuple[str, str, str]]:
    """Yields each step's name, inputs and output. A prompt's repeated inputs are omitted."""
    seen_inputs = set()
    for step in trace["steps"]:
        name, inputs, attributes = (
            step["name"],
            _format_fields(step["inputs"]),
            {**step["attributes"]},
        )
        if name.startswith("tool "):
            name += " (failed)" if attributes.pop("error", False) else ""
        elif (name, inputs) in seen_inputs:
            inputs = ""
        seen_inputs.add((name, inputs))
        yield name, inputs, "\n".join(filter(None, (step["output"], _format_fields(attributes))))


def _format_fields(fields: Mapping[str, Any]) -> str:
    return "\n".join(f"{name}: {to_text(value)}" for name, value in fields.items())


def _list_texts(row: ReportRow) -> list[str]:
    step_texts = (text for trace in row.traces for step in _format_steps(trace) for text in step)
    response_texts = (trace[key] for trace in row.traces for key in ("output", "feedback"))
    return [row.example.text, row.example.target, *response_texts, *step_texts]


def _compute_text_limit(lengths: list[int]) -> int | None:
    """The length at which truncated texts total `MAX_TOTAL_CHARS`, or None if none is too long."""
    limit = max_length = max(lengths, default=0)
    while limit > MIN_TEXT_LIMIT and sum(min(size, limit) for size in lengths) > MAX_TOTAL_CHARS:
        limit = max(MIN_TEXT_LIMIT, limit * 3 // 4)
    return limit if limit < max_length else None
