"""Writes the metadata in a judge's prompt.json, and reads that file back as a judge."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import pydantic

from strop.base.errors import StropError
from strop.base.files import read_text
from strop.base.options import Options
from strop.base.text import parse_number
from strop.candidates.templates import SYNTAXES
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.datasets.exports.rated_logs import find_response_column
from strop.datasets.exports.turns import parse_turns
from strop.evaluation.judges.judge import METRIC_NAME, Judge, compute_input_fingerprint
from strop.evaluation.judges.rubric import Rubric, get_rubric
from strop.evaluation.trace import Trace, exclude_missing_traces
from strop.metrics.scorers.grading import score_agreement
from strop.prompt_files.load import convert_source_to_prompt
from strop.prompt_files.source import PromptSource
from strop.statistics.bootstrap import compute_wilson_interval


class _StoredJudgeMetadata(pydantic.BaseModel):
    rubric: Rubric
    reply: str
    ends_a_chat: bool
    feedback: str | None
    has_own_server: bool
    agreement: float | None
    ci: tuple[float, float] | None
    n: int
    learnt_from: str


class _StoredJudge(pydantic.BaseModel):
    judge: _StoredJudgeMetadata
    messages: list[dict[str, str]]
    inputs: list[str]
    student: str
    params: dict[str, Any]
    template: str = "plain"
    defaults: dict[str, Any] = {}


class Agreement(TypedDict):
    """The share of held-out examples on which a judge is within half a point of the human grade."""

    agreement: float | None
    ci: tuple[float, float] | None
    n: int


def measure_human_agreement(traces: Sequence[Trace]) -> Agreement:
    """Returns the agreement of the predicted grades in `traces` with their targets."""
    if not (traces := exclude_missing_traces(traces)):
        return {"agreement": None, "ci": None, "n": 0}
    agreement_count = sum(
        score_agreement(prediction - float(trace.example.target))
        for trace in traces
        if (prediction := parse_number(trace.score.answer)) is not None
    )
    return {
        "agreement": agreement_count / len(traces),
        "ci": compute_wilson_interval(agreement_count, len(traces)),
        "n": len(traces),
    }


def build_judge_metadata(
    options: Options, columns: Columns, examples: Sequence[Example], has_custom_endpoint: bool
) -> dict[str, Any]:
    """Returns the `judge` entry of prompt.json for a judge that was aligned on `examples`.

    `options` has its rubric, `columns` its inputs, and `has_custom_endpoint` says whether the user
    named its server. Examples are identified by fingerprints, and never quoted.
    """
    rubric = get_rubric(options)
    assert rubric
    output_column = find_response_column(columns.inputs) or columns.inputs[-1]
    is_conversation = bool(parse_turns(examples[0].row[output_column]))
    context_columns = [name for name in columns.inputs if is_conversation or name != output_column]
    fingerprints = {
        compute_input_fingerprint([e.row[name] for name in context_columns or [output_column]])
        for e in examples
    }
    return {
        "rubric": rubric.to_json(),
        "reply": output_column,
        "ends_a_chat": is_conversation,
        "feedback": columns.feedback,
        "has_own_server": has_custom_endpoint,
        "learnt_from": " ".join(sorted(fingerprints)),
    }


def get_judge_path(metric: object) -> Path | None:
    """Returns PATH if `metric` has the form `judge:PATH`, and otherwise None."""
    is_judge = isinstance(metric, str) and metric.startswith(f"{METRIC_NAME}:")
    return Path(str(metric).partition(":")[2]) if is_judge else None


def read_judge(path: Path) -> Judge:
    """Returns the judge at `path`, a run directory or its prompt.json.

    Raises `StropError` if `path` has no valid judge.
    """
    if path.is_dir() and not (path := path / "prompt.json").exists():
        raise StropError(f"There is no {path}. If that run was stopped, resume it first.")
    try:
        return parse_judge(json.loads(read_text(path)))
    except ValueError, RecursionError:
        raise StropError(
            f"{path} contains no judge. Align one with strop optimize, from a rubric or from rated "
            "logs with --feedback. A judge from before release 0.4 must be aligned again."
        ) from None


def parse_judge(file: Mapping[str, Any]) -> Judge:
    """Returns the judge in the parsed prompt.json `file`. Raises `ValueError` if it is invalid."""
    stored = _StoredJudge.model_validate(file)
    if stored.template not in SYNTAXES or stored.judge.reply not in stored.inputs:
        raise ValueError(f"Invalid template {stored.template!r} or input {stored.judge.reply!r}.")
    source = PromptSource(stored.messages, stored.template, defaults=stored.defaults)
    return Judge(file, convert_source_to_prompt(source, stored.inputs), stored.judge.rubric)
