"""Derives a search's objective, settings and task description from a task."""

from collections import Counter
from collections.abc import Sequence

from strop.base.errors import StropError
from strop.base.text import normalize_text, parse_number, to_text
from strop.datasets.examples import Example, infer_labels
from strop.datasets.exports.promptfoo import ASSERTIONS, has_single_reference
from strop.datasets.provenance import PROVENANCE_COLUMNS
from strop.evaluation.constraints import Constraint
from strop.metrics.registry import STRUCTURED_METRICS, parse_accepted_answers
from strop.metrics.score import Metric
from strop.metrics.scorers import tool_calls
from strop.models.pricing import Price
from strop.models.roles.baseline import build_baseline_spec
from strop.objectives import select_objective
from strop.objectives.objective import Objective, ObjectiveSettings
from strop.search.allowed_answers import AllowedAnswers
from strop.search.task_description import SearchSettings, TaskDescription
from strop.tasks.task import Task

MAX_SCALE_POINTS = 11  # targets with more distinct numbers are quantities, not labels


def build_objective(
    task: Task, price: Price | None = None, constraints: Sequence[Constraint] = ()
) -> Objective:
    """Returns the objective of `task`, given the student's `price` and the `constraints`.

    Raises StropError for an unknown goal, or for --current without --student.
    """
    options = task.options
    if options.current and not options.student:
        raise StropError("--current needs --student, the model to move to.")
    token_limits = [constraint.max_tokens for constraint in constraints if constraint.max_tokens]
    violated_limits = [limit for limit in token_limits if task.prompts[0].tokens > limit]
    settings = ObjectiveSettings(
        goal=options.goal,
        margin=task.margin,
        price=price,
        violated_token_limit=min(violated_limits, default=None),
        baseline_model=build_baseline_spec(options).name if options.current else None,
    )
    return select_objective(settings)


def describe_task(task: Task, metric: Metric, student: str) -> TaskDescription:
    """Returns what a search knows of `task`, which `metric` scores on the model `student`."""
    options, columns, params = task.options, task.columns, task.options.student_params or {}
    has_response_format = "response_format" in {**params, **task.prompts[0].params}
    rubric, extract = task.rubric, options.extract
    is_structured = bool(
        rubric or extract not in (None, "label") or has_response_format or task.tools
    )
    # A target that only describes its assertions is neither an output nor a label.
    has_descriptive_targets = ASSERTIONS in columns.references and not all(
        has_single_reference(example.row[ASSERTIONS]) for example in task.examples
    )
    is_target_valid_output = bool(columns.target and task.system.supports_message_edits) and not (
        is_structured or has_descriptive_targets
    )
    bound_columns = (*columns.inputs, columns.target, *PROVENANCE_COLUMNS)
    other_columns = [name for name in task.splits.train[0].row if name not in bound_columns]
    note_columns = [
        name
        for name in other_columns
        if name in columns.references or name.lower().endswith("_rationale")
    ]
    has_labels = not (
        metric.name in (*STRUCTURED_METRICS, tool_calls.NAME) or has_descriptive_targets
    )
    target_counts = Counter(example.target for example in (*task.splits.train, *task.splits.val))
    labels = _find_labels(task, target_counts) if has_labels else []
    # A judge's grades are fixed by its rubric.
    label_counts = Counter({label: target_counts[label] for label in labels if not rubric})
    answers = AllowedAnswers.from_prompt(task.prompts[0].instructions, label_counts)

    def get_reference_output(example: Example) -> str | None:
        if not is_target_valid_output:
            return None
        if metric.name in STRUCTURED_METRICS:
            return example.target
        return parse_accepted_answers(example.target)[0]

    return TaskDescription(
        description=options.description,
        student=student,
        max_output_tokens=options.max_tokens or params.get("max_tokens"),
        response_schema=to_text(rubric.build_schema() if rubric else params.get("response_format")),
        scoring=_describe_scoring(metric, extract),
        inputs=columns.inputs,
        target=columns.target,
        note_columns=tuple(note_columns),
        log_columns=tuple(name for name in note_columns if task.judge or name == columns.feedback),
        metadata_columns=tuple(name for name in other_columns if name not in note_columns),
        labels=[label for label in labels if normalize_text(label) not in answers.typos],
        answers=answers,
        has_images=bool(task.training_images),
        is_target_valid_output=is_target_valid_output,
        is_output_format_fixed=not (extract or options.metric == "label"),
        get_reference_output=rubric.build_reference_output if rubric else get_reference_output,
    )


def build_search_settings(task: Task) -> SearchSettings:
    """Returns what the options of `task` let a search change."""
    options = task.options
    controls_messages = task.system.supports_message_edits
    # A demonstration is text: it cannot show an image, and would teach tool calls as plain text.
    is_text_only = not (task.tools or task.training_images)
    return SearchSettings(
        evidence=options.evidence,
        rounds=options.rounds,
        allow_demos=controls_messages and is_text_only and not options.no_demos,
        allow_row_demos=options.allow_row_demos,
        allow_layout_changes=controls_messages and not options.keep_layout,
    )


def _describe_scoring(metric: Metric, extract: str | None) -> str:
    if not extract:
        return metric.description
    extracted_part = "label in it" if extract == "label" else f"match of {extract}"
    return f"{metric.description} The reply is first cut down to the {extracted_part}."


def _find_labels(task: Task, target_counts: Counter[str]) -> list[str]:
    """Returns the labels that occur in `target_counts`. A mean of several ratings is no label."""
    targets = [target for target in infer_labels(task.examples) if target in target_counts]
    labels = sorted({answer for target in targets for answer in parse_accepted_answers(target)})
    numbers = [number for number in map(parse_number, labels) if number is not None]
    is_scale = len(numbers) <= MAX_SCALE_POINTS and all(number.is_integer() for number in numbers)
    return labels if is_scale or len(numbers) < len(labels) else []
