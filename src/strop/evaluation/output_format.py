"""Detects a change of output format that a lenient metric hides from the score."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from strop.base.text import parse_number
from strop.datasets.examples import infer_labels
from strop.evaluation.trace import Trace, get_first_samples
from strop.metrics.score import Metric

MIN_FORMAT_SHARE = 0.8  # of the baseline's outputs, for a parser to be able to depend on a format
TOLERATED_SHARE = 0.02  # of the candidate's outputs, beyond the baseline's own share of deviations

_OPTION_LETTER = re.compile(r"(\(?)[A-Za-z]([).]{0,2})")
_FIELD_NAME = re.compile(r"^([^\W\d][\w ]{0,24}:)\s", re.MULTILINE)
_CLOSING_TAG = re.compile(r"</([\w-]{1,40})>")


def find_format_violations(
    metric: Metric, baseline: Sequence[Trace], candidate: Sequence[Trace]
) -> list[str]:
    """Describe the first output format of `baseline` that `candidate` does not keep.

    Args:
        metric: The metric that scored both sets of traces.
        baseline: The traces of the prompt that the application parses today.
        candidate: The traces of its replacement, on any examples.

    Returns:
        One rejection reason, or an empty list.
    """
    for name, baseline_share, deviation_count, total in _compare_formats(
        metric, baseline, candidate
    ):
        if deviation_count > 1 + (baseline_share + TOLERATED_SHARE) * total:
            return [
                f"it changes the output format: the original replies with {name}, "
                f"and {deviation_count} of its {total} replies do not"
            ]
    return []


def has_format_drift(metric: Metric, baseline: Sequence[Trace], candidate: Sequence[Trace]) -> bool:
    """Whether `candidate` deviates from a format more than `baseline` does, by any amount.

    Further examples could then turn the deviations under `metric` into a violation.
    """
    return any(
        deviation_count > math.ceil(baseline_share * total)
        for _, baseline_share, deviation_count, total in _compare_formats(
            metric, baseline, candidate
        )
    )


def _compare_formats(
    metric: Metric, baseline: Sequence[Trace], candidate: Sequence[Trace]
) -> Iterator[tuple[str, float, int, int]]:
    """Yield each format, the baseline's share of deviations, and the candidate's count of total."""
    baseline, candidate = (
        [t for t in get_first_samples(traces) if t.finish == "stop" and t.output.strip()]
        for traces in (baseline, candidate)
    )
    labels = set(infer_labels(trace.example for trace in (*baseline, *candidate)))
    counts = Counter(name for trace in baseline for name in _detect_formats(trace.output, labels))
    for name, count in sorted(counts.items()):
        if count < MIN_FORMAT_SHARE * len(baseline):
            continue
        is_in_targets = any(name in _detect_formats(t.example.target, labels) for t in baseline)
        # A format that no target has and that never earns credit is the error to fix.
        if not (is_in_targets or any(_has_positive_score(metric, trace) for trace in baseline)):
            continue
        baseline_deviations, candidate_deviations = (
            _count_deviations(metric, traces, name, labels, is_in_targets)
            for traces in (baseline, candidate)
        )
        yield name, baseline_deviations / len(baseline), candidate_deviations, len(candidate)


def _count_deviations(
    metric: Metric, traces: Sequence[Trace], name: str, labels: Collection[str], is_in_targets: bool
) -> int:
    """Count the outputs that earn credit without the format `name`, if the target needs it."""
    return sum(
        _has_positive_score(metric, trace)
        and name not in _detect_formats(trace.output, labels)
        and (not is_in_targets or name in _detect_formats(trace.example.target, labels))
        for trace in traces
    )


def _has_positive_score(metric: Metric, trace: Trace) -> bool:
    return metric.is_passing(trace.score) or trace.score.value > metric.max_score / 2 > 0


def _detect_formats(output: str, labels: Collection[str]) -> set[str]:
    """Name each property of `output` on which a parser could depend."""
    text = output.strip()
    return _detect_structure(text, labels) | (set() if "```" in text else {"no code fence"})


def _detect_structure(text: str, labels: Collection[str]) -> set[str]:
    if parse_number(text) is not None:
        return {"a bare number"}
    if letter := _OPTION_LETTER.fullmatch(text):
        return {f"a bare letter, written as {letter[1]}A{letter[2]}"}
    if text in labels and text[0] not in "{[":
        return {"a bare label, in its exact spelling"}
    if text[:1] in ("{", "[") and (formats := _detect_json_formats(text)):
        return formats
    return {
        *(f'a line that starts with "{name}"' for name in _FIELD_NAME.findall(text)),
        *(f"a <{name}> element" for name in _CLOSING_TAG.findall(text)),
        *(["a code fence"] if "```" in text else []),
    }


def _detect_json_formats(text: str) -> set[str]:
    try:
        value = json.loads(text)
    except ValueError, RecursionError:
        return set()
    if isinstance(value, list):
        return {"a bare JSON array"}
    return {"a bare JSON object", *(f"the JSON key {json.dumps(key)}" for key in value)}
