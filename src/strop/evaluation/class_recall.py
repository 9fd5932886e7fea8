"""Detects a collapse in one class's recall, which an overall gain can hide."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from strop.base.text import parse_number
from strop.datasets.examples import Example, infer_labels
from strop.evaluation.trace import Trace, get_first_samples
from strop.metrics.registry import GRADED_METRICS
from strop.metrics.score import Metric

MAX_RETAINED_SHARE = 0.25  # of the baseline's correct examples, for a class to count as collapsed
MIN_CHECKED_EXAMPLES = 8  # of a class in one batch, which limits the round trips


def find_recall_collapses(
    metric: Metric,
    baseline: Sequence[Trace],
    candidate: Sequence[Trace],
    unscored: Sequence[Example] = (),
) -> list[str]:
    """Returns a rejection reason for each class whose recall collapses under `candidate`.

    It is compared with `baseline` by `metric`. The required loss grows with the number of classes,
    including those of the `unscored` examples.
    """
    support = _count_support(metric, baseline, unscored)
    baseline_hits, candidate_hits = (
        _count_true_positives(metric, baseline),
        _count_true_positives(metric, candidate),
    )
    return [
        f'it loses the label "{label}": of {support[label]} such rows, the original gets '
        f"{baseline_hits[label]} right and it gets {candidate_hits[label]}"
        for label in sorted(support)
        if _is_recall_collapse(baseline_hits[label], candidate_hits[label], len(support))
    ]


def select_collapsible_examples(
    metric: Metric,
    baseline: Sequence[Trace],
    candidate: Sequence[Trace],
    unscored: Sequence[Example],
) -> list[Example]:
    """Returns the next `unscored` examples to score, or none if no class can still collapse.

    A class can if `metric` may pass `baseline` on all its unscored examples, and `candidate` on
    none. It gets enough examples to rule that out if the candidate passes half of them.
    """
    if not (support := _count_support(metric, baseline, unscored)):
        return []
    baseline_hits, candidate_hits = (
        _count_true_positives(metric, baseline),
        _count_true_positives(metric, candidate),
    )
    examples_by_class, selected = defaultdict(list), []
    for example in unscored:
        examples_by_class[_get_class(metric, example)].append(example)
    for label, examples in examples_by_class.items():
        max_baseline_hits = baseline_hits[label] + len(examples)
        if _is_recall_collapse(max_baseline_hits, candidate_hits[label], len(support)):
            required_hits = int(MAX_RETAINED_SHARE * max_baseline_hits) + 1 - candidate_hits[label]
            selected += examples[: max(MIN_CHECKED_EXAMPLES, 2 * required_hits)]
    return selected


def _is_recall_collapse(baseline_hits: int, candidate_hits: int, class_count: int) -> bool:
    is_significant = baseline_hits - candidate_hits >= 2 + math.log2(class_count)
    return is_significant and candidate_hits <= MAX_RETAINED_SHARE * baseline_hits


def _get_class(metric: Metric, example: Example) -> str:
    """A mean of several annotators, such as 1.33, belongs to the nearest integer grade."""
    grade = parse_number(example.target) if metric.name in GRADED_METRICS else None
    return example.target if grade is None else str(round(grade))


def _count_support(
    metric: Metric, traces: Sequence[Trace], unscored: Sequence[Example]
) -> Counter[str]:
    """Empty if the targets are not labels."""
    examples = [*(trace.example for trace in traces), *unscored]
    return Counter(_get_class(metric, e) for e in examples) if infer_labels(examples) else Counter()


def _count_true_positives(metric: Metric, traces: Sequence[Trace]) -> Counter[str]:
    passing = (trace for trace in get_first_samples(traces) if metric.is_passing(trace.score))
    return Counter(_get_class(metric, trace.example) for trace in passing)
