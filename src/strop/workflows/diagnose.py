"""The diagnose command: the slices on which a prompt fails, and the probable label errors."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from strop.base.errors import StropError
from strop.base.events import LabelIssueRecord
from strop.base.options import Options
from strop.chat.images import iter_images
from strop.evaluation.trace import Trace, exclude_missing_traces
from strop.label_issues import predictors
from strop.label_issues.encoding import EncodedExamples, get_checkable_labels
from strop.label_issues.ranking import LabelIssueRanking
from strop.models.roles.teacher import build_teacher_spec
from strop.search.teacher.cause_analysis import CauseAnalysis
from strop.search.teacher.label_check import LabelCheck
from strop.search.teacher.reference_scores import add_reference_scores
from strop.search.teacher.teacher import Teacher, compute_context_token_budget
from strop.slices.causes import Causes
from strop.slices.similarity import Embed, cache_embeddings, compute_embeddings
from strop.slices.slicer import sample_holdout
from strop.slices.table import Mask, compute_error_mask
from strop.tasks.context import RunContext
from strop.tasks.slicing import build_slicer
from strop.tasks.user_code import load_function
from strop.workflows.measurement import open_measurement, score_examples

MAX_TEACHER_CALLS = 200
MAX_CAUSE_BATCHES = 12
MIN_LABEL_ERROR_PROBABILITY = 0.3  # of a reported label issue


async def diagnose_prompt(options: Options) -> tuple[dict[str, Any], list[Trace]]:
    """Returns the diagnosis of the prompt in `options`, and the scored traces for a report.

    Raises `StropError` if the task is invalid or the budget is too small.
    """
    async with open_measurement(options) as context:
        task, metric, embed = context.task, context.evaluator.metric, None
        if options.embed:
            embed = cache_embeddings(load_function(options.embed, "embedding function"))
        slicer = build_slicer(replace(task, options=replace(task.options, embed=embed)), metric)
        teacher = _create_teacher(context) if options.teacher else None
        all_traces = await score_examples(context)
        traces = exclude_missing_traces(all_traces)
        if teacher:
            await add_reference_scores(slicer, teacher, traces, context.events)
        label_issues = await _find_label_issues(context, traces, embed, teacher)
        errors, rng = compute_error_mask(metric, traces), random.Random(options.seed)
        holdout = sample_holdout(traces, rng)
        if teacher and slicer.uses_teacher and not teacher.is_small:
            await _analyze_causes(context, teacher, slicer.causes, traces, errors, holdout)
        slices, triages = slicer.diagnose_slices(traces, holdout, rng)
        diagnosis = {
            "metric": metric.name,
            "score": metric.sign * metric.compute_total([trace.score for trace in traces]),
            "n": len(traces),
            "missing": len(all_traces) - len(traces),
            "errors": int(errors.sum()),
            "slices": slices,
            "unfixable": [triage.to_json(traces[index]) for index, triage in triages.items()],
            "suspect_labels": label_issues,
            "usage": context.budget_tracker.store.summarize_usage(),
        }
        return diagnosis, traces


def _create_teacher(context: RunContext) -> Teacher:
    task, model = context.task, context.models["teacher"]
    token_budget = compute_context_token_budget(
        build_teacher_spec(task.options).name, model.price, context.budget_tracker.budget.cost_usd
    )
    return Teacher(model, MAX_TEACHER_CALLS, token_budget, task.training_images)


async def _analyze_causes(
    context: RunContext,
    teacher: Teacher,
    causes: Causes,
    traces: Sequence[Trace],
    errors: Mask,
    holdout: Mask,
) -> None:
    """Has `teacher` fill `causes`. A failure is a warning, since the `traces` are paid for."""
    task, warn = context.task, context.events.warn
    prompt, rng = task.prompts[0].text, random.Random(f"causes {task.options.seed}")
    analysis = CauseAnalysis(
        causes, teacher, prompt, task.options.description, task.columns.inputs, MAX_CAUSE_BATCHES
    )
    try:
        await analysis.analyze_traces(traces, errors, holdout, rng)
        if causes.has_teacher_failed:
            raise StropError("A response was unusable, or did not fit the budget.")
    except StropError as error:
        warn(f"The teacher did not finish analyzing the errors' causes. {error}")
    annotated_count = min((len(named.values) for named in causes.features.values()), default=0)
    if 0 < annotated_count < len(traces):
        warn(
            f"The teacher annotated a random {annotated_count:,} of {len(traces):,} rows. "
            "The slices that it named count only those."
        )


async def _find_label_issues(
    context: RunContext, traces: Sequence[Trace], embed: Embed | None, teacher: Teacher | None
) -> list[LabelIssueRecord]:
    """Returns the issues, most probable first. `embed` and `teacher` are used only for text."""
    task, metric = context.task, context.evaluator.metric
    examples, inputs = [trace.example for trace in traces], task.columns.inputs
    if not (labels := get_checkable_labels(examples, metric)):
        return []
    encoded = EncodedExamples(examples, labels)
    cells = (example.row[name] for example in examples for name in inputs)
    is_text = not any(any(iter_images(cell)) for cell in cells)
    label_predictors = [predictors.build_naive_bayes_predictor(encoded)]
    if embed and is_text:
        embeddings = compute_embeddings(embed, [example.text for example in examples])
        label_predictors.append(predictors.build_embedding_predictor(encoded, embeddings))
    ranking = LabelIssueRanking(encoded, label_predictors, traces, metric)
    if teacher and is_text:
        rng = random.Random(task.options.seed)
        label_check = LabelCheck(ranking, teacher, task.prompts[0].text, inputs, rng)
        await label_check.annotate_label_issues(context.events.warn)
    issues = ranking.find_label_issues(MIN_LABEL_ERROR_PROBABILITY)
    return [issue.to_json(inputs) for issue in issues]
