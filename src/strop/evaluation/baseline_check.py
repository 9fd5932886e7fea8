"""Checks that a prompt's traces measure the prompt, and explains a score near zero."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from strop.base.errors import UnrecoverableError, UserCodeError
from strop.base.text import truncate_middle
from strop.evaluation.trace import Trace, exclude_missing_traces
from strop.metrics.custom import SELF_SCORED
from strop.metrics.score import Metric

NEAR_ZERO = 0.1  # upper bound on both the pass rate and the mean score
MAX_CHECKED_TARGETS = 20
MAX_QUOTED_CHARS = 200

_EMPTY_OUTPUT_CAUSES = {
    "stop": "was empty",
    "length": "was truncated before any answer; raise --max-tokens",
    "refused": "was a refusal",
    "filtered": "was blocked by a content filter",
    "malformed": "was a tool call or JSON that the server could not parse",
    "overflow": "failed because the request or --max-tokens does not fit the model's context",
}


def check_responses(traces: Sequence[Trace], warn: Callable[[str], None], metric: Metric) -> None:
    """Reports examples with no score or no output to `warn`, and explains a score near zero.

    Raises `UnrecoverableError` if none of `traces` has both a score under `metric` and an output.
    """
    measured = exclude_missing_traces(traces)
    for cause, count in Counter(t.score.missing for t in traces if t.score.missing).items():
        if not measured:
            raise UnrecoverableError(f"No row has a score, because {cause}.")
        warn(f"{count} of {len(traces)} rows are excluded from the score, because {cause}.")
    if errors := [trace for trace in measured if trace.error]:
        warn(
            f"On {len(errors)} of {len(traces)} rows the response caused an exception. They score "
            f"as wrong. {truncate_middle(errors[0].error or '', 2 * MAX_QUOTED_CHARS)}"
        )
    if metric is not SELF_SCORED:  # a self-scored program need not return an output
        _check_outputs([t for t in measured if not t.error], len(traces), warn, metric)
    if _is_near_zero(measured, metric):
        warn(_explain_low_score(measured, metric))


async def check_metric_function(traces: Sequence[Trace], metric: Metric) -> None:
    """Raises `UnrecoverableError` if the user's `metric` function gives a search no signal.

    That is so if it scores 0, with no feedback, for every baseline output in `traces` and for
    outputs that equal their targets. The targets alone prove nothing, since a function may require
    an output format that they do not have.
    """
    has_signal = any(t.score.value or t.score.feedback or t.score.dimensions for t in traces)
    examples = [trace.example for trace in traces[:MAX_CHECKED_TARGETS] if trace.example.target]
    if has_signal or not (metric.is_user_function and examples):
        return
    for example in examples:
        try:
            if (await metric.compute_score(example.target, example)).value:
                return
        except UserCodeError:
            return  # the function expects another format than the target's
    raise UnrecoverableError(
        f"The metric {metric.name} returns 0 for every response, even one that equals its target, "
        f"such as {_quote_text(examples[0].target)} in row {examples[0].number}. Fix the "
        "function in --metric, or return strop.Score(0, feedback=...) to describe a valid response."
    )


def _check_outputs(
    traces: Sequence[Trace], example_count: int, warn: Callable[[str], None], metric: Metric
) -> None:
    failures = [trace for trace in traces if not metric.is_passing(trace.score)]
    causes = Counter(trace.finish for trace in failures if not trace.output.strip())
    if causes and causes.total() == len(traces) and set(causes) != {"stop"}:
        cause = _EMPTY_OUTPUT_CAUSES[causes.most_common(1)[0][0]]
        raise UnrecoverableError(f"Every response of the student {cause}.")
    for finish, count in causes.items():
        cause = _EMPTY_OUTPUT_CAUSES[finish]
        warn(f"On {count} of {example_count} rows the response {cause}. They score as wrong.")
    truncated = [t for t in traces if t.finish in ("length", "overflow") and t.output.strip()]
    if truncated:
        warn(
            f"{len(truncated)} of {example_count} responses reached the token limit, "
            "and are scored as they stand."
        )


def _is_near_zero(traces: Sequence[Trace], metric: Metric) -> bool:
    if not traces:
        return False
    pass_rate = fmean(metric.is_passing(trace.score) for trace in traces)
    return max(pass_rate, fmean(trace.score.value for trace in traces)) < NEAR_ZERO


def _explain_low_score(traces: Sequence[Trace], metric: Metric) -> str:
    """Quotes two failed examples, with different targets if there are any."""
    failures = [trace for trace in traces if not metric.is_passing(trace.score)]
    first, *others = failures
    others.sort(key=lambda trace: trace.example.target == first.example.target)
    lines = [
        f"The score is near zero: {len(traces) - len(failures)} of {len(traces)} rows pass "
        f"the metric {metric.name}. If these responses are right, change --metric, --extract or "
        "--target."
    ]
    for trace in (first, *others[:1]):
        example, reason = trace.example, trace.score.feedback or metric.description
        target = f", target {_quote_text(example.target)}" if example.target else ""
        lines.append(
            f"Row {example.number}: input {_quote_text(example.text)}, "
            f"response {_quote_text(trace.output)}{target}. "
            f"It scores {metric.sign * trace.score.value + 0.0:.2g}. "
            f"{truncate_middle(' '.join(reason.split()), MAX_QUOTED_CHARS)}"
        )
    return "\n".join(lines)


def _quote_text(text: str) -> str:
    return repr(truncate_middle(text, MAX_QUOTED_CHARS))
