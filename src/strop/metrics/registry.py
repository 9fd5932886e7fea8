"""The built-in metrics by name."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from strop.base.errors import StropError, build_unknown_name_error
from strop.base.json_extraction import find_last_json
from strop.base.reasoning import strip_reasoning
from strop.base.text import parse_number
from strop.datasets.examples import Example, list_possible_labels
from strop.datasets.exports.promptfoo import ASSERTIONS
from strop.metrics import corpus
from strop.metrics.extract import AnswerExtractor, build_answer_extractor
from strop.metrics.inference import is_string_list
from strop.metrics.score import Aggregator, Metric, Score, compute_weighted_means
from strop.metrics.scorers import grading, matching, structures
from strop.metrics.scorers.assertions import build_assertion_metric
from strop.metrics.scorers.numbers import extract_number
from strop.metrics.target_check import check_references_reach_max_score

_AnswerScorer = Callable[[str, Example], Score]  # scores an answer that is already extracted


@dataclass(frozen=True)
class _TextMetricSpec:
    score_text: matching.TextScorer
    description: str
    pass_threshold: float = 1.0
    aggregate: Aggregator = compute_weighted_means
    parse_target: Callable[[str], object] = str  # returns None for a target that cannot be scored


@dataclass(frozen=True)
class _GradedMetricSpec:
    score_difference: grading.DifferenceScorer
    description: str
    aggregate: Aggregator = compute_weighted_means


_TEXT_METRICS = {
    "exact": _TextMetricSpec(
        matching.score_exact_match,
        "The reply must equal the right answer, apart from case and spacing.",
    ),
    "label": _TextMetricSpec(
        matching.score_exact_match,
        "The reply's stated answer, or else its first label, counts. Other words do not.",
    ),
    "macro-f1": _TextMetricSpec(
        matching.score_exact_match,
        "The reply must equal the right label. Every label counts alike, however rare.",
        aggregate=corpus.compute_macro_f1,
    ),
    "qa-exact": _TextMetricSpec(
        matching.score_qa_exact_match,
        "The reply must equal the right answer, apart from punctuation and articles.",
    ),
    "token-f1": _TextMetricSpec(
        matching.score_token_f1,
        "The share of words that the reply and the right answer have in common.",
        0.5,
    ),
    "similarity": _TextMetricSpec(
        matching.score_similarity,
        "The share of words and symbols that follow the right answer's, in its order.",
        0.5,
    ),
    "number": _TextMetricSpec(
        matching.score_number,
        "The reply's stated answer, or else its last number, counts. Other words do not.",
        parse_target=extract_number,
    ),
    "choice": _TextMetricSpec(
        matching.score_choice, "The reply must name the right option's letter, as in (B)."
    ),
    "set": _TextMetricSpec(
        structures.score_tag_set, "The reply must list the right tags and no others, in any order."
    ),
    "json": _TextMetricSpec(
        structures.score_json_fields,
        "The share of the right answer's JSON fields that the reply has right.",
        parse_target=structures.parse_json,
    ),
    "meteor": _TextMetricSpec(
        matching.score_meteor,
        "METEOR, which rewards the words of the right answer, in its order.",
        0.5,
    ),
    "rouge-l": _TextMetricSpec(
        matching.score_rouge_l,
        "The longest sequence of words that the reply shares with the right answer.",
        0.5,
    ),
}
GRADED_METRICS = {
    "agreement": _GradedMetricSpec(
        grading.score_agreement, "The grade must be within half a point of the right one."
    ),
    "within-one": _GradedMetricSpec(
        grading.score_within_one, "The grade must be within one point of the right one."
    ),
    "mae": _GradedMetricSpec(
        grading.score_negative_error, "The mean distance of the grade from the right one."
    ),
    "kappa": _GradedMetricSpec(
        grading.score_negative_error,
        "Weighted kappa between the grades and the right ones.",
        corpus.compute_weighted_kappa,
    ),
    "spearman": _GradedMetricSpec(
        grading.score_negative_error,
        "The rank correlation between the grades and the right ones.",
        corpus.compute_spearman_correlation,
    ),
}
REFERENCE_METRICS = {
    *_TEXT_METRICS,
    *GRADED_METRICS,
}  # the metrics that compare an output with its target
# For the other metrics, a target that is a list contains several accepted answers.
STRUCTURED_METRICS = ("set", "json")

_OTHER_METRIC_NAMES = ("tool-calls", "rubric:CRITERIA", "judge:PATH", "file.py:function")
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,})|\d{4,},\d+)")


def parse_accepted_answers(target: str) -> list[str]:
    """Returns the items of `target` if it is a JSON array of strings, or else `[target]`."""
    return (is_string_list(target) and find_last_json(target, list)) or [target]


def build_builtin_metric(
    name: str, examples: Sequence[Example], extract: str | AnswerExtractor | None = None
) -> Metric:
    """Returns the built-in metric `name` for `examples`, applied to what `extract` extracts.

    Raises `StropError` if `name` is unknown, or a target cannot be parsed or reach the maximum
    score.
    """
    if name == ASSERTIONS:
        return build_assertion_metric(
            examples, extract if callable(extract) else build_answer_extractor(extract, [])
        )
    check_metric_name(name)
    _check_targets(name, examples)
    needs_labels = "label" in (name, extract)
    answers = (answer for e in examples for answer in parse_accepted_answers(e.target))
    labels = list_possible_labels(answers) if needs_labels else []
    extract_answer = extract if callable(extract) else build_answer_extractor(extract, labels)
    metric, score_answer = (
        _build_graded_metric(name, examples, extract_answer)
        if name in GRADED_METRICS
        else _build_text_metric(name, examples, extract_answer, labels)
    )
    pattern = None if callable(extract) or extract == "label" else extract
    get_references = functools.partial(_list_references, name)
    # This also reports a missing extra or corpus, before any call is paid for.
    check_references_reach_max_score(metric, score_answer, get_references, examples, pattern)
    return metric


def check_metric_name(name: str) -> None:
    """Raises `StropError` unless `name` is a built-in metric that compares texts or grades."""
    if name not in _TEXT_METRICS and name not in GRADED_METRICS:
        raise build_unknown_name_error(
            "metric", name, [*_TEXT_METRICS, *GRADED_METRICS, ASSERTIONS, *_OTHER_METRIC_NAMES]
        )


def _list_references(name: str, target: str) -> list[str]:
    """Returns the texts that the metric `name` compares a prediction with, for `target`."""
    if name in STRUCTURED_METRICS:
        return [target]
    # Tags such as <answer> are removed from an output, so a target that has them needs the same.
    untagged = strip_reasoning(target, include_prompted=True).strip() or target
    return list(dict.fromkeys([*parse_accepted_answers(target), untagged, target]))


def _build_text_metric(
    name: str, examples: Sequence[Example], extract_answer: AnswerExtractor, labels: Sequence[str]
) -> tuple[Metric, _AnswerScorer]:
    spec, normalize_prediction = (
        _TEXT_METRICS[name],
        build_answer_extractor("label" if name == "label" else None, labels),
    )
    score_text = spec.score_text
    if name == "number":
        max_reference = max(extract_number(target) or 0 for target in {e.target for e in examples})
        score_text = functools.partial(matching.score_number, max_reference=max_reference)

    def score_answer(extracted: str, example: Example) -> Score:
        answer, targets = normalize_prediction(extracted), _list_references(name, example.target)
        result, target = max(
            ((score_text(answer or "", t), t) for t in targets), key=lambda s: s[0].value
        )
        return replace(
            result, answer=answer and result.answer, truth=matching.normalize_answer(target)
        )

    def score_output(output: str, example: Example) -> Score:
        return score_answer(extract_answer(output) or "", example)

    metric = Metric(
        name,
        score_output,
        spec.aggregate,
        pass_threshold=spec.pass_threshold,
        description=spec.description,
    )
    return metric, score_answer


def _build_graded_metric(
    name: str, examples: Sequence[Example], extract_answer: AnswerExtractor
) -> tuple[Metric, _AnswerScorer]:
    spec, grades = GRADED_METRICS[name], [float(example.target) for example in examples]
    score_text = grading.build_grade_scorer(spec.score_difference, min(grades), max(grades))

    def score_answer(extracted: str, example: Example) -> Score:
        return replace(score_text(extracted, example.target), truth=example.target)

    def score_output(output: str, example: Example) -> Score:
        return score_answer(extract_answer(output) or "", example)

    sign, max_score = -1 if name == "mae" else 1, spec.score_difference(0)
    metric = Metric(
        name,
        score_output,
        spec.aggregate,
        sign,
        spec.score_difference(0.5),
        max_score + 0.0,
        spec.description,
    )
    return metric, score_answer


def _check_targets(name: str, examples: Sequence[Example]) -> None:
    parse_target = parse_number if name in GRADED_METRICS else _TEXT_METRICS[name].parse_target
    first_example_by_target = {example.target: example for example in reversed(examples)}
    for example in sorted(first_example_by_target.values(), key=lambda example: example.id):
        if parse_target in (parse_number, extract_number) and _DECIMAL_COMMA.fullmatch(
            example.target
        ):
            raise StropError(
                f"The target {example.target!r} in row {example.number} seems to have a decimal "
                "comma. Write it with a point, or score it as text with --metric exact."
            )
        if parse_target(example.target) is None:
            raise StropError(
                f"The metric {name!r} cannot read the target {example.target[:40]!r} "
                f"in row {example.number}. Name another --metric, or correct the target."
            )
