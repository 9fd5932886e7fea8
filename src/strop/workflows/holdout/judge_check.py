"""Checks a metric that a model computes: its agreement with people, and its bias for length."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from strop.base.concurrency import map_concurrently
from strop.base.errors import BudgetExceededError, StropError
from strop.base.text import parse_number
from strop.evaluation.pairs import exclude_missing_pairs
from strop.evaluation.trace import Trace, get_first_samples
from strop.metrics.scorers import grading
from strop.statistics.result import Agreement, ArmValues, JudgeCheck, is_at_chance
from strop.tasks.context import RunContext
from strop.tasks.judges.file import measure_human_agreement
from strop.tasks.judges.spec import build_judge_spec
from strop.tasks.task import Task

MIN_LENGTH_RATIO = 1.1  # responses that grew by less than this factor are not checked
MAX_PADDED_EXAMPLES = 100
MIN_EXPLAINED_SHARE = 0.6  # if padding earns this share of the gain, length explains it


def measure_agreement(traces: Sequence[Trace]) -> Agreement:
    """Returns the agreement of a judge's `traces` with people, and its chance level.

    The chance level is Cohen's: the agreement if the grades were shuffled among the rows.
    """
    traces = get_first_samples(traces)
    measured = measure_human_agreement(traces)
    agreement = Agreement(agreement=measured["agreement"], ci=measured["ci"], n=measured["n"])
    if traces:
        grades = Counter(parse_number(trace.score.answer) for trace in traces)
        targets = Counter(float(trace.example.target) for trace in traces)
        match_count = sum(
            grades[grade] * targets[target] * grading.score_agreement(grade - target)
            for grade, target in itertools.product(grades, targets)
            if grade is not None
        )
        agreement["chance"] = match_count / len(traces) ** 2
    return agreement


def get_judge_agreement(task: Task) -> Agreement:
    """Returns the stored agreement of `task`'s judge. It is unknown on any other model."""
    judge = task.judge
    if not judge or build_judge_spec(task.options, judge).name != judge.file["student"]:
        return {"agreement": None, "ci": None, "n": 0}
    metadata, (lowest, highest) = judge.metadata, judge.rubric.grade.scale
    chance = metadata.get("chance", 1 / (highest - lowest + 1))  # release 0.4 did not store it
    return {
        "agreement": metadata["agreement"],
        "ci": metadata["ci"],
        "n": metadata["n"],
        "chance": chance,
    }


def require_judge_above_chance(task: Task) -> None:
    """Raises `StropError` if the agreement of `task`'s judge with people is not above chance."""
    agreement = get_judge_agreement(task)
    if (ci := agreement["ci"]) and is_at_chance(agreement):
        raise StropError(
            f"The judge of --metric {task.options.metric} is not above chance, so it can give no "
            f"verdict: it agrees with people on {agreement['agreement']:.0%} of {agreement['n']} "
            f"held-out rows (95% interval, {ci[0]:.0%} to {ci[1]:.0%}), and chance is "
            f"{agreement['chance']:.0%}. Align it again, on more rated rows or a stronger model."
        )


async def check_judge(
    context: RunContext, baseline: Sequence[Trace], candidate: Sequence[Trace]
) -> JudgeCheck | None:
    """Returns the checks of `baseline` and `candidate` under `judge:` or `rubric:`, else None."""
    if not context.task.is_model_graded:
        return None
    baseline, candidate = map(get_first_samples, exclude_missing_pairs(baseline, candidate))
    only_longer = None
    with contextlib.suppress(BudgetExceededError):
        only_longer = await _is_gain_explained_by_length(context, baseline, candidate)
    words = ArmValues(_compute_mean_words(baseline), _compute_mean_words(candidate))
    return JudgeCheck(get_judge_agreement(context.task), words, only_longer)


async def _is_gain_explained_by_length(
    context: RunContext, baseline: Sequence[Trace], candidate: Sequence[Trace]
) -> bool | None:
    """Whether the baseline's responses gain as much by repeating themselves to the same length.

    None if the judge grades none of the padded responses.
    """
    pairs, evaluator = list(zip(baseline, candidate, strict=True)), context.evaluator
    gain = fmean([new.score.value - old.score.value for old, new in pairs] or [0])
    baseline_chars, candidate_chars = (
        sum(len(trace.output) for trace in arm) for arm in (baseline, candidate)
    )
    if gain <= 0 or candidate_chars < MIN_LENGTH_RATIO * baseline_chars:
        return False

    async def measure_padding_gain(pair: tuple[Trace, Trace]) -> float | None:
        old, new = pair
        padded = _pad_response(old.output, new.output)
        score = await evaluator.metric.compute_score(padded, old.example)
        return None if score.missing else score.value - old.score.value

    gains = await map_concurrently(
        measure_padding_gain, pairs[:MAX_PADDED_EXAMPLES], evaluator.concurrency
    )
    measured_gains = [value for value in gains if value is not None]
    return fmean(measured_gains) >= MIN_EXPLAINED_SHARE * gain if measured_gains else None


def _pad_response(output: str, longer_output: str) -> str:
    """Returns `output`, with its words repeated until it is as long as `longer_output`."""
    missing_words = len(longer_output.split()) - len(output.split())
    missing_chars, padding = len(longer_output) - len(output), []
    for word in itertools.cycle(output.split()):
        if missing_words <= 0 and missing_chars <= 0:
            break
        padding.append(word)
        missing_words, missing_chars = missing_words - 1, missing_chars - len(word) - 1
    return " ".join([output, *padding])


def _compute_mean_words(traces: Sequence[Trace]) -> float:
    return round(fmean(len(trace.output.split()) for trace in traces), 6) if traces else 0
