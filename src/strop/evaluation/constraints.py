"""Regression constraints (equation 4 of Contrastive Reflection), against the original prompt."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from strop.base.errors import StropError, build_unknown_name_error
from strop.base.text import normalize_text, parse_number
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.datasets.filters import parse_filter
from strop.datasets.table import format_row_numbers
from strop.evaluation.class_recall import find_recall_collapses
from strop.evaluation.pairs import exclude_missing_pairs
from strop.evaluation.recent_regression import find_recent_regression
from strop.evaluation.trace import Trace, get_first_samples
from strop.metrics.score import Metric, Score

Traces = Sequence[Trace]
ExampleFilter = Callable[[Example], bool]

FLOAT_TOLERANCE = 1e-9
_SYNTAX_BY_KIND = {
    "dimension": "dimension:NAME:TOLERANCE",
    "metric": "metric:NAME:TOLERANCE",
    "subgroup": "subgroup:FILTER:TOLERANCE",
    "broken": "broken:SHARE",
    "must-pass": "must-pass:FILTER",
    "length": "length:TOKENS",
}


def _accept_traces(baseline: Traces, candidate: Traces) -> None:
    """The check of a constraint that reads only the prompt."""


@dataclass(frozen=True)
class Constraint:
    """Each check returns a description of the violation, or None."""

    name: str
    check_traces: Callable[[Traces, Traces], str | None] = _accept_traces
    check_prompt: Callable[[Prompt], str | None] = lambda prompt: None
    applies_to: ExampleFilter | None = None  # the examples without which it cannot be checked
    pins_to_validation: bool = False  # whether those examples must all be in validation
    max_tokens: int | None = None  # if it limits the prompt's length

    def depends_on(self, example: Example) -> bool:
        """Whether the traces of `example` can change the outcome of the check."""
        reads_traces = self.check_traces is not _accept_traces
        return reads_traces and (self.applies_to is None or self.applies_to(example))


def find_prompt_violations(constraints: Sequence[Constraint], prompt: Prompt) -> list[str]:
    """Returns a rejection reason for each of `constraints` that the text of `prompt` violates."""
    return _describe_violations(constraints, lambda constraint: constraint.check_prompt(prompt))


def find_trace_violations(
    constraints: Sequence[Constraint], baseline: Traces, candidate: Traces
) -> list[str]:
    """Returns a rejection reason for each of `constraints` that `candidate` violates.

    It is compared with `baseline`, on the pairs that have both scores. Raises `StropError` if a
    constraint names an unknown dimension.
    """
    baseline, candidate = exclude_missing_pairs(baseline, candidate)
    if not candidate:
        return []
    return _describe_violations(constraints, lambda c: c.check_traces(baseline, candidate))


def find_violations(
    constraints: Sequence[Constraint],
    metric: Metric,
    prompt: Prompt | None,
    *splits: tuple[Traces, Traces],
    unscored: Sequence[Example] = (),
) -> list[str]:
    """Returns the rejection reasons for `prompt`, under `constraints` and the built-in checks.

    Each of `splits` pairs the baseline's traces with the candidate's, scored by `metric`. Class
    recall and recent regressions are tested on all splits together, since each affects few
    examples. A pair with a missing score is excluded. `unscored` has the examples that an early
    stop skipped, which still determine the classes and the range of dates.
    """
    violations = find_prompt_violations(constraints, prompt) if prompt else []
    for split in splits:
        violations += find_trace_violations(constraints, *split)
    baseline, candidate = exclude_missing_pairs(
        [trace for traces, _ in splits for trace in traces],
        [trace for _, traces in splits for trace in traces],
    )
    violations += find_recall_collapses(metric, baseline, candidate, unscored)
    violations += find_recent_regression(baseline, candidate, unscored)
    return list(dict.fromkeys(violations))


def check_constraint_coverage(
    constraints: Sequence[Constraint], examples: Sequence[Example], split_name: str
) -> None:
    """Raises `StropError`, naming `split_name`, if one of `constraints` matches no `examples`."""
    for constraint in constraints:
        if constraint.applies_to and not any(map(constraint.applies_to, examples)):
            raise StropError(
                f"No row of {split_name} falls under the constraint {constraint.name}."
            )


def parse_constraint(
    text: str,
    metric: Metric,
    build_metric: Callable[[str], Metric],
    require_column: Callable[[str], str],
) -> Constraint:
    """Returns the constraint that `text` specifies, for a task that is scored by `metric`.

    `build_metric` and `require_column` resolve the names in `text`. Raises `StropError` if `text`
    is malformed, or has an unknown name.
    """
    kind, _, arguments = text.partition(":")
    if kind not in _SYNTAX_BY_KIND:
        raise build_unknown_name_error("kind of constraint", kind, _SYNTAX_BY_KIND)
    if kind == "must-pass":
        return _build_must_pass_constraint(
            text, metric, _parse_example_filter(arguments, require_column)
        )
    subject, _, limit_text = arguments.rpartition(":")
    limit = parse_number(limit_text)
    if limit is None or limit < 0 or bool(subject) == (kind in ("broken", "length")):
        raise StropError(f"Cannot read the constraint {text!r}. Write {_SYNTAX_BY_KIND[kind]}.")
    match kind:
        case "length":
            check_prompt = functools.partial(_check_length, limit)
            return Constraint(text, check_prompt=check_prompt, max_tokens=int(limit))
        case "broken":
            return Constraint(text, functools.partial(_check_regression_rate, metric, limit))
        case "dimension":
            measure = functools.partial(_compute_dimension_mean, subject)
        case "metric":
            measure = functools.partial(_rescore_traces, build_metric(subject))
        case _:
            is_member = _parse_example_filter(subject, require_column)
            measure = functools.partial(_compute_subgroup_score, metric, is_member)
            return Constraint(
                text, functools.partial(_check_score_decrease, measure, limit), applies_to=is_member
            )
    return Constraint(text, functools.partial(_check_score_decrease, measure, limit))


def _describe_violations(
    constraints: Sequence[Constraint], check: Callable[[Constraint], str | None]
) -> list[str]:
    return [
        f"it breaks the constraint {constraint.name}: {reason}"
        for constraint in constraints
        if (reason := check(constraint))
    ]


def _parse_example_filter(text: str, require_column: Callable[[str], str]) -> ExampleFilter:
    matches_row = parse_filter(text, require_column)
    return lambda example: matches_row(example.row)


def _build_must_pass_constraint(name: str, metric: Metric, is_member: ExampleFilter) -> Constraint:
    def check_traces(_: Traces, candidate: Traces) -> str | None:
        row_numbers = [
            trace.example.number
            for trace in candidate
            if is_member(trace.example) and not metric.is_passing(trace.score)
        ]
        return f"it fails {format_row_numbers(sorted(row_numbers))}" if row_numbers else None

    return Constraint(name, check_traces, applies_to=is_member, pins_to_validation=True)


def _check_length(max_tokens: float, prompt: Prompt) -> str | None:
    return f"it is about {prompt.tokens} tokens" if prompt.tokens > max_tokens else None


def _check_score_decrease(
    measure: Callable[[Traces], float], tolerance: float, baseline: Traces, candidate: Traces
) -> str | None:
    decrease = measure(baseline) - measure(candidate)
    return f"that score falls by {decrease:.3f}" if decrease > tolerance + FLOAT_TOLERANCE else None


def _check_regression_rate(
    metric: Metric, max_share: float, baseline: Traces, candidate: Traces
) -> str | None:
    pairs = zip(get_first_samples(baseline), get_first_samples(candidate), strict=True)
    outcomes = [metric.is_passing(new.score) for old, new in pairs if metric.is_passing(old.score)]
    broken_count = outcomes.count(False)
    if broken_count <= max_share * len(outcomes):
        return None
    return f"{broken_count} of {len(outcomes)} right answers go wrong"


def _compute_dimension_mean(name: str, traces: Traces) -> float:
    scores = [(key, value) for trace in traces for key, value in trace.score.dimensions.items()]
    values = [value for key, value in scores if normalize_text(key) == normalize_text(name)]
    if not values:
        names = sorted({key for key, _ in scores}) or ["(none)"]
        raise build_unknown_name_error("scored dimension", name, names)
    return sum(values) / len(values)


def _compute_subgroup_score(metric: Metric, is_member: ExampleFilter, traces: Traces) -> float:
    scores = [trace.score for trace in traces if is_member(trace.example)]
    return metric.compute_total(scores) if scores else 0.0


def _rescore_traces(metric: Metric, traces: Traces) -> float:
    """Returns the total of `traces` under the built-in `metric`, which is synchronous."""
    scores = (metric.score(trace.output, trace.example) for trace in get_first_samples(traces))
    return metric.compute_total([score for score in scores if isinstance(score, Score)])
